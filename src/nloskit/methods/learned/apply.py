"""Run a trained model on a capture."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.surface import mask_of, surface_of
from nloskit.methods.fitted import Progress
from nloskit.methods.learned.geometry import grid_of, scan_of
from nloskit.methods.learned.layers import Prediction, doubled, unit_of
from nloskit.methods.learned.model import Model, only_stride
from nloskit.methods.learned.placement import Placement, signal_of
from nloskit.methods.learned.presets import PRESETS
from nloskit.methods.learned.ssn import four_passes
from nloskit.prepare.preparation import Preparation
from nloskit.registry.learned import shipped

_BYTES_A_DENSE_VALUE = 400  # Of ssn at its published size.


@dataclass(frozen=True, eq=False)
class Application:
    """A model, and a capture made ready for it."""

    model: Model
    path: Path
    placement: Placement

    @classmethod
    def of(
        cls, method: str, calibrated: Capture, preparation: Preparation, model: Path | None
    ) -> "Application":
        """Open `model`, or else the shipped one. A refusal gives the command that would help."""
        signal = signal_of(calibrated, preparation)

        def refusal(cause: str) -> InputError:
            geometry = PRESETS[method]["small"].geometry.suiting(signal, only_stride(method))
            name = f"my-{method}.safetensors"
            return InputError(
                f"{cause}. Train one, then add --model {name}:\n"
                f"nlos train {method} {geometry.flags()} -o {name}"
            )

        path = model or shipped(method, scan_of(signal))
        if path is None:
            raise refusal(f"{method} needs a trained model, and none comes with nloskit")
        loaded = Model.load(path, method)
        loaded.network.to(signal.transients.device)
        place = Placement.by_pitch if method == "ssn" else Placement.whole
        try:
            return cls(loaded, path, place(signal, loaded.geometry))
        except InputError as error:
            raise refusal(f"The model {path.name} does not suit this scan: {error}") from None

    @property
    def steps(self) -> tuple[str, ...]:
        training = self.model.description["training"]
        line = f"model: {self.path.name}, trained for {training['steps']} steps"
        return line, self.placement.describe()

    @torch.no_grad()
    def predict(self) -> Prediction:
        sparse = self.placement.sparse()[None]
        return self.model.network(sparse / unit_of(sparse), self.placement.stride)

    @torch.no_grad()
    def dense(self, *, twice: bool = False) -> Capture:
        """Return the predicted dense scan; with `twice`, at half the pitch, by four passes."""
        placement, network = self.placement, self.model.network
        x, y, sparse = placement.x, placement.y, placement.sparse()[None]
        require_memory(
            len(x) * len(y) * placement.bins * _BYTES_A_DENSE_VALUE,
            f"Enlarging to {len(x)} x {len(y)} points",
            "The networks are for sparse scans; reconstruct this one directly.",
            sparse.device,
        )
        unit = unit_of(sparse)
        if twice:
            dense, x, y = four_passes(network, sparse / unit), _halved(x), _halved(y)
        elif self.model.method == "usm":
            dense = network.recovery(sparse[:, None] / unit, placement.stride)[:, 0]
        else:
            dense = network(sparse / unit).transients
        return placement.capture(dense[0] * unit, x, y).replace(notes=self.steps)


def _halved(axis: Tensor) -> Tensor:
    return torch.stack([axis, axis + (axis[1] - axis[0]) / 2], 1).flatten()


def _pictures(
    method: str,
    calibrated: Capture,
    preparation: Preparation,
    *,
    progress: Progress | None = None,
    model: Path | None = None,
    threshold: float | None = None,
) -> Reconstruction:
    job = Application.of(method, calibrated, preparation, model)
    made, network, placement = job.predict(), job.model.network, job.placement
    assert made.image is not None and made.presence is not None
    image = made.image[0].clamp(min=0)
    own_x, own_y = job.model.geometry.pixels(network.zoom)
    x, y, z = (
        (placement.scale * own + middle).to(image.device)
        for own, middle in (
            (own_x, placement.x.mean()),
            (own_y, placement.y.mean()),
            (network.z, grid_of(placement.signal).z),
        )
    )
    if made.scores is not None:
        scores = doubled(made.scores.movedim(-1, 1))[0].movedim(0, -1)
        # Relative to each column's best plane, so that even a black pixel has a depth.
        odds = (scores - scores.amax(-1, keepdim=True)).exp()
        depth, volume = surface_of(odds, (x, y, z), threshold=0.0).depth, odds * image[..., None]
    else:
        assert made.depth is not None
        depth, volume = (z[0] + made.depth[0] * (z[1] - z[0])).to(image), None
    mask = made.presence[0] > 0 if threshold is None else mask_of(image, threshold)
    options = {"model": str(job.path)} | ({} if threshold is None else {"threshold": threshold})
    return Reconstruction(
        x=x,
        y=y,
        z=z,
        image=image,
        depth=depth.where(mask, torch.nan),
        volume=volume,
        options=options,
        steps=(f"method: {method}", *job.steps),
    )


usm, lfe, unet = (partial(_pictures, method) for method in ("usm", "lfe", "unet"))
