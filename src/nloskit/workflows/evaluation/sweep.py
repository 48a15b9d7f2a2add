"""Which trials an evaluation consists of."""

from dataclasses import dataclass, field
from typing import Any

from nloskit.core.errors import InputError
from nloskit.simulate.detector import check_counting
from nloskit.workflows.evaluation import options as defaults
from nloskit.workflows.evaluation.cases import Case
from nloskit.workflows.evaluation.contestants import Contestant
from nloskit.workflows.evaluation.fingerprint import fingerprint
from nloskit.workflows.evaluation.trial import Trial, kept_points

_FILLS = {"nearest": (True,), "none": (False,), "both": (True, False)}


@dataclass(frozen=True)
class Sweep:
    """The values of `SWEEP_OPTIONS`, and what all trials share."""

    strides: tuple[int, ...] | None = None  #: By default, the usual ones that the scan allows.
    photons: tuple[float, ...] = defaults.PHOTONS
    fill: str = "nearest"
    seed: int = defaults.SEED
    noise: dict[str, Any] = field(default_factory=dict)  #: The values of `NOISE_OPTIONS`.
    device: str = "cpu"

    def __post_init__(self) -> None:
        for level in self.photons:
            check_counting(self.noise | {"photons": level or None})

    def trials(self, case: Case, entrants: list[Contestant]) -> list[list[Trial]]:
        """Return the trials of a scene, in one list for each density and photon level."""
        levels = [0.0] if case.is_noisy else dict.fromkeys(self.photons)
        return [
            [
                Trial(case, entrant, stride, photons, filled, self._noise(case), self.device)
                for entrant in entrants
                for filled in self._fills(entrant, stride)
            ]
            for stride in self._strides(case)
            for photons in levels
        ]

    def _strides(self, case: Case) -> list[int]:
        usable = []
        for stride in dict.fromkeys(self.strides or defaults.STRIDES):
            sides = zip(kept_points(case.scan_shape, stride), case.scan_shape, strict=True)
            if all(kept >= min(2, whole) for kept, whole in sides):
                usable.append(stride)
            elif self.strides:
                raise InputError(
                    f"{case.name}: A stride of {stride} leaves too little of a scan of "
                    f"{' x '.join(map(str, case.scan_shape))} points. Lower --strides."
                )
        return usable

    def _fills(self, entrant: Contestant, stride: int) -> tuple[bool, ...]:
        is_direct = entrant.entry is not None and entrant.entry.direct
        return _FILLS[self.fill if is_direct and stride > 1 else "none"]

    def _noise(self, case: Case) -> tuple[tuple[str, Any], ...]:
        # From the name, so that a scene's noise does not depend on what else is evaluated.
        seed = int(fingerprint(self.seed, case.name)[:12], 16)
        return (*sorted(self.noise.items()), ("seed", seed))
