"""Train a network, on simulated scenes or on captures."""

import dataclasses
import json
import math
import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory
from nloskit.core.options import check, take
from nloskit.core.tensors import choose_device
from nloskit.core.units import path_from_ps
from nloskit.io.atomic import replacing
from nloskit.learning.loop import fit
from nloskit.learning.run import check_destination
from nloskit.learning.task import Schedule, Task
from nloskit.methods.fitted import Progress
from nloskit.methods.learned.geometry import Geometry, grid_of
from nloskit.methods.learned.losses import losses
from nloskit.methods.learned.model import Model, build, only_stride
from nloskit.methods.learned.presets import PRESETS, Preset
from nloskit.workflows.load import load_capture
from nloskit.workflows.training import options as groups
from nloskit.workflows.training.examples import Examples, HeldOut
from nloskit.workflows.training.scenes import Loader, prepared, recorded, rendered

_PHOTONS, _JITTER_BINS = (300.0, 100_000.0), (0.5, 2.5)
_FINE_TUNING = 0.3  # Share of the preset's learning rate.
_CUBES_KEPT = 80  # Of rendered scenes and held-out examples.
#: Bytes that a training step takes for each value of a dense cube.
_STEP_BYTES = {"small": 300, "paper": 2300}


def train(
    method: str,
    output: str | os.PathLike[str],
    captures: Sequence[Capture | str | os.PathLike[str]] = (),
    *,
    like: Capture | str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
    log: Callable[[str], None] | None = None,
    **options: Any,
) -> dict[str, Any] | None:
    """Train a network and write it to `output`. After an interruption, the same call resumes.

    Parameters
    ----------
    method
        ``usm``, ``ssn``, ``lfe`` or ``unet``.
    output
        A new ``.safetensors`` file.
    captures
        Three or more dense scans to learn from, in place of simulated scenes.
    like
        A capture, sparse or dense, whose rig the model is for.
    progress, log
        Told the share of the work that is done, and a line at each validation.
    **options
        The flags of ``nlos train``; `sizes` may be a dict.

    Returns
    -------
    dict or None
        The model's metadata, with its scores; None in all but the first of several processes.
    """
    if method not in PRESETS:
        raise InputError(f"{method!r} is not a network. Choose from {', '.join(PRESETS)}.")
    if isinstance(options.get("sizes"), dict):
        options["sizes"] = json.dumps(options["sizes"])
    given, path = check(groups.ALL_OPTIONS, options, "train"), Path(output)
    check_destination(path)
    chosen = choose_device(device)
    sources = [item if isinstance(item, Capture) else Path(item) for item in captures]
    example = like if like is None or isinstance(like, Capture) else Path(like)
    command = _command(method, path, sources, example, given)
    limits = take(groups.SCHEDULE_OPTIONS, given)
    task, rate = _task(method, sources, example, given, chosen)
    defaults: dict[str, Any] = {
        "rate": rate,
        "minutes": math.inf if "steps" in limits else groups.MINUTES,
    }
    return fit(
        task,
        Schedule(**(defaults | limits)),
        path,
        device=chosen,
        replacing=replacing,
        command=command,
        progress=progress,
        log=log,
    )


def _task(
    method: str,
    captures: list[Capture | Path],
    like: Capture | Path | None,
    given: dict[str, Any],
    device: torch.device,
) -> tuple[Task, float]:
    """Return what to train, and the learning rate that suits it."""
    parent = Model.load(given["from_model"], method) if "from_model" in given else None
    if parent and given.keys() & {"preset", "sizes"}:
        raise InputError("--from-model fixes the network, so leave out --preset and --sizes.")
    size = parent.description["preset"] if parent else given.get("preset", "small")
    preset = PRESETS[method][size]
    dense = like is None and parent is None and bool(captures)
    usual = parent.geometry if parent else preset.geometry
    load = _loader([*captures, *([] if like is None else [like])], given)
    example = captures[0] if dense else like
    geometry = _geometry(
        method, usual, None if example is None else load(example), given, dense=dense
    )
    seed, batch = given.get("seed", 0), given.get("batch", preset.batch)
    values = math.prod(geometry.points) * geometry.bins
    mend = "Lower --points, --bins or --batch, or use --preset small."
    require_memory(values * 4 * (_CUBES_KEPT + len(captures)), "Keeping the scenes", mend)
    require_memory(values * batch * _STEP_BYTES[size], "A training step", mend, device)
    architecture = parent.description["architecture"] if parent else _architecture(preset, given)
    network = _network(method, geometry, architecture, seed)
    if parent:
        network.load_state_dict(parent.network.state_dict())

    kinds, zoom = take(groups.SCENE_OPTIONS, given), getattr(network, "zoom", None)
    if captures and kinds:
        raise InputError("Captures replace the simulated scenes, so leave out the scenes' options.")
    jitter = [path_from_ps(ps) / geometry.bin_length for ps in given.get("jitter_ps", ())]
    if max(jitter, default=0) > geometry.bins / 8:
        raise InputError("--jitter-ps is over an eighth of the time window. Check its unit.")
    data: dict[str, Any] = {
        "seed": seed,
        "batch": batch,
        "photons": given.get("photons", _PHOTONS),
        "jitter": jitter or _JITTER_BINS,
    }
    if captures:
        scenes = recorded(captures, load, geometry, zoom)
    else:
        scenes = rendered(geometry, zoom, seed, **kinds)
    examples = Examples(scenes=scenes, geometry=geometry, z=getattr(network, "z", None), **data)
    count = given.get("held_out", groups.HELD_OUT)
    origin = {name: str(value) for name, value in kinds.items()}
    task = Task(
        network=network,
        draw=examples.draw,
        losses=partial(losses, weights=preset.weights),
        validation=HeldOut(examples, "validation", count),
        test=HeldOut(examples, "test", count),
        description={
            "method": method,
            "preset": size,
            "architecture": architecture,
            "geometry": dataclasses.asdict(geometry),
            "data": data | origin | {"held_out": count, "captures": [*map(_name, captures)]},
            "parent": parent and parent.description["command"],
        },
    )
    return task, preset.rate * (_FINE_TUNING if parent else 1)


