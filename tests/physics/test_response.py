import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter1d

from nloskit import InputError
from nloskit.core.units import FWHM_PER_SIGMA
from nloskit.physics.response import TimingBlur, blur, gaussian_response, measured_response


def random(*shape, seed=0):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def test_gaussian_blur_matches_scipy():
    values = random(3, 61)
    wanted = gaussian_filter1d(values.numpy(), 2.0, mode="constant")
    found = blur(values, gaussian_response(2.0 * FWHM_PER_SIGMA))
    np.testing.assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.parametrize(("n_bins", "length"), [(50, 7), (33, 34), (9, 40), (2, 1)])
def test_blur_is_a_convolution_about_the_peak_with_an_adjoint(n_bins, length):
    response, a, b = random(length), random(n_bins, seed=1), random(n_bins, seed=2)
    operator = TimingBlur(response)
    wanted = np.convolve(a.numpy(), response.numpy())[int(response.argmax()) :][:n_bins]
    np.testing.assert_allclose(operator(a), wanted, rtol=1e-10)
    assert float(operator(a) @ b) == pytest.approx(float(a @ operator.adjoint(b)), rel=1e-12)


def test_tail_delays_the_mean_by_its_share_of_the_decay():
    response = gaussian_response(4.0, tail_share=0.2, tail_decay=10.0)
    delay = torch.arange(len(response)) - response.argmax()
    assert response.sum() == pytest.approx(1)
    assert (response * delay).sum() == pytest.approx(2.0, rel=0.01)


def test_response_can_be_fitted():
    def blurred(values):
        return blur(
            random(30), gaussian_response(values[0], tail_share=values[1], tail_decay=values[2])
        )

    values = torch.tensor([2.1, 0.3, 1.7], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(blurred, values)


@pytest.mark.parametrize("step", [0.02, 0.37, 1.0])
def test_measured_response_keeps_its_width_in_bins(step):
    delay = torch.arange(-round(30 / step), round(45 / step)) * step
    response = measured_response((-0.5 * (delay / 4).square()).exp(), step)
    delay = torch.arange(len(response)) - response.argmax()
    assert (response * delay).sum() == pytest.approx(0, abs=1e-6)
    assert (response * delay**2).sum().sqrt() == pytest.approx(4, rel=0.01)


def test_bad_responses_are_refused():
    with pytest.raises(InputError, match="tail_share"):
        gaussian_response(1.0, tail_share=2.0)
    with pytest.raises(InputError, match="positive sum"):
        measured_response(np.zeros(5), 1.0)
