"""Listing an operator here enrols it in the dot test and the gradient check."""

import numpy as np
import pytest
import torch

from nloskit.physics.banded import Banded, rebinning, smoothing
from nloskit.physics.cone import ConeFilter, LightCone
from nloskit.physics.diffraction import RayleighSommerfeld
from nloskit.physics.laplacian import Laplacian
from nloskit.physics.shells import Shells
from nloskit.physics.stolt import Stolt
from nloskit.physics.timing import Retime

REAL, COMPLEX = torch.float64, torch.complex128
CONE = LightCone(shape=(5, 4, 11), pitch=(0.05, 0.07), start=0.3, bin_length=0.04)
AXES = tuple(torch.linspace(a, a + 0.3, n, dtype=REAL) for a, n in ((-0.1, 4), (0, 3), (0.3, 5)))
SPOTS = torch.rand(2, 6, 3, dtype=REAL, generator=torch.Generator().manual_seed(0)) / 5
TIME = {"start": 0.4, "n_bins": 17, "bin_length": 0.05}


def cone(kind="z", **options):
    spectrum = CONE.spectrum(kind, like=SPOTS)
    options = {"before": CONE.to_squared(), "after": CONE.from_squared()} | options
    return ConeFilter(CONE, spectrum, kind=kind, **options)


OPERATORS = {
    "cone": (cone, CONE.shape, REAL),
    "cone x": (lambda: cone("x"), CONE.shape, REAL),
    "cone y": (lambda: cone("y"), CONE.shape, REAL),
    "analytic cone": (lambda: cone(analytic=True, after=None), CONE.shape, REAL),
    "stolt": (lambda: Stolt(CONE, CONE.ranges), CONE.shape, REAL),
    "laplacian": (Laplacian, (5, 4, 3), REAL),
    "banded": (lambda: Banded(rebinning(np.arange(41) ** 0.5, np.arange(8.0))), (3, 7), REAL),
    "banded inside": (lambda: Banded(smoothing(1.5, 37), dim=-2), (2, 37, 3), REAL),
    "shells": (lambda: Shells(*SPOTS, AXES, **TIME), (6, 17), REAL),
    "complex shells": (lambda: Shells(SPOTS[0], SPOTS[0], AXES, **TIME), (6, 17), COMPLEX),
    "retime": (lambda: Retime(delay=SPOTS[0, :, 0], offset=SPOTS[1, :, 0], **TIME), (6, 17), REAL),
    "diffraction": (
        lambda: RayleighSommerfeld(AXES, SPOTS[0, :2], [30, 40]),
        (2, 2, 4, 3),
        COMPLEX,
    ),
}


@pytest.fixture(params=OPERATORS)
def case(request):
    make, shape, dtype = OPERATORS[request.param]
    torch.manual_seed(0)
    return make(), torch.randn(2, *shape, dtype=dtype)


def test_dot(case):
    operator, x = case
    y = torch.randn_like(operator(x))
    left, right = (operator(x) * y.conj()).sum().real, (x * operator.adjoint(y).conj()).sum().real
    assert abs(left - right) < 1e-11 * abs(left)


def test_gradient(case):
    operator, x = case
    assert torch.autograd.gradcheck(operator, x.requires_grad_(), fast_mode=True)


def test_batch_items_are_independent(case):
    operator, x = case
    torch.testing.assert_close(operator(x)[1], operator(x[1]))


def test_cone_sends_a_voxel_to_its_hyperboloid():
    geometry = LightCone(shape=(9, 7, 200), pitch=(0.05, 0.06), start=0.5, bin_length=0.005)
    matrices = {"before": geometry.to_squared(), "after": geometry.from_squared()}
    volume = torch.zeros(geometry.shape, dtype=REAL)
    volume[2, 5, 60] = 1
    histograms = ConeFilter(geometry, geometry.spectrum(like=volume), **matrices)(volume).numpy()
    dx, dy = (np.arange(9)[:, None] - 2) * 0.05, (np.arange(7) - 5) * 0.06
    wanted = np.sqrt(dx**2 + dy**2 + geometry.ranges[60] ** 2)
    np.testing.assert_allclose(histograms @ geometry.ranges / histograms.sum(-1), wanted, atol=5e-4)


def test_a_delay_of_whole_bins_only_shifts():
    delay = torch.tensor([0.15, 0.25], dtype=REAL)
    retime = Retime(start=0, n_bins=8, bin_length=0.05, delay=delay, offset=0 * delay)
    shifted = retime(torch.arange(8, dtype=REAL).expand(2, 8))
    assert retime.start == 0
    np.testing.assert_allclose(shifted, [[3, 4, 5, 6, 7], [5, 6, 7, 0, 0]], atol=1e-9)
