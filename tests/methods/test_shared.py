"""What every registered method must do. Registering a method enrols it here."""

import numpy as np
import pytest
import torch
from scenes import counted, echoes, plate, relative_error, wall

import nloskit
from nloskit import InputError, registry

DIRECT = [name for name, method in registry.METHODS.items() if method.direct]
POINT = np.array([0.12, -0.07, 0.55])
RANDOM = np.random.default_rng(0).uniform(-0.4, 0.4, (2, 300, 3)) * (1, 1, 0)
CURVED = wall() + np.cos(4 * wall()[..., :1]) * (0, 0, 0.08)
SCANS = {
    "even": lambda: echoes(POINT, wall((24, 24), (0.8, 0.8))),
    "odd, off centre": lambda: echoes(POINT, wall((25, 17), (0.8, 0.6), (0.1, -0.1)), n_bins=151),
    "late start": lambda: echoes(POINT, wall(), start=0.905, n_bins=83),
    "early start": lambda: echoes(POINT, wall(), start=-0.2, n_bins=190),
    "wall off z = 0": lambda: echoes(POINT, wall() + (0, 0, 0.1)),  # noqa: RUF005
    "delays": lambda: echoes(POINT, wall(), delay=1 + wall()[..., 0], start=1.2, n_bins=200),
    "one laser": lambda: echoes(POINT, np.array([0.1, 0.0, 0.0]), wall((32, 28))),
    "one sensor": lambda: echoes(POINT, wall((32, 28)), np.array([0.1, 0.0, 0.0])),
    "exhaustive": lambda: echoes(
        POINT, wall((7, 7), (0.5, 0.5))[:, :, None, None], wall((7, 7), (0.5, 0.5))
    ),
    "curved wall": lambda: echoes(POINT, CURVED),
    "random pairs": lambda: echoes(POINT, *RANDOM),
}


@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize("method", DIRECT)
def test_a_point_lands_in_its_voxel(method, scan):
    capture = SCANS[scan]()
    if method not in registry.applicable(capture):
        with pytest.raises(InputError, match=f"{method} needs a regular grid.*Use one of phasor"):
            nloskit.reconstruct(capture, method)
        return
    solve = nloskit.plan(capture, method)
    for result in (solve.result(capture.transients), nloskit.reconstruct(capture, method)):
        pitch = np.array([float(axis[1] - axis[0]) for axis in (result.x, result.y, result.z)])
        assert (abs(np.array(result.peak) - POINT) <= np.maximum(pitch, 0.01)).all()


@pytest.mark.parametrize("method", ["auto", *registry.applicable(SCANS["even"]())])
def test_a_plate_is_found_and_the_input_is_untouched(method):
    capture = counted(echoes(plate(POINT, (0.2, 0.15)), wall((13, 11)), n_bins=151), 3000)
    before = capture.transients.clone()
    result = nloskit.reconstruct(capture, method)
    assert capture.transients.equal(before)
    i, j = (int((axis - at).abs().argmin()) for axis, at in ((result.x, 0.12), (result.y, -0.07)))
    assert abs(result.depth[i, j] - POINT[2]) < 0.012
    assert 0 < result.mask.float().mean() < 1
    assert result.image.isfinite().all()
    assert result.method in registry.METHODS
    assert result.steps


@pytest.mark.parametrize("scan", ["odd, off centre", "delays", "one laser", "random pairs"])
@pytest.mark.parametrize("method", DIRECT)
def test_plans_are_batched_with_finite_gradients_on_sparse_counts(method, scan):
    capture = counted(SCANS[scan](), 3)
    if method not in registry.applicable(capture):
        return
    solve = nloskit.plan(capture, method, **({"voxels": 12} if scan == "random pairs" else {}))
    batch = torch.stack([capture.transients, 0 * capture.transients])[None].requires_grad_()
    volumes = solve(batch)
    assert volumes.shape == (1, 2, len(solve.x), len(solve.y), len(solve.z))
    assert relative_error(volumes[0, 0].detach(), solve(capture.transients)) < 1e-4
    volumes.sum().backward()
    assert batch.grad.isfinite().all()
    assert batch.grad.any()


@pytest.mark.parametrize("method", DIRECT)
def test_gradients_match_finite_differences(method):
    counts = torch.rand(5, 4, 24, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    capture = nloskit.Capture.confocal(counts + 1, wall_size=0.3, bin_length=0.03, start=0.2)
    solve = nloskit.plan(capture, method)
    assert torch.autograd.gradcheck(solve, (counts + 1).requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("method", DIRECT)
def test_order_of_points_does_not_matter(method):
    capture = counted(SCANS["odd, off centre"](), 500, background=0.3)
    order = torch.randperm(25 * 17, generator=torch.Generator().manual_seed(0))
    wanted = nloskit.reconstruct(capture, method)
    for other in (capture.flatten().select(order), capture.select(torch.arange(24, -1, -1))):
        assert relative_error(nloskit.reconstruct(other, method).volume, wanted.volume) < 1e-3


@pytest.mark.parametrize("degrees", [0, 20, -20])
def test_dlct_returns_the_normal_of_a_tilted_plate(degrees):
    tilt = np.radians(degrees)
    capture = echoes(plate((0, 0, 0.4), (0.3, 0.3), tilt=tilt), wall((33, 33), (1, 1)))
    normal = nloskit.reconstruct(capture, "dlct").normals[16, 16].numpy()
    assert np.degrees(np.arccos(min(1, normal @ (np.sin(tilt), 0, -np.cos(tilt))))) < 4


def test_depth_is_finer_than_a_voxel():
    for depth in (0.5, 0.502, 0.504):
        result = nloskit.reconstruct(echoes(plate((0, 0, depth), (0.3, 0.3)), wall()), "lct")
        assert abs(result.depth[12, 10] - depth) < (result.z[1] - result.z[0]) / 3


def test_the_voxels_can_be_set():
    bounds = (0, 0.2, -0.2, 0.1, 0.5, 0.6)
    result = nloskit.reconstruct(SCANS["even"](), "phasor", bounds=bounds, voxels=(10, 15, 20))
    assert result.volume.shape == (10, 15, 20)
    np.testing.assert_allclose(result.x[[0, -1]], (0.01, 0.19))
    np.testing.assert_allclose(result.peak, POINT, atol=0.011)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("lcd", {}, "no method 'lcd'.*lct"),
        ("fk", {"snr": 1}, "fk has no option snr"),
        ("lct", {"snr": -1}, "--snr must be above 0"),
        ("bp", {"bounds": (1, 0, 0, 1, 0, 1)}, "ascending"),
        ("bp", {"voxels": 20_000}, r"needs about [\d,]+ GB.*--voxels"),
        ("lct", {"window": (5, 6)}, "--window"),
        ("lct", {"device": "tpu"}, "cpu, cuda"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises(InputError, match=message):
        nloskit.reconstruct(SCANS["even"](), method, **options)


def test_a_plan_refuses_another_shape():
    with pytest.raises(InputError, match=r"\(24, 24, 160\); got \(24, 160, 24\)"):
        nloskit.plan(SCANS["even"](), "fk")(torch.zeros(24, 160, 24))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("scan", ["delays", "one laser", "random pairs"])
@pytest.mark.parametrize("method", DIRECT)
def test_the_gpu_agrees_with_the_cpu(method, scan):
    capture = SCANS[scan]()
    if method in registry.applicable(capture):
        volumes = [nloskit.reconstruct(capture, method, device=d).volume for d in ("cuda", "cpu")]
        assert relative_error(*volumes) < 1e-2
