"""The surfel renderer's forward and backward pass for the CPU, in Numba. `surfels` defines them.

Surfels are packed in tiles of fixed length, so that the arithmetic is a loop that vectorises;
only the look-ups by bin are scalar. An argument that is None selects a cheaper compiled variant:
`sensors` for a confocal scan, `powers` for a Lambertian surface, `seen` for no shadows.
"""

import math
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

from nloskit.physics.compiled import launch, thread_count
from nloskit.physics.reflectance import DIFFUSE
from nloskit.physics.surfels import GRAZING, NEAREST, ROUNDING, Job

_TILE = 256
_SHUFFLE = 37  # Neighbours share bins; visiting them apart keeps the additions independent.
_ZERO, _HALF, _ONE, _TWO, _FOUR = map(np.float32, (0, 0.5, 1, 2, 4))
_GRAZING, _NEAREST_SQUARED = np.float32(GRAZING), np.float32(NEAREST**2)
_LOG = tuple(np.float32(2 / math.log(2) / k) for k in (1, 3, 5, 7))
_EXP = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(7))

# No reassociation, which would undo the rounding of a box's edges; and NaN must stay in bounds.
_MATH = {"fastmath": {"nsz", "arcp", "contract", "afn"}, "error_model": "numpy"}
_jit: Any = partial(numba.njit, no_cfunc_wrapper=True)
_inline = _jit(forceinline=True, no_cpython_wrapper=True, **_MATH)
_kernel = _jit(cache=True, nogil=True, **_MATH)
_intrinsic: Any = intrinsic
_threaded = _jit(cache=True, nogil=True, parallel=True)


def forward(columns: Tensor, job: Job) -> Tensor:
    """Return the histograms ``(pairs, bins)`` of the surfels ``(8, surfels)``."""
    histograms = torch.empty(len(job.scan), job.scan.n_bins, dtype=torch.float32)
    launch(_render, _render_threaded, thread_count(), *_pack(columns, job), histograms.numpy())
    return histograms


def backward(columns: Tensor, job: Job, gradient: Tensor) -> Tensor:
    """Return the gradient of `columns`, given that of the histograms."""
    tiles, *rest = _pack(columns, job)
    n_threads = thread_count()
    shares = np.zeros((n_threads, *tiles.shape), np.float32)
    launch(_pull, _pull_threaded, n_threads, tiles, *rest, gradient.contiguous().numpy(), shares)
    rows = shares.sum(0).reshape(-1, 8, _TILE).transpose(1, 0, 2).reshape(8, -1)
    return torch.from_numpy(rows[:, : columns.shape[1]])


