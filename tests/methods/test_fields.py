"""The neural fields: their renderer against closed forms, and what they recover."""

import math

import numpy as np
import pytest
import torch
from scenes import counted, echoes, plate, relative_error, wall

import nloskit
from nloskit import InputError
from nloskit.core.grid import VoxelGrid
from nloskit.methods.fields import fit
from nloskit.methods.fields.carving import carve
from nloskit.methods.fields.grids import Box
from nloskit.methods.fields.netf import netf
from nloskit.methods.fields.networks import TransientNetwork
from nloskit.methods.fields.neus import SignedField
from nloskit.methods.fields.picture import surface_view
from nloskit.methods.fields.rays import fan, march
from nloskit.methods.fields.shapes import NetworkShape, VoxelShape
from nloskit.methods.fields.start import Start
from nloskit.metrics import score
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import render
from nloskit.simulate import make_rig, make_scene, simulate

CENTRE = (0.05, -0.03, 0.5)
PLATE = counted(echoes(plate(CENTRE, (0.2, 0.15)), wall((9, 9)), n_bins=151), 3000)
BOX = Box(VoxelGrid.from_bounds((-0.3, 0.3, -0.3, 0.3, 0.3, 0.7), (60, 60, 40)), torch.zeros(()))
ORIGIN = torch.zeros(1, 3)


def counts_of(capture):
    preparation = nloskit.preparation_for(capture)
    return preparation.counts(preparation.calibrate(capture.to(torch.float32)))


def ball(centre, radius):
    return (BOX.centres - torch.tensor(centre)).norm(dim=1) - radius


def field_of(distance, width=0.002):
    distance = distance.view(BOX.grid.shape)
    shape = VoxelShape(BOX, distance, torch.zeros_like(distance), width)
    field = SignedField(shape, counts_of(PLATE), Start(torch.tensor([CENTRE]), BOX, True, ()))
    field.update(survey=True)
    return field


def glow_of(field):
    rays = fan(ORIGIN, field.targets, 120, torch.full((1, 2), 0.5))
    jitter = torch.rand(len(rays.view), generator=torch.Generator().manual_seed(0))
    return field.shine(march(rays, BOX, field.probe, field.step, jitter))


def test_a_uniform_fog_follows_beer_and_lambert():
    rays = fan(ORIGIN, torch.tensor([[-0.1, -0.1, 1], [0.1, 0.1, 1]]), 4, torch.full((1, 2), 0.5))
    samples = march(rays, BOX, lambda p: (0 * p[:, 0], 0 * p[:, 0]), 0.001, torch.full((16,), 0.5))
    opacity = samples.per_ray(samples.weights(torch.full_like(samples.radius, 3.0)))
    np.testing.assert_allclose(opacity, 1 - torch.exp(-3 * 0.4 / rays.direction[:, 2]), atol=1e-3)


def test_a_plane_returns_lamberts_histogram():
    depth, capture = 0.4, echoes(CENTRE, np.zeros((1, 3)), bin_length=0.02)
    with torch.no_grad():
        found = render(glow_of(field_of(depth - BOX.centres[:, 2])).surfels, Scan.of(capture))[0]
    # Each ring returns its area times four cosines, over the fourth power of its range.
    ranges = (torch.arange(capture.n_bins + 1) * capture.bin_length / 2).clamp(min=depth)
    wanted = -(math.pi / 3 * depth**4 / ranges**6).diff()
    within = slice(41, 48)  # After the first bin, and before the ring leaves the box.
    assert relative_error(found[within], wanted[within]) < 0.05
    assert found[:38].max() < 1e-3 * found.max()


def test_a_ball_stops_its_solid_angle_and_hides_what_is_behind():
    field = field_of(torch.minimum(ball((0, 0, 0.42), 0.08), ball((0, 0, 0.62), 0.06)), 0.0012)
    with torch.no_grad():
        glow = glow_of(field)
    stopped = float(glow.opacity @ glow.samples.rays.solid_angle)
    assert stopped == pytest.approx(2 * math.pi * (1 - math.sqrt(1 - (0.08 / 0.42) ** 2)), rel=0.12)
    assert glow.samples.position[:, 2].max() < 0.5


def test_the_view_of_a_ball_has_its_depth_and_normals():
    with torch.no_grad():
        seen = surface_view(field_of(ball((0, 0, 0.55), 0.2)).shape, None)
    offset = torch.cartesian_prod(seen.x, seen.y)[seen.mask.flatten()]
    height = (0.2**2 - offset.square().sum(1)).sqrt()
    assert (seen.depth[seen.mask] - (0.55 - height)).abs().max() < 0.001
    assert (
        relative_error(seen.normals[seen.mask], torch.column_stack([offset, -height]) / 0.2) < 0.01
    )
    assert len(offset) * float(seen.x[1] - seen.x[0]) ** 2 > 0.85 * math.pi * 0.2**2


def test_carving_bounds_the_distance_from_below():
    counts = counts_of(counted(echoes(CENTRE, wall((9, 9))), 3000, background=0.5))
    bound = carve(counts, BOX, torch.zeros(0, 3))
    assert (bound.flatten() <= ball(CENTRE, 0) + BOX.pitch).all()
    assert bound[35, 27, 0] > 0.1  # The voxel 0.195 m in front of the point.
    assert carve(counts, BOX, torch.tensor([[0.055, -0.025, 0.305]]))[35, 27, 0] == 0


