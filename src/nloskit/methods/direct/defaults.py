"""Run a direct method with the options that the preparation found from the data."""

from typing import Any

from nloskit.core.capture import Capture
from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.direct.phasor import Phasor, shortest_wavelength
from nloskit.methods.direct.voxels import MOST_PLANES, choose_voxels
from nloskit.prepare.preparation import Preparation
from nloskit.registry import Method

_FAINT = 0.08  # Share of the peak below which a depth plane counts as empty.


def solve_direct(
    method: Method, calibrated: Capture, preparation: Preparation, given: dict[str, Any]
) -> Reconstruction:
    """Clean `calibrated` and reconstruct it; the result's `steps` list the method's settings."""
    cleaned = preparation.clean(calibrated)
    found: dict[str, Any] = {
        "falloff": preparation.falloff,
        "snr": preparation.snr,
        "wavelength": float(f"{max(shortest_wavelength(cleaned), preparation.period):.3g}"),
    }
    names = {option.name for option in method.options}
    if "bounds" in names - given.keys() and (bounds := _occupied(cleaned, found)):
        found["bounds"] = bounds
    found = {name: value for name, value in found.items() if name in names - given.keys()}
    solve = method.load()(cleaned, **found, **given)
    options = {name: value for name, value in (solve.options | given).items() if value is not None}
    steps = [f"method: {method.name}"]
    for name, value in options.items():
        origin = "as given" if name in given else "from the data" if name in found else "default"
        numbers = value if isinstance(value, tuple) else (value,)
        steps.append(f"{name}: {','.join(f'{number:.3g}' for number in numbers)}, {origin}")
    return solve.result(cleaned.transients).replace(
        method=method.name, options=options, steps=steps
    )


def _occupied(cleaned: Capture, found: dict[str, Any]) -> tuple[float, ...] | None:
    """If the record is too deep for a direct sum to sample finely, find the depths that matter."""
    layout = cleaned.layout
    if (layout.grid and layout.kind != "pairs") or cleaned.n_bins < 3 * MOST_PLANES:
        return None
    grid = choose_voxels(cleaned, None, None)
    voxels = (*(max(2, n // 2) for n in grid.shape[:2]), grid.shape[2])
    wavelength = max(found["wavelength"], 4 * grid.pitch[2])
    scout = Phasor(cleaned, falloff=found["falloff"], wavelength=wavelength, voxels=voxels)
    strength = scout(cleaned.transients).amax((0, 1))
    depths = scout.z[strength >= _FAINT * strength.max()].tolist() or scout.z.tolist()
    near, far = grid.bounds[4:]
    return (*grid.bounds[:4], max(near, depths[0] - wavelength), min(far, depths[-1] + wavelength))
