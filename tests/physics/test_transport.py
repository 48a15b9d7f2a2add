import numpy as np
import pytest
import torch
from scenes import relative_error, wall

from nloskit.core.grid import VoxelGrid
from nloskit.core.layout import find_lattice
from nloskit.physics.transport import Cells, Transport
from nloskit.physics.transport_cone import ConeTransport, SharedLattice

RANDOM = np.random.default_rng(0)
# Two columns of voxels to each scan step, and some beyond the scan's edge.
GRID = VoxelGrid.from_bounds((0.025, 0.525, -0.175, 0.125, 0.4, 0.5), (10, 6, 20))
CELLS = Cells(GRID, torch.from_numpy(RANDOM.random(GRID.shape) < 0.6))
MASKED = torch.from_numpy(wall((9, 7), (0.8, 0.6)).reshape(-1, 3)[RANDOM.permutation(63)[:50]])
PAIRS = torch.from_numpy(RANDOM.uniform(-0.4, 0.4, (2, 20, 3)) * (1, 1, 0.2))
TIME = {"start": 0.7, "n_bins": 150, "bin_length": 0.01}


def make(route, cells=CELLS, **law):
    if route == "cone":
        lattice = SharedLattice.of(find_lattice(MASKED, 1e-3), cells.grid)
        return ConeTransport(lattice, cells, like=MASKED, **TIME, **law)
    return Transport(*(PAIRS if route == "pairs" else (MASKED, MASKED)), cells, **TIME, **law)


@pytest.mark.parametrize("directional", [False, True])
@pytest.mark.parametrize("route", ["confocal", "pairs", "cone"])
def test_dot_and_gradient(route, directional):
    operator = make(route, directional=directional)
    x = torch.from_numpy(RANDOM.normal(size=(3 if directional else 1, len(CELLS))))
    y = torch.from_numpy(RANDOM.normal(size=operator(x).shape))
    wanted = float((operator(x) * y).sum())
    assert float((x * operator.adjoint(y)).sum()) == pytest.approx(wanted, rel=1e-10)
    assert torch.autograd.gradcheck(operator, x.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize(("slant", "vector"), [(0, (1,)), (2, (1,)), (1, (0.3, -0.2, 0.9))])
@pytest.mark.parametrize("route", ["confocal", "pairs", "cone"])
def test_one_voxel_returns_its_closed_form(route, slant, vector):
    mask = torch.zeros(GRID.shape, dtype=torch.bool)
    mask[3, 1, 7] = True
    operator = make(route, Cells(GRID, mask), slant=slant, directional=len(vector) > 1)
    histograms = operator(torch.tensor(vector, dtype=torch.float64)[:, None]).numpy()

    spots = PAIRS if route == "pairs" else torch.stack([MASKED, MASKED])
    legs = np.array([0.2, -0.1, 0.4375]) - spots.numpy()
    ranges = np.linalg.norm(legs, axis=-1)
    bisector = (legs / ranges[..., None]).sum(0)
    albedo = bisector[:, -len(vector) :] @ vector / bisector[:, 2]
    light = albedo * (legs[..., 2] / ranges).prod(0) ** slant / ranges.prod(0) ** 2
    np.testing.assert_allclose(histograms.sum(1), light, rtol=0.02 if route == "cone" else 1e-9)
    paths = histograms @ (0.705 + 0.01 * np.arange(150)) / histograms.sum(1)
    np.testing.assert_allclose(paths, ranges.sum(0), atol=0.003 if route == "cone" else 0.0013)


@pytest.mark.parametrize(("route", "directional"), [("confocal", False), ("pairs", True)])
def test_the_compiled_form_agrees_with_the_plain_one(route, directional):
    compiled, plain = (make(route, directional=directional, compiled=on) for on in (True, False))
    x = torch.from_numpy(RANDOM.normal(size=(3 if directional else 1, len(CELLS)))).float().relu()
    assert relative_error(compiled(x), plain(x)) < 2e-3
    assert relative_error(compiled.adjoint(plain(x)), plain.adjoint(plain(x))) < 2e-3
    assert not compiled(0 * x).any()


@pytest.mark.parametrize("compiled", [False, True])
def test_voxels_behind_the_wall_or_out_of_time_are_dark(compiled):
    grid = VoxelGrid.from_bounds((-0.1, 0.1, -0.1, 0.1, -1.5, 2.5), (2, 2, 2))
    operator = make("confocal", Cells(grid, torch.ones(2, 2, 2).bool()), slant=0, compiled=compiled)
    assert not operator(torch.ones(1, 8)).any()


def test_voxels_off_the_lattice_have_no_cone():
    shifted = VoxelGrid(shape=GRID.shape, size=GRID.size, center=(0.29, -0.025, 0.45))
    assert SharedLattice.of(find_lattice(MASKED, 1e-3), shifted) is None