def _loader(sources: list[Capture | Path], given: dict[str, Any]) -> Loader:
    """With captures, the wall size and bin width are what their files lack, as elsewhere."""
    names = [name for name in ("wall_size", "bin_ps", "bin_length") if sources and name in given]
    if names and not any(isinstance(source, Path) for source in sources):
        raise InputError(f"The capture gives the wall and the bins, so leave out {names[0]}.")
    reading = {name: given.pop(name) for name in names}
    return lambda item: item if isinstance(item, Capture) else load_capture(item, **reading)


def _geometry(
    method: str, usual: Geometry, like: Capture | None, given: dict[str, Any], *, dense: bool
) -> Geometry:
    """Return `usual`, changed to suit `like` and the options; `dense` if `like` is a target."""
    changes = take(groups.GEOMETRY_OPTIONS, given)
    if "bin_ps" in changes:
        if "bin_length" in changes:
            raise InputError("Give the bin width once: either --bin-ps or --bin-length.")
        changes["bin_length"] = path_from_ps(changes.pop("bin_ps"))
    if like is None:
        return dataclasses.replace(usual, **changes)
    # How finely to sample is the user's to say; where the wall and the light are, the capture's.
    sampling = {
        name: changes.pop(name) for name in ("points", "strides", "bins") if name in changes
    }
    if dense and "points" not in sampling:
        stride = max(sampling.get("strides", usual.strides))
        pairs = zip(grid_of(like).shape, usual.points, strict=True)
        sampling["points"] = [min(n, most) // stride * stride for n, most in pairs]
    bin_length = usual.bin_length * usual.bins / sampling.get("bins", usual.bins)
    usual = dataclasses.replace(usual, bin_length=bin_length, **sampling)
    fixed = bool(sampling.keys() - {"bins"})
    suited = usual.suiting(prepared(like), only_stride(method), keep_grid=fixed)
    return dataclasses.replace(suited, **changes)


def _architecture(preset: Preset, given: dict[str, Any]) -> dict[str, Any]:
    try:
        changes = dict(json.loads(given.get("sizes", "{}")))
    except (ValueError, TypeError):
        raise InputError("""--sizes must be a JSON object, such as '{"width": 48}'.""") from None
    if unknown := sorted(changes.keys() - preset.architecture.keys()):
        raise InputError(f"--sizes has no {unknown[0]!r}. Now: {json.dumps(preset.architecture)}.")
    return preset.architecture | changes


def _network(method: str, geometry: Geometry, architecture: dict[str, Any], seed: int) -> Any:
    """Return a new network that has been seen to run."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        try:
            stride = geometry.strides[0]
            probe = dataclasses.replace(geometry, points=(4 * stride,), strides=(stride,), bins=32)
            build(method, probe, architecture)(torch.ones(1, 4, 4, probe.bins), stride)
        except InputError:
            raise
        except (TypeError, ValueError, LookupError, ArithmeticError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"--sizes gives no working network: {cause}") from error
        return build(method, geometry, architecture)


def _name(source: Capture | Path) -> str:
    return str(source) if isinstance(source, Path) else repr(source)


def _command(
    method: str,
    output: Path,
    captures: list[Capture | Path],
    like: Capture | Path | None,
    given: dict[str, Any],
) -> str:
    words = ["nlos", "train", method, *map(_name, captures)]
    words += [] if like is None else ["--like", _name(like)]
    for option in groups.ALL_OPTIONS:
        if (value := given.get(option.name)) is not None:
            words += [option.flag, ",".join(map(str, value)) if option.counts else str(value)]
    return shlex.join([*words, "-o", output.name])
