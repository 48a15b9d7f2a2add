"""Dense scans from trained networks: as a capture, or on the way to a solver."""

from pathlib import Path
from typing import Any

from nloskit import registry
from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.fitted import Progress
from nloskit.methods.learned.apply import Application
from nloskit.methods.learned.geometry import scan_of
from nloskit.prepare.fill import fill
from nloskit.prepare.preparation import Preparation
from nloskit.registry import learned
from nloskit.workflows.auto import direct_choice
from nloskit.workflows.reconstruct import Job, reconstruct

_NEARER_EIGHT = 6  # Enlargement from which four passes are used.


def enlarge(
    capture: Capture,
    like: Capture,
    method: str,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Capture:
    """Predict the scan `like` with `method`; `options` are those of `reconstruct`."""
    job = Job.of(capture, method, **options)
    if unused := sorted(job.options.keys() - {"model", "factor"}):
        raise InputError(f"--{unused[0]} has no effect on a predicted capture. Leave it out.")
    if like.layout.kind != capture.layout.kind:
        raise InputError(
            f"{method} keeps the kind of scan, {scan_of(capture)}, but --like is "
            f"{like.layout.describe()}. Use -m surfel."
        )
    finer = method == "ssn" and capture.layout.spacing > _NEARER_EIGHT * like.layout.spacing
    twice = _is_twice(job.options.get("factor", 8 if finer else 4))
    application = Application.of(method, job.calibrated, job.preparation, job.options.get("model"))
    dense = application.dense(twice=twice)
    predicted = fill(dense, like, "cubic")
    floor = job.preparation.background * like.bin_length / capture.bin_length
    transients = (predicted.transients.clamp(min=0) + floor).to(capture.transients.device)
    return predicted.replace(transients=transients, notes=(*job.preparation.steps, *dense.notes))


def ssn(
    calibrated: Capture,
    preparation: Preparation,
    *,
    progress: Progress | None = None,
    model: Path | None = None,
    solver: str | None = None,
    factor: int = 4,
    **options: Any,
) -> Reconstruction:
    """Enlarge the scan with the network, and reconstruct that with `solver`."""
    twice, solver = _is_twice(factor), solver or direct_choice(calibrated)
    if registry.find(solver) in learned.METHODS:
        raise InputError(f"--solver must be a method without a model, such as lct; got {solver}.")
    application = Application.of("ssn", calibrated, preparation, model)
    dense = application.dense(twice=twice)
    dense = dense.replace(transients=dense.transients.clamp(min=0))
    device = dense.transients.device
    settings: dict[str, Any] = {
        "align": False,
        "gate": 0.0,
        "background": 0.0,
    }  # Done before the network.
    result = reconstruct(dense, solver, device=device, progress=progress, **(settings | options))
    used = {"model": str(application.path), "solver": solver, "factor": factor}
    line = f"method: ssn, enlarging {factor} times for {solver}"
    return result.replace(options=result.options | used, steps=(line, *result.steps))


def _is_twice(factor: int) -> bool:
    if factor not in (4, 8):
        raise InputError(f"--factor must be 4 or 8; got {factor}.")
    return factor == 8