def _pack(columns: Tensor, job: Job) -> tuple[Any, ...]:
    n_surfels = columns.shape[1]
    rows = np.zeros((8, -(-n_surfels // _TILE) * _TILE), np.float32)
    rows[:, :n_surfels] = columns.numpy()
    tiles = np.ascontiguousarray(rows.reshape(8, -1, _TILE).transpose(1, 0, 2))
    table, law = np.ascontiguousarray(job.scan.table.numpy()), job.reflectance
    powers = (law.surfel_power, law.wall_power, law.range_power / 2, law.retro_power / 2)
    lobe = (law.shininess / 2, 1 - law.gloss, law.lobe_peak)
    seen = views = None
    if job.visibility is not None:
        seen = job.visibility.seen.contiguous().numpy().view(np.uint8)
        views = job.visibility.views.contiguous().numpy()
        if views.size and not 0 <= views.min() <= views.max() < len(seen):
            raise IndexError("The visibility names a viewpoint that it does not hold.")
    return (
        tiles.reshape(-1, 8 * _TILE),
        table,
        None if job.scan.is_confocal else table,
        None if law == DIFFUSE else tuple(map(np.float32, powers + lobe)),
        seen,
        views,
        tuple(map(np.float32, (1 / job.scan.bin_length, job.narrowest, job.scan.n_bins))),
    )


@_intrinsic
def _add_two(_: Any, target: Any, at: Any, two: Any) -> Any:
    """Add two float32 to neighbouring float64 in one vector operation, which Numba never does."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        wide, vector = ir.VectorType(ir.DoubleType(), 2), ir.VectorType(ir.FloatType(), 2)(None)
        for k in (0, 1):
            part = builder.extract_value(values[2], k)
            vector = builder.insert_element(vector, part, ir.IntType(32)(k))
        address = builder.bitcast(builder.gep(data, [values[1]]), wide.as_pointer())
        total = builder.fadd(builder.load(address, align=8), builder.fpext(vector, wide))
        builder.store(total, address, align=8)

    return numba.void(target, numba.intp, two), build


@_inline
def _log2(x: Any) -> Any:
    # The C library's logarithm and exponential would stop the loops from vectorising.
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - _ONE) / (mantissa + _ONE)
    q = s * s
    return np.float32(np.int32(exponent)) + s * (
        _LOG[0] + q * (_LOG[1] + q * (_LOG[2] + q * _LOG[3]))
    )


@_inline
def _exp2(x: Any) -> Any:
    whole = np.floor(_clip(x, np.float32(-80), np.float32(80)) + _HALF)
    f = x - whole
    tail = _EXP[3] + f * (_EXP[4] + f * (_EXP[5] + f * _EXP[6]))
    scale = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    value = scale * (_EXP[0] + f * (_EXP[1] + f * (_EXP[2] + f * tail)))
    return value if x > np.float32(-80) else _ZERO


@_inline
def _at_least(x: Any, low: Any) -> Any:
    return x if x > low else low


@_inline
def _clip(x: Any, low: Any, high: Any) -> Any:
    x = _at_least(x, low)
    return x if x < high else high


@_inline
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_inline
def _mix(s: Any, a: Any, t: Any, b: Any) -> Any:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@_inline
def _vector(values: Any, at: int, step: int) -> Any:
    return values[at], values[at + step], values[at + 2 * step]


@_inline
def _pair(row: Any) -> Any:
    return _vector(row, 0, 1), _vector(row, 3, 1), _vector(row, 6, 1), _vector(row, 9, 1), row[12]


@_inline
def _leg(position: Any, normal: Any, spot: Any, wall_normal: Any) -> Any:
    """Return the distance, its inverse, the cosines at surfel and wall, and the unit vector."""
    offset = _mix(_ONE, spot, -_ONE, position)
    squared = _dot(offset, offset) + _NEAREST_SQUARED
    inverse = _ONE / np.sqrt(squared)
    unit = offset[0] * inverse, offset[1] * inverse, offset[2] * inverse
    cosine = _at_least(_dot(unit, normal), _GRAZING)
    return squared * inverse, inverse, cosine, _at_least(-_dot(unit, wall_normal), _GRAZING), unit


@_inline
def _box(tile: Any, i: int, pair: Any, sensors: Any, powers: Any, axis: Any) -> Any:
    """Return a box's light for unit weight, its extent, and what their derivatives need."""
    per_metre, narrowest, n_bins = axis
    position, normal = _vector(tile, i, _TILE), _vector(tile, 3 * _TILE + i, _TILE)
    out = back = _leg(position, normal, pair[0], pair[1])
    rate_squared = _FOUR
    if sensors is not None:
        back = _leg(position, normal, pair[2], pair[3])
        rate_squared = _at_least(_TWO + _TWO * _dot(out[4], back[4]), _GRAZING)
    along = out[2] + back[2]
    cosines, walls, nearness = out[2] * back[2], out[3] * back[3], out[1] * back[1]
    light, lobe_share = cosines * walls * nearness * nearness, _ZERO
    if powers is not None:
        level = powers[0] * _log2(cosines) + powers[1] * _log2(walls) + powers[2] * _log2(nearness)
        if sensors is not None:
            level += powers[3] * (_log2(rate_squared) - _TWO)
        lobe = powers[6] * _exp2(powers[4] * _log2(along * along / rate_squared))
        light = _exp2(level) * (powers[5] + lobe)
        lobe_share = lobe / _at_least(powers[5] + lobe, np.float32(1e-30))
    lit = (out[2] > _GRAZING) & (out[3] > _GRAZING) & (back[2] > _GRAZING) & (back[3] > _GRAZING)

    middle = (out[0] + back[0] - pair[4]) * per_metre
    size = tile[7 * _TILE + i] * per_metre
    spread = (rate_squared - along * along) * size * size
    half = _HALF * np.sqrt(_at_least(spread, narrowest * narrowest))
    low, high = middle - half, middle + half
    per_width = _ONE / _at_least(high - low, _HALF * narrowest)
    low, high = _clip(low, _ZERO, n_bins), _clip(high, _ZERO, n_bins)
    per_width = per_width if lit & (high > low) else _ZERO
    stretch = per_width if spread > narrowest * narrowest else _ZERO
    return light, (low, high, per_width, stretch), size, out, back, normal, rate_squared, lobe_share


@_inline
def _shade(lit: Any, seen: Any, views: Any, p: int, first: int) -> None:
    out, back = seen[views[p, 0], first : first + _TILE], seen[views[p, 1], first : first + _TILE]
    for i in range(len(out)):
        lit[i] = out[i] & back[i]


@_kernel
def _render(
    thread: int,
    n_threads: int,
    tiles: Any,
    table: Any,
    sensors: Any,
    powers: Any,
    seen: Any,
    views: Any,
    axis: Any,
    histograms: Any,
) -> None:
    n_pairs, n_bins = histograms.shape
    steps = np.empty(2 * n_bins + 2)
    lit = np.empty(_TILE, np.uint8)
    bins = np.empty(2 * _TILE, np.uint32)
    parts = np.empty(3 * _TILE, np.float32)
    for p in range(thread * n_pairs // n_threads, (thread + 1) * n_pairs // n_threads):
        pair = _pair(table[p])
        for k in range(len(steps)):
            steps[k] = 0
        for t in range(len(tiles)):
            tile = tiles[t]
            if seen is not None:
                _shade(lit, seen, views, p, t * _TILE)
            for i in range(_TILE):
                light, (low, high, per_width, _) = _box(tile, i, pair, sensors, powers, axis)[:2]
                height = light * per_width * tile[6 * _TILE + i]
                if seen is not None:
                    height = height if lit[i] else _ZERO
                bins[i], bins[_TILE + i] = 2 * np.int32(low), 2 * np.int32(high)
                parts[i] = height
                parts[_TILE + i] = height * (low - np.floor(low))
                parts[2 * _TILE + i] = height * (high - np.floor(high))
            for turn in range(_TILE):
                i = turn * _SHUFFLE & (_TILE - 1)
                height, before, within = _vector(parts, i, _TILE)
                _add_two(steps, bins[i], (height, before))
                _add_two(steps, bins[_TILE + i], (-height, -within))
        level = highest = 0.0
        for k in range(n_bins):
            level += steps[2 * k]
            steps[k] = level - steps[2 * k + 1]
            highest = _at_least(abs(steps[k]), highest)
        for k in range(n_bins):
            histograms[p, k] = 0.0 if abs(steps[k]) < ROUNDING * highest else steps[k]


@_inline
def _pull_leg(leg: Any, normal: Any, wall_normal: Any, other: Any, slopes: Any) -> Any:
    """Return what one leg adds to the gradients of position and normal."""
    _, inverse, cosine, wall, unit = leg
    by_log_cosine, by_log_wall, by_log_nearness, by_path, by_along, by_rate_squared = slopes
    by_cosine = by_log_cosine / cosine + by_along
    by_unit = _mix(by_cosine, normal, -by_log_wall / wall, wall_normal)
    by_unit = _mix(_ONE, by_unit, _TWO * by_rate_squared, other)
    radial = (_dot(by_unit, unit) + by_log_nearness) * inverse - by_path
    return _mix(radial, unit, -inverse, by_unit), _mix(by_cosine, unit, _ZERO, unit)


@_kernel
def _pull(
    thread: int,
    n_threads: int,
    tiles: Any,
    table: Any,
    sensors: Any,
    powers: Any,
    seen: Any,
    views: Any,
    axis: Any,
    gradient: Any,
    shares: Any,
) -> None:
    n_pairs, n_bins = gradient.shape
    values, sums = np.empty(n_bins + 1, np.float32), np.empty(n_bins + 1)
    values[n_bins] = sums[0] = 0
    lit = np.empty(_TILE, np.uint8)
    bins = np.empty(2 * _TILE, np.uint32)
    found = np.empty(7 * _TILE, np.float32)
    for p in range(thread * n_pairs // n_threads, (thread + 1) * n_pairs // n_threads):
        pair = _pair(table[p])
        running = 0.0
        for k in range(n_bins):
            running += gradient[p, k]
            values[k], sums[k + 1] = gradient[p, k], running
        for t in range(len(tiles)):
            tile, total = tiles[t], shares[thread, t]
            if seen is not None:
                _shade(lit, seen, views, p, t * _TILE)
            for i in range(_TILE):
                low, high, per_width, stretch = _box(tile, i, pair, sensors, None, axis)[1]
                if seen is not None:
                    per_width = per_width if lit[i] else _ZERO
                bins[i], bins[_TILE + i] = np.int32(low), np.int32(high)
                found[3 * _TILE + i], found[4 * _TILE + i] = low, high
                found[5 * _TILE + i], found[6 * _TILE + i] = per_width, stretch
            for i in range(_TILE):
                up, down = bins[i], bins[_TILE + i]
                found[i], found[_TILE + i] = values[up], values[down]
                found[2 * _TILE + i] = sums[down] - sums[up]
            for i in range(_TILE):
                box = _box(tile, i, pair, sensors, powers, axis)
                light, _, size, out, back, normal, rate_squared, lobe = box
                low, high, per_width = _vector(found, 3 * _TILE + i, _TILE)
                height, stretch = light * per_width, found[6 * _TILE + i]
                at_low, at_high, covered = _vector(found, i, _TILE)
                covered += at_high * (high - np.floor(high)) - at_low * (low - np.floor(low))
                at_low = at_low if low > _ZERO else _ZERO
                total[6 * _TILE + i] += height * covered

                height *= tile[6 * _TILE + i]
                by_log = height * covered
                by_path = height * (at_high - at_low) * axis[0]
                by_width = _HALF * height * (at_high + at_low) - by_log * per_width
                along = out[2] + back[2]
                by_size = by_width * stretch * size
                total[7 * _TILE + i] += by_size * (rate_squared - along * along) * axis[0]
                by_along, by_rate = -by_size * size * along, _HALF * by_size * size
                by_logs = by_log, by_log, _TWO * by_log
                if powers is not None:
                    by_logs = powers[0] * by_log, powers[1] * by_log, powers[2] * by_log
                    by_along += _TWO * by_log * lobe * powers[4] / along
                    by_rate += by_log * (powers[3] - lobe * powers[4]) / rate_squared
                if sensors is None:
                    by_rate = _ZERO
                slopes = by_logs[0], by_logs[1], by_logs[2], by_path, by_along, by_rate
                first = second = _pull_leg(out, normal, pair[1], back[4], slopes)
                if sensors is not None:
                    second = _pull_leg(back, normal, pair[3], out[4], slopes)
                _add(total, i, first[0], second[0])
                _add(total, 3 * _TILE + i, first[1], second[1])


@_inline
def _add(total: Any, at: int, a: Any, b: Any) -> None:
    total[at] += a[0] + b[0]
    total[at + _TILE] += a[1] + b[1]
    total[at + 2 * _TILE] += a[2] + b[2]


@_threaded
def _render_threaded(
    n: int, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any
) -> None:
    for thread in numba.prange(n):
        _render(np.int64(thread), n, a, b, c, d, e, f, g, h)


@_threaded
def _pull_threaded(
    n: int, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, i: Any
) -> None:
    for thread in numba.prange(n):
        _pull(np.int64(thread), n, a, b, c, d, e, f, g, h, i)
