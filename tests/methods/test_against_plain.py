"""Each tuned path gives what the plain float64 form of its method gives."""

import numpy as np
import pytest
import torch
from methods import plain
from scenes import echoes, relative_error, wall
from scipy import ndimage

import nloskit

GEOMETRIES = {
    "even": {"shape": (16, 16, 64), "wall_size": 0.5},
    "odd, unequal pitch": {"shape": (13, 9, 51), "wall_size": (0.5, 0.2), "center": (0.3, -0.1)},
    "late start": {"shape": (10, 15, 70), "wall_size": (0.6, 0.7), "start": 0.913},
}


def random_capture(shape, **geometry):
    cube = np.random.default_rng(0).random(shape)
    return cube, nloskit.Capture.confocal(cube, bin_length=0.015, **geometry)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-10)])
@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("method", ["lct", "dlct", "bp", "fbp", "fk"])
def test_confocal_grid(method, geometry, dtype, tolerance):
    cube, capture = random_capture(**GEOMETRIES[geometry])
    capture = capture.to(dtype)
    solve = nloskit.plan(capture, method)
    cone = plain.Cone(getattr(solve, "focus", solve).regrid.cone)
    sizes = [solve.stolt.padded[2]] if method == "fk" else []
    wanted = getattr(plain, method)(cube, cone, *sizes)
    assert relative_error(solve(capture.transients), wanted) < tolerance


def test_many_blocks_give_the_same(monkeypatch):
    _, capture = random_capture(**GEOMETRIES["odd, unequal pitch"])
    methods = ("lct", "fbp", "fk", "phasor")
    whole = [nloskit.plan(capture, method)(capture.transients) for method in methods]
    monkeypatch.setattr("nloskit.physics.blocks._CPU_BLOCK", 700)
    for method, wanted in zip(methods, whole, strict=True):
        assert relative_error(nloskit.plan(capture, method)(capture.transients), wanted) < 1e-12


def test_dlct_vectors():
    cube, capture = random_capture(**GEOMETRIES["late start"])
    solve = nloskit.plan(capture, "dlct")
    wanted = plain.dlct_vectors(cube, plain.Cone(solve.regrid.cone))
    assert relative_error(solve.vectors(cube), wanted) < 1e-10


def test_fk_is_close_to_stolt_without_interpolation():
    capture = echoes([(0.1, 0, 0.45), (-0.1, 0.1, 0.7)], wall((14, 12)), n_bins=90, start=0.7)
    solve = nloskit.plan(capture, "fk")
    cone, cube = plain.Cone(solve.regrid.cone), capture.transients.double().numpy()
    wanted = plain.fk(cube, cone, solve.stolt.padded[2], exact=True)
    assert relative_error(solve(capture.transients), wanted) < 0.1


@pytest.mark.parametrize(("analytic", "tolerance"), [(True, 1e-5), (False, 1e-2)])
def test_confocal_phasor(analytic, tolerance):
    capture = echoes([(0.1, 0, 0.45), (-0.1, 0.1, 0.6)], wall(), n_bins=150, start=0.4)
    solve = nloskit.plan(capture, "phasor", wavelength=0.12)
    cone = plain.Cone(solve.focus.regrid.cone)
    wanted = plain.phasor(capture.transients.double().numpy(), cone, 0.12, analytic=analytic)
    assert relative_error(solve(capture.transients), wanted) < tolerance


@pytest.mark.parametrize("confocal", [True, False])
def test_back_projection_of_any_pairs(confocal):
    laser, sensor = np.random.default_rng(1).uniform(-1, 1, (2, 40, 3)) * (0.4, 0.3, 0.05)
    capture = echoes([(0.1, 0, 0.5)], laser, None if confocal else sensor, start=0.3)
    solve = nloskit.plan(capture, "bp", bounds=(-0.1, 0.3, -0.2, 0.1, 0.4, 0.6), voxels=(9, 7, 11))
    paths = capture.paths.numpy()
    weighted = capture.histograms.numpy() * (paths / 2) ** 4
    wanted = plain.direct_sum(weighted, paths, sum(plain.legs(capture, solve)))
    assert relative_error(solve(capture.transients), wanted) < 0.02


@pytest.mark.parametrize("held", [[(0.2, -0.1, 0)], wall((3, 2), (0.3, 0.2)).reshape(-1, 3)])
def test_rayleigh_sommerfeld_is_the_direct_sum(held):
    laser, sensor = np.array(held)[:, None, None], wall((9, 8), (0.5, 0.4))
    capture = echoes([(0.1, 0, 0.5)], laser, sensor, start=0.6, n_bins=90)
    solve = nloskit.plan(capture, "phasor", wavelength=0.15)
    paths, (out, back) = capture.paths.numpy(), plain.legs(capture, solve)
    weighted = capture.histograms.numpy() * (paths / 2) ** 3
    waves = ndimage.convolve1d(weighted.astype(float), plain.pulse(0.15 / 0.012), mode="constant")
    wanted = abs(plain.direct_sum(waves, paths, out + back, 1 / back))
    found = solve(capture.transients).numpy()
    assert relative_error(found / found.max(), wanted / wanted.max()) < 0.08