def test_the_networks_have_the_published_sizes():
    shape = NetworkShape(BOX)
    networks = shape.distances, shape.reflectance, TransientNetwork(torch.Generator())
    sizes = [sum(values.numel() for values in net.parameters()) for net in networks]
    assert [round(sizes[0], -3), round(sizes[1], -3), sizes[2]] == [529_000, 272_000, 40_002]
    inside, outside = shape.distance(torch.stack([BOX.middle, BOX.high]))
    assert inside < 0 < outside


def test_each_ablation_drops_its_own_loss():
    field = field_of(ball(CENTRE, 0.1), 0.01)
    glow, costs = glow_of(field), {}
    for field.without in (None, "zero", "entropy", "both"):
        field.generator.manual_seed(0)
        costs[field.without] = field.penalty(glow, torch.tensor([40]), 0.0).item()
    zero, entropy = (costs[None] - costs[name] for name in ("zero", "entropy"))
    assert min(zero, entropy) > 1e-4
    assert costs[None] - costs["both"] == pytest.approx(zero + entropy, rel=1e-3)


def test_neus_recovers_a_tilted_plate_that_a_disc_partly_hides():
    rig = make_rig(points=24, wall_size=1.0, bins=160, bin_length=0.015)
    scene = make_scene("plate", rig, size=0.35, rotate=(0, 20, 0), center=(-0.05, 0, 0.6))
    scene += make_scene("disc", rig, size=0.2, center=(0.1, 0.08, 0.42))
    capture = simulate(scene, rig, photons=10_000)
    result = nloskit.reconstruct(capture, "neus", iterations=200)
    found, direct = (
        score(r, capture.truth) for r in (result, nloskit.reconstruct(capture, "dlct"))
    )
    assert "start: D-LCT" in result.steps
    assert result.x[1] - result.x[0] <= 0.008
    assert found["f_score"] > max(0.85, direct["f_score"])
    assert found["depth_mm"] < min(8, direct["depth_mm"])
    assert found["normal_deg"] < 8


def test_netf_fits_a_scan_with_one_laser_spot_and_predicts_others():
    points, laser = plate(CENTRE, (0.2, 0.15)), np.array([0.1, 0.0, 0.0])
    fitted = netf(counts_of(counted(echoes(points, laser, wall((12, 12))), 3000)))
    result, other = fitted.result, echoes(points, laser, wall((5, 5), (0.6, 0.5)))
    assert abs(result.depth.nanmedian() - CENTRE[2]) < 0.012
    middle = torch.cartesian_prod(result.x, result.y)[result.mask.flatten()].mean(0)
    np.testing.assert_allclose(middle, CENTRE[:2], atol=0.02)
    found, wanted = (h / h.sum(1, True) for h in (fitted.predict(other), other.histograms))
    assert relative_error(found, wanted) < 0.25


@pytest.mark.parametrize("method", ["neus", "netf"])
def test_the_published_networks_are_fitted(method, monkeypatch):
    monkeypatch.setattr(fit, "_PUBLISHED_RAYS", 6)
    options = {"preset": "paper", "bounds": (-0.03, 0.13, -0.11, 0.05, 0.42, 0.58)}
    first, later = (nloskit.reconstruct(PLATE, method, iterations=n, **options) for n in (1, 2))
    assert later.image.isfinite().all()
    assert later.mask.any()
    assert not later.image.equal(first.image)


@pytest.mark.parametrize("method", ["neus", "netf"])
def test_an_interrupted_fit_is_returned_and_repeats(method):
    def stop(done):
        if done > 0.1:
            raise KeyboardInterrupt

    state = torch.get_rng_state()
    result, again = (nloskit.reconstruct(PLATE, method, progress=stop) for _ in range(2))
    assert "stopped: interrupted; this is the fit so far" in result.steps
    assert abs(result.depth.nanmedian() - CENTRE[2]) < 0.025
    assert relative_error(again.image, result.image) < 1e-2
    assert torch.get_rng_state().equal(state)


def test_a_spent_budget_ends_the_fit():
    result = nloskit.reconstruct(PLATE, "neus", budget=1e-3, iterations=10**6)
    assert any(step.startswith("stopped: early") for step in result.steps)
    assert result.mask.any()


@pytest.mark.parametrize(
    ("capture", "options", "message"),
    [
        (echoes(CENTRE, np.zeros(3), wall()), {}, "neus needs a confocal scan.*netf"),
        (PLATE.select((slice(2), slice(2))), {}, "8 histograms or more"),
        (PLATE, {"bounds": (1, 0, 0, 1, 0, 1)}, "ascending"),
        (PLATE, {"bounds": (0, 1, 0, 1, 5, 6)}, "--bounds"),
        (PLATE, {"without": "all"}, "zero, entropy, both"),
        (PLATE, {"preset": "paper"}, "GB of memory.*--preset fast"),
    ],
)
def test_bad_input_is_named(capture, options, message, monkeypatch):
    monkeypatch.setenv("NLOSKIT_MEMORY_GB", "1")
    with pytest.raises(InputError, match=message):
        nloskit.reconstruct(capture, "neus", **options)
