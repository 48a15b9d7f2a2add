"""`csa`, and what `socr` shares with it. Scenes come from closed forms or the surfel renderer."""

import dataclasses

import numpy as np
import pytest
import torch
from scenes import counted, echoes, plate, relative_error, wall

import nloskit
from nloskit import InputError, registry
from nloskit.core.grid import VoxelGrid
from nloskit.methods.iterative.csa import csa
from nloskit.methods.iterative.model import Model, Optics
from nloskit.physics.response import gaussian_response
from nloskit.physics.transport import Cells
from nloskit.prepare.choice import choose
from nloskit.simulate import simulate

BOTH = pytest.mark.parametrize("method", ["csa", "socr"])
PLATE = plate((0.1, -0.05, 0.5), (0.2, 0.12))
SPARSE = wall((8, 8), (0.9, 0.9))
RANDOM = np.random.default_rng(0).uniform(-0.45, 0.45, (2, 80, 3)) * (1, 1, 0)
SCANS = {
    "grid": (SPARSE,),
    "curved wall": (SPARSE + np.cos(4 * SPARSE[..., :1]) * (0, 0, 0.08),),
    "one laser": (np.array([0.1, 0.0, 0.0]), SPARSE),
    "random pairs": tuple(RANDOM),
}


def counts_of(capture, background=None):
    preparation, calibrated = choose(capture, background=background)
    return preparation.counts(calibrated)


def overlap(result):
    """Intersection over union of the plate's outline and the surface found at its depth."""
    inside = ((result.x - 0.1).abs() < 0.105)[:, None] & ((result.y + 0.05).abs() < 0.065)
    return float(
        (inside & ((result.depth - 0.5).abs() < 0.01)).sum() / (inside | result.mask).sum()
    )


@pytest.fixture(scope="module")
def sparse():
    return counted(echoes(PLATE, SPARSE), 3000, background=0.3)


@BOTH
@pytest.mark.parametrize("scan", SCANS)
def test_a_plate_smaller_than_two_scan_steps_gets_its_outline(method, scan):
    result = nloskit.reconstruct(counted(echoes(PLATE, *SCANS[scan]), 3000, background=0.3), method)
    assert overlap(result) > 0.7
    assert result.x[1] - result.x[0] < 0.02


@BOTH
def test_any_pairs_and_time_axis_are_predicted(method):
    def rendered(*spots, **time):
        return simulate("plate", echoes(PLATE, *spots, **time), size=0.2, center=(0.1, 0, 0.5))

    clean, shares = rendered(SPARSE), []
    photons = 1e4 / clean.histograms.sum(1).mean()
    fitted = registry.find(method).load()(counts_of(counted(clean, 1e4)), progress=shares.append)
    other = rendered(*RANDOM, start=0.81, n_bins=37, bin_length=0.025)
    assert relative_error(fitted.predict(other), photons * other.histograms) < 0.2
    assert float(fitted.predict(clean).sum(1).mean()) == pytest.approx(1e4, rel=0.02)
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


@BOTH
def test_bins_that_were_not_recorded_have_no_effect(method, sparse):
    counts = counts_of(sparse, 0.3)
    recorded = counts.recorded.clone()
    recorded[::3, 10:25] = False
    volumes = []
    for junk in (0, 1e4):
        capture = counts.capture.replace(transients=counts.histograms.where(recorded, junk))
        gated = dataclasses.replace(counts, capture=capture, recorded=recorded)
        result = registry.find(method).load()(gated, iterations=9).result
        volumes.append(result.volume)
    assert overlap(result) > 0.7
    assert volumes[0].equal(volumes[1])


@BOTH
def test_given_settings_are_used_and_reported(method, sparse):
    given = {"bounds": (-0.1, 0.3, -0.2, 0.1, 0.45, 0.55), "voxels": (20, 15, 10), "weight": 0.5}
    given |= {"iterations": 12, "falloff": 3.0, "threshold": 0.4}
    result = nloskit.reconstruct(sparse, method, **given)
    assert result.options == given
    np.testing.assert_allclose(result.x[[0, -1]], (-0.09, 0.29))
    assert result.mask.equal(result.image > 0.4 * result.image.max())
    assert overlap(result) > 0.6
    assert any("at most 12" in line for line in result.steps)


@BOTH
@pytest.mark.parametrize(
    "options", [{"weight": 0}, {"weight": 1000}, {"iterations": 1}, {"voxels": 2}]
)
def test_extreme_settings_give_finite_results(method, options, sparse):
    assert nloskit.reconstruct(sparse, method, **options).volume.isfinite().all()


