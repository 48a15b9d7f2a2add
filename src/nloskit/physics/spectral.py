"""Zero-padded Fourier transforms of cubes, one axis at a time.

Each pass skips the rows that are known to be zero or will be cropped, and works in blocks that
stay in cache. A transform along the leading axis comes back with that axis last in memory, which
moves axes several times faster than a transposed copy.
"""

from itertools import count

import torch
from torch import Tensor

from nloskit.physics.banded import Banded
from nloskit.physics.blocks import each_block, skewed


def padded_length(minimum: int) -> int:
    """Return the first even length from `minimum` on that has no prime factor above 5."""
    return next(n for n in count(minimum + minimum % 2, 2) if 30**20 % n == 0)


def time_spectrum(
    cubes: Tensor, n_fft: int, before: Banded | None = None, *, transpose: bool = False
) -> Tensor:
    """Transform ``(..., t)`` to ``(f, ...)`` for f = 0 .. n_fft / 2, applying `before` first."""
    rows = cubes.reshape(-1, cubes.shape[-1])
    n_kept = n_fft // 2 + 1
    planes = skewed((n_kept, len(rows)), rows, rows.dtype.to_complex())
    transform = torch.fft.fft if rows.is_complex() else torch.fft.rfft

    def work(run: slice) -> None:
        padded = rows.new_zeros((run.stop - run.start, n_fft))
        if before is None:
            padded[:, : rows.shape[1]] = rows[run]
        else:
            before.multiply(rows[run], transpose=transpose, out=padded)
        planes[:, run] = transform(padded)[:, :n_kept].T

    each_block(len(rows), n_fft // 3, rows.device, work)
    return planes.view(n_kept, *cubes.shape[:-1])


def time_signal(
    planes: Tensor, out: Tensor, after: Banded | None, *, one_sided: bool, transpose: bool = False
) -> None:
    """Invert `time_spectrum` without scaling, crop, apply `after`, and write to `out`.

    With `one_sided` the negative frequencies are zero; a real `out` then gets the real part.
    """
    n_fft = 2 * (len(planes) - 1)
    columns, rows = planes.view(len(planes), -1), out.view(-1, out.shape[-1])
    n_samples = rows.shape[1] if after is None else after.shape[not transpose]

    def work(run: slice) -> None:
        if one_sided:
            signal = leading_fft(columns[:, run], n_fft, inverse=True)
            signal = signal if out.is_complex() else signal.real
        else:
            signal = torch.fft.irfft(columns[:, run].T, norm="forward")
        if after is None:
            rows[run] = signal[:, :n_samples]
        else:
            after.multiply(signal[:, :n_samples], transpose=transpose, out=rows[run])

    each_block(len(rows), n_fft // 3, rows.device, work)


def leading_fft(values: Tensor, length: int, *, inverse: bool = False) -> Tensor:
    """Pad axis 0 to `length`, transform it without scaling, and return it as the last axis."""
    padded = _padded(values, length, 0)
    if inverse:
        return torch.fft.ifft(padded, dim=0, norm="forward").movedim(0, -1)
    return torch.fft.fft(padded, dim=0).movedim(0, -1)


def trailing_fft(values: Tensor, length: int) -> Tensor:
    """Pad the last axis to `length` and transform it."""
    return torch.fft.fft(_padded(values, length, -1))


def trailing_ifft(values: Tensor, n_kept: int) -> Tensor:
    """Invert the last axis without scaling, and keep its first `n_kept` samples."""
    return torch.fft.ifft(values, norm="forward")[..., :n_kept]


def wall_spectrum(planes: Tensor, padded: tuple[int, int]) -> Tensor:
    """Transform ``(..., x, y)`` to ``(..., ky, kx)``."""
    return leading_fft(trailing_fft(planes, padded[1]).movedim(-2, 0), padded[0])


def wall_signal(spectra: Tensor, shape: tuple[int, int]) -> Tensor:
    """Invert `wall_spectrum` without scaling, and crop to ``(..., x, y)``."""
    rows = trailing_ifft(spectra, shape[0]).movedim(-2, 0)
    return leading_fft(rows, len(rows), inverse=True)[..., : shape[1]]


def mirror(half: Tensor, dim: int, sign: int = 1) -> Tensor:
    """Extend samples 0 .. n / 2 along `dim` to the whole period of an even or odd function."""
    n = half.shape[dim]
    fold = (n - 1) - torch.arange(1 - n, n - 1, device=half.device).abs()
    if dim == -1:
        whole = half.gather(-1, fold.expand(*half.shape[:-1], -1))
    else:
        whole = half.index_select(dim, fold)
    if sign < 0:
        whole.narrow(dim, n, n - 2).neg_()
    return whole


def quadrant_spectrum(quadrants: Tensor, signs: tuple[int, int] = (1, 1)) -> Tensor:
    """Transform a quadrant ``(..., x, y)`` of a symmetric kernel to one ``(..., ky, kx)``."""
    n_x, n_y = quadrants.shape[-2:]
    rows = torch.fft.fft(mirror(quadrants, -1, signs[1]))[..., :n_y].movedim(-2, 0)
    return leading_fft(mirror(rows, 0, signs[0]), 2 * n_x - 2)[..., :n_x]


def multiply_mirrored(
    spectra: Tensor, quadrants: Tensor, signs: tuple[int, int] = (1, 1)
) -> Tensor:
    """Multiply ``(..., ky, kx)`` in place by the spectrum of which `quadrants` is a quarter."""
    half, n_rows = mirror(quadrants, -1, signs[0]), quadrants.shape[-2]
    spectra[..., :n_rows, :].mul_(half)
    rest = half[..., 1:-1, :].flip(-2)
    spectra[..., n_rows:, :].mul_(rest if signs[1] > 0 else rest.neg_())
    return spectra


def _padded(values: Tensor, length: int, dim: int) -> Tensor:
    shape, n = list(values.shape), values.shape[dim]
    shape[dim] = length
    padded = skewed(shape, values) if dim == 0 else values.new_empty(shape)
    padded.narrow(dim, 0, n).copy_(values)
    padded.narrow(dim, n, length - n).zero_()
    return padded
