"""A detector's timing response, and the blur along time that it causes.

A response holds one value a bin, sums to 1, and its peak is zero delay.
"""

import math

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.core.tensors import as_real
from nloskit.core.units import FWHM_PER_SIGMA
from nloskit.physics.operator import LinearOperator
from nloskit.physics.spectral import padded_length

_SIGMAS, _DECAYS = 4, 8  # How far the core and the tail are followed.


def gaussian_response(
    fwhm: float | Tensor, *, tail_share: float | Tensor = 0.0, tail_decay: float | Tensor = 1.0
) -> Tensor:
    """Return a Gaussian response in float64, differentiable in any argument that is a tensor.

    `tail_share` of the photons are late as well, by an exponential delay with mean `tail_decay`,
    as when they diffuse to a SPAD's junction. `fwhm` and `tail_decay` are in bins.
    """
    given = torch.stack(
        [torch.as_tensor(value, dtype=torch.float64) for value in (fwhm, tail_share, tail_decay)]
    )
    width, share, decay = given.tolist()
    if not (0 <= width < math.inf and 0 <= share <= 1 and 0 < decay < math.inf):
        raise InputError(
            "A response needs fwhm of at least 0, tail_share from 0 to 1 and tail_decay above 0; "
            f"got {width:g}, {share:g} and {decay:g}."
        )
    radius = math.ceil(_SIGMAS * width / FWHM_PER_SIGMA)
    length = math.ceil(_DECAYS * decay) if share else 0
    delay = torch.arange(-radius, radius + length + 1).to(given)
    core = (-0.5 * (delay * FWHM_PER_SIGMA / given[0].clamp_min(1e-3)).square()).softmax(0)
    # A delay is rounded to the nearest bin, so the first bin gets half a bin's worth.
    edges = (torch.arange(length + 2).to(given) - 0.5).clamp_min(0)
    late = blur(core, -(-edges / given[2]).exp().diff(), center=0).clamp_min(0)
    return (1 - given[1]) * core + given[1] * late / late.sum()


def measured_response(counts: object, step: float) -> Tensor:
    """Return the response of a measured curve whose samples are `step` bins apart, in float64."""
    curve = as_real(counts, "response", torch.float64).cpu().squeeze()
    if curve.ndim != 1 or not 0 < float(curve.sum()) < math.inf or not 0 < step < math.inf:
        raise InputError("A response must be one finite curve with a positive sum and bin width.")
    curve = curve.clamp_min(0)
    peak = int(curve.argmax()) + 0.5
    first, last = math.floor(-peak * step + 0.5), math.ceil((len(curve) - peak) * step - 0.5)
    edges = (peak + (torch.arange(first, last + 2).to(curve) - 0.5) / step).clamp(0, len(curve))
    index = edges.long().clamp_max(len(curve) - 1)
    response = (curve.cumsum(0)[index] + (edges - index - 1) * curve[index]).diff().clamp_min(0)
    return response / response.sum()


def blur(transients: Tensor, response: Tensor, *, center: int | None = None) -> Tensor:
    """Blur ``(..., t)`` along time, differentiably in both; what leaves the axis is lost.

    `center` is the index of zero delay in `response`, by default its peak. The FFT leaves
    rounding errors of either sign in empty bins.
    """
    n_bins = transients.shape[-1]
    center = int(response.argmax()) if center is None else center
    # Long enough that nothing wraps into the part kept, and quick to transform.
    n_fft = padded_length(n_bins + max(center, len(response) - 1 - center))
    spectrum = torch.fft.rfft(response.to(transients), n=n_fft)
    blurred = torch.fft.irfft(torch.fft.rfft(transients, n=n_fft) * spectrum, n=n_fft)
    return blurred[..., center : center + n_bins]


class TimingBlur(LinearOperator):
    """`blur` by a fixed response, as an operator with an adjoint."""

    response: Tensor

    def __init__(self, response: Tensor) -> None:
        super().__init__()
        self.keep("response", response)
        self.center = int(response.argmax())

    def _forward(self, values: Tensor) -> Tensor:
        return blur(values, self.response, center=self.center).contiguous()

    def _adjoint(self, values: Tensor) -> Tensor:
        center = len(self.response) - 1 - self.center
        return blur(values, self.response.flip(0), center=center).contiguous()