@BOTH
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"voxels": 20_000}, "needs about.*--voxels"),
        ({"bounds": (0, 1, 0, 1, 5, 6)}, "No recorded light.*--bounds"),
        ({"bounds": (0, 1, 0, 1, -0.6, -0.4)}, "No recorded light.*--bounds"),
        ({"bounds": (7, 8, 0, 1, 0.4, 0.6)}, "No recorded light.*--bounds"),
    ],
)
def test_impossible_jobs_are_refused(method, options, message, sparse):
    with pytest.raises(InputError, match=message):
        nloskit.reconstruct(sparse, method, **options)


def test_uneven_light_on_the_wall_is_found():
    clean = simulate("plate", echoes(PLATE, SPARSE), size=0.2, center=(0.1, 0, 0.5))
    gain = torch.from_numpy(np.exp(1.2 * SPARSE[..., :1])).float()
    counts = counts_of(counted(clean.replace(transients=gain * clean.transients), 1e4))
    totals = csa(counts, falloff=4).predict(counts.capture).sum(1)
    np.testing.assert_allclose(totals, counts.histograms.sum(1), rtol=0.08)


def test_fewer_photons_bring_a_stronger_prior():
    def weight(photons):
        steps = csa(counts_of(counted(echoes(PLATE, SPARSE), photons)), iterations=1).result.steps
        return float(next(line for line in steps if line.startswith("weight")).split()[-1])

    assert weight(100) > 2 * weight(10_000)


def test_a_known_spot_and_response_are_undone():
    rig = nloskit.Capture.confocal(torch.ones(12, 12, 130), wall_size=0.9, bin_length=0.012)
    scene = {"size": 0.2, "center": (0, 0, 0.45), "photons": 30_000}
    blurred = simulate("plate", rig, spot_size=0.15, jitter_ps=200, tail_ps=200, **scene)

    def spread(capture):
        result = nloskit.reconstruct(capture, "csa")
        x, y, z = torch.meshgrid(result.x, result.y, result.z, indexing="ij")
        near = (x.abs() < 0.12) & (y.abs() < 0.12) & ((z - 0.45).abs() < 0.02)
        return float(result.volume[~near].sum() / result.volume.sum())

    known = spread(blurred)
    assert known < 0.75 * spread(blurred.replace(spot_size=None))
    assert known < 0.75 * spread(blurred.replace(response=None))


@pytest.mark.parametrize("directional", [False, True])
def test_the_model_with_its_blurs_passes_the_dot_test(directional):
    torch.manual_seed(0)
    grid = VoxelGrid.from_bounds((-0.1, 0.1, -0.1, 0.1, 0.4, 0.5), (6, 5, 7))
    cells = Cells(grid, torch.rand(grid.shape) < 0.5)
    response = gaussian_response(3.0, tail_share=0.3, tail_decay=4.0)
    optics = Optics(falloff=3, response=response, step=0.01, spot_size=0.08)
    model = Model(
        echoes(PLATE[0], *RANDOM).to(torch.float64), cells, optics, directional=directional
    )
    x = torch.randn(3 if directional else 1, len(cells), dtype=torch.float64)
    y = torch.randn_like(model(x))
    assert float((model(x) * y).sum()) == pytest.approx(float((x * model.adjoint(y)).sum()), 1e-10)


def test_a_dense_scan_goes_through_the_cone():
    capture = counted(echoes(PLATE[::2], wall((48, 48), (0.7, 0.7)), start=0.9, n_bins=56), 300)
    result = nloskit.reconstruct(capture, "csa", iterations=20)
    assert any(line.endswith("the light cone") for line in result.steps)
    assert overlap(result) > 0.7


def test_the_pyramid_is_recovered_from_a_frame_of_pairs(data):
    path = data("active/ccsocr-liu2023/pyramid/edge")
    capture = nloskit.load(path, bin_ps=32, units=(0.0096, 2 / 63))
    result = nloskit.reconstruct(capture.flatten().select(slice(None, None, 5)), "csa")
    middle = capture.layout.midpoints.mean(0)
    out = torch.maximum((result.x - middle[0]).abs()[:, None], (result.y - middle[1]).abs())
    assert result.mask[out < 0.28].float().mean() > 0.9
    (slope, apex), (squares,), *_ = np.polyfit(
        out[result.mask], result.depth[result.mask], 1, full=True
    )
    assert apex == pytest.approx(0.49, abs=0.01)
    assert apex + 0.45 * slope == pytest.approx(0.68, abs=0.015)
    assert squares / result.mask.sum() < 0.008**2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@BOTH
def test_the_gpu_finds_the_plate(method, sparse):
    assert overlap(nloskit.reconstruct(sparse, method, device="cuda")) > 0.7
