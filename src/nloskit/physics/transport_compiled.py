"""`Transport` for the CPU, in Numba.

Cells come in tiles of fixed length, so that the geometry is a loop that vectorises; only the
look-ups by time are scalar. Each thread takes a run of pairs. An argument that is None selects
a cheaper variant: `sensors` for a confocal scan, `tilted` for voxels without a direction.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from nloskit.physics.compiled import launch, thread_count
from nloskit.physics.transport import NEAREST, OVERSAMPLING, Transport

_TILE = 256
_ZERO, _ONE, _NEAREST, _FINE = map(np.float32, (0, 1, NEAREST, 1 / OVERSAMPLING))
_jit: Any = partial(numba.njit, no_cfunc_wrapper=True, error_model="numpy")
_MATH = {"nsz", "arcp", "contract"}


def forward(transport: Transport, values: Tensor) -> Tensor:
    """Return the histograms of `values`; cells that hold zero cost nothing."""
    points, lit = transport.points, values.any(0)
    if not lit.all():
        points, values = points[:, lit], values[:, lit]
    histograms = values.new_empty((transport.spots.shape[1], transport.n_bins))
    _launch(transport, points, _tiles(values)[None], histograms, False)
    return histograms


def adjoint(transport: Transport, histograms: Tensor) -> Tensor:
    """Return the back-projection of `histograms`."""
    n_cells, n_channels = transport.points.shape[1], transport.n_channels
    shares = histograms.new_zeros((thread_count(), -(-n_cells // _TILE), n_channels * _TILE))
    _launch(transport, transport.points, shares, histograms.detach().contiguous(), True)
    return shares.sum(0).view(-1, n_channels, _TILE).transpose(0, 1).flatten(1)[:, :n_cells]


def _tiles(rows: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(rows.detach().float(), (0, -rows.shape[1] % _TILE))
    return padded.unflatten(1, (-1, _TILE)).transpose(0, 1).flatten(1).contiguous()


def _launch(
    transport: Transport, points: Tensor, values: Tensor, histograms: Tensor, backwards: bool
) -> None:
    spots = transport.spots.float().numpy()
    rig = spots[0], spots[1] if len(spots) > 1 else None, transport.n_channels > 1 or None
    law = np.float32(transport.scale), np.float32(transport.shift), transport.slant
    arrays = _tiles(points).numpy(), values.numpy(), histograms.numpy()
    launch(_carry, _carry_threaded, thread_count(), *rig, law, *arrays, backwards)


@_jit(forceinline=True, no_cpython_wrapper=True, fastmath=_MATH)
def _leg(tile: Any, k: int, spot: Any) -> Any:
    """Return the distance, its inverse (0 behind the spot), and the unit vector."""
    x, y, z = tile[k] - spot[0], tile[_TILE + k] - spot[1], tile[2 * _TILE + k] - spot[2]
    ahead = max(z, _NEAREST)
    distance = np.sqrt(x * x + y * y + ahead * ahead)
    inverse = _ONE / distance
    return distance, inverse if z > _NEAREST else _ZERO, x * inverse, y * inverse, ahead * inverse


@_jit(cache=True, nogil=True, fastmath=_MATH)
def _carry(
    thread: int,
    n_threads: int,
    lasers: Any,
    sensors: Any,
    tilted: Any,
    law: Any,
    tiles: Any,
    values: Any,
    histograms: Any,
    backwards: bool,
) -> None:
    (scale, shift, slant), (n_pairs, n_bins) = law, histograms.shape
    last = np.float32((n_bins + 1) * OVERSAMPLING)
    fine = np.zeros((n_bins + 2) * OVERSAMPLING, np.float32)
    index, work = np.empty(_TILE, np.uint32), np.empty(3 * _TILE, np.float32)
    own = values[thread if backwards else 0]
    for pair in range(n_pairs * thread // n_threads, n_pairs * (thread + 1) // n_threads):
        laser = sensor = lasers[pair, 0], lasers[pair, 1], lasers[pair, 2]
        if sensors is not None:
            sensor = sensors[pair, 0], sensors[pair, 1], sensors[pair, 2]
        fine[:] = 0
        if backwards:
            for t in range(n_bins):
                for j in range(OVERSAMPLING):
                    late = np.float32(j) * _FINE
                    fine[t * OVERSAMPLING + j] += late * histograms[pair, t]
                    fine[(t + 1) * OVERSAMPLING + j] = (_ONE - late) * histograms[pair, t]
        for number in range(len(tiles)):
            tile, cell = tiles[number], own[number]
            for k in range(_TILE):
                out = _leg(tile, k, laser)
                back = out if sensors is None else _leg(tile, k, sensor)
                spread, cosines = out[1] * back[1], out[4] * back[4]
                light = spread * spread * (cosines if slant > 0 else _ONE)
                work[k] = light * (cosines if slant > 1 else _ONE)
                place = (out[0] + back[0]) * scale + shift
                index[k] = np.int32(min(place, last) if place > _ZERO else _ZERO)
                if tilted is not None:
                    steep = _ONE / (out[4] + back[4])
                    work[_TILE + k] = (out[2] + back[2]) * steep
                    work[2 * _TILE + k] = (out[3] + back[3]) * steep
            if backwards:
                for k in range(_TILE):
                    work[k] *= fine[index[k]]
                for k in range(_TILE):
                    if tilted is None:
                        cell[k] += work[k]
                    else:
                        cell[k] += work[k] * work[_TILE + k]
                        cell[_TILE + k] += work[k] * work[2 * _TILE + k]
                        cell[2 * _TILE + k] += work[k]
            else:
                for k in range(_TILE):
                    if tilted is None:
                        work[k] *= cell[k]
                    else:
                        sideways = cell[k] * work[_TILE + k] + cell[_TILE + k] * work[2 * _TILE + k]
                        work[k] *= sideways + cell[2 * _TILE + k]
                for k in range(_TILE):
                    fine[index[k]] += work[k]
        if not backwards:
            for t in range(n_bins):
                total = _ZERO
                for j in range(OVERSAMPLING):
                    late = np.float32(j) * _FINE
                    total += late * fine[t * OVERSAMPLING + j]
                    total += (_ONE - late) * fine[(t + 1) * OVERSAMPLING + j]
                histograms[pair, t] = total


@_jit(cache=True, nogil=True, parallel=True)
def _carry_threaded(
    n_threads: int,
    lasers: Any,
    sensors: Any,
    tilted: Any,
    law: Any,
    tiles: Any,
    values: Any,
    histograms: Any,
    backwards: bool,
) -> None:
    for thread in numba.prange(n_threads):
        part = np.int64(thread)
        _carry(part, n_threads, lasers, sensors, tilted, law, tiles, values, histograms, backwards)
