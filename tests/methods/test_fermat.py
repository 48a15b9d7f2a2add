"""Fermat flow against shapes whose stationary paths are known in closed form."""

import numpy as np
import pytest
import torch
from scenes import counted, wall
from scipy.special import ndtr

import nloskit
from nloskit import Capture, InputError, registry
from nloskit.simulate import Scene, simulate

WALL = wall((33, 29), (1.0, 0.9), (0.05, -0.02))
HELD = np.array([0.2, -0.1, 0.0])
PATHS = 0.6 + (np.arange(220) + 0.5) * 0.01
CENTER, RADIUS = np.array([0.1, -0.05, 0.8]), 0.25
TILTED = np.array([0.3, -0.2, -1]) / np.linalg.norm([0.3, -0.2, -1])
ENDS = {"confocal": (WALL, WALL), "one laser": (HELD, WALL), "one sensor": (WALL, HELD)}


def distance(a, b):
    return np.linalg.norm(a - b, axis=-1)


def degrees(found, wanted):
    return np.degrees(np.arccos((np.asarray(found) * wanted).sum(-1).clip(-1, 1)))


def rise(length):
    """A step up at each path `length`, blurred by less than a bin, that then dies away."""
    late = PATHS - length[..., None]
    return ndtr(late / 0.006) * np.exp(-late.clip(0) / 0.3)


def capture_of(transients, laser=WALL, sensor=WALL):
    return Capture(transients=transients, laser=laser, sensor=sensor, bin_length=0.01, start=0.6)


def sphere(center=CENTER, radius=RADIUS):
    return rise(2 * (distance(WALL, center) - radius))


def off_sphere(result, center=CENTER, radius=RADIUS):
    return abs(distance(result.points.numpy(), center) - radius)


def test_a_sphere_is_found_to_a_small_part_of_a_bin():
    result = nloskit.reconstruct(capture_of(sphere()), "fermat")
    assert len(result.points) > 0.95 * 33 * 29
    assert off_sphere(result).max() < 0.0005
    assert degrees(result.point_normals, (result.points.numpy() - CENTER) / RADIUS).max() < 1.5
    places = np.stack([*np.meshgrid(result.x, result.y, indexing="ij"), result.depth], -1)
    places = places[result.mask]
    assert abs(distance(places, CENTER) - RADIUS).mean() < 0.001
    assert degrees(result.normals[result.mask], (places - CENTER) / RADIUS).mean() < 3


@pytest.mark.parametrize("scan", ENDS)
def test_a_tilted_plane_is_found_through_photon_noise(scan):
    laser, sensor = ENDS[scan]
    mirrored = laser - 2 * ((laser - (0, 0, 0.7)) @ TILTED)[..., None] * TILTED
    capture = capture_of(rise(distance(mirrored, sensor)), laser, sensor)
    result = nloskit.reconstruct(counted(capture, 1e4, background=2), "fermat")
    assert len(result.points) > 0.8 * 33 * 29  # The outermost patches are one-sided.
    assert np.quantile(abs((result.points.numpy() - (0, 0, 0.7)) @ TILTED), 0.95) < 0.001
    assert np.median(degrees(result.point_normals, TILTED)) < 0.5


def test_a_later_edge_gives_an_object_that_never_returns_first():
    far = np.array([-0.35, 0.1, 1.25]), 0.2
    assert (distance(WALL, far[0]) - far[1] > distance(WALL, CENTER) - RADIUS).all()
    result = nloskit.reconstruct(capture_of(sphere() + 0.5 * sphere(*far)), "fermat")
    on_near, on_far = off_sphere(result) < 0.002, off_sphere(result, *far) < 0.002
    assert min(on_near.sum(), on_far.sum()) > 0.8 * 33 * 29
    assert (on_near | on_far).mean() > 0.99


def test_a_fall_gives_the_point_of_longest_path():
    corner = np.array([0.2, 0.1, 0.9])
    late = PATHS - 2 * distance(WALL, corner)[..., None]
    swell = ndtr(-late / 0.006) * np.exp(-((late / 0.4) ** 2))
    points = nloskit.reconstruct(capture_of(swell), "fermat").points.numpy()
    assert (distance(points, corner) < 0.005).sum() > 0.8 * 33 * 29


def test_a_rendered_plate_has_its_outline_and_its_normal_up_to_the_rim():
    corners = np.array([[-1, -1, 0], [-1, 1, 0], [1, 1, 0], [1, -1, 0]]) * 0.2
    corners[:, 2] = 0.7 - corners[:, :2] @ TILTED[:2] / TILTED[2]
    scene = Scene(corners[[[0, 1, 2], [0, 2, 3]]])
    capture = simulate(scene, points=40, wall_size=1.4, bins=256, photons=1e5, compiled=False)
    result = nloskit.reconstruct(capture, "fermat")
    assert np.median(abs((result.points.numpy() - (0, 0, 0.7)) @ TILTED)) < 0.003
    assert np.median(degrees(result.point_normals, TILTED)) < 5
    area = result.mask.sum() * (result.x[1] - result.x[0]) ** 2
    assert area == pytest.approx(0.16, rel=0.2)


def test_missing_points_and_their_order_do_not_matter():
    order = torch.randperm(33 * 29, generator=torch.Generator().manual_seed(0))[:800]
    result = nloskit.reconstruct(capture_of(sphere()).flatten().select(order), "fermat")
    assert len(result.points) > 600
    assert off_sphere(result).max() < 0.001


@pytest.mark.parametrize("level", [0, 0.05, 50])
def test_noise_alone_gives_no_surface(level):
    noise = np.random.default_rng(0).poisson(level, (33, 29, 220))
    with pytest.raises(InputError, match=r"no edges.*Use surfel" if level else None):
        nloskit.reconstruct(capture_of(noise), "fermat")


@pytest.mark.parametrize("spots", [wall((8, 8), (0.2, 0.2)), wall((16, 16), (2, 2))])
def test_coarse_scans_are_refused(spots):
    capture = capture_of(rise(2 * distance(spots, CENTER)), spots, spots)
    assert "fermat" not in registry.applicable(capture)
    with pytest.raises(InputError, match=r"fermat needs a regular grid.*7\.5 cm apart"):
        nloskit.reconstruct(capture, "fermat")


@pytest.mark.parametrize("name", ["z_confocal", "z_single"])
def test_the_rendered_letter_lies_at_its_depth(data, name):
    points = nloskit.reconstruct(nloskit.load(data(f"rendered/{name}.hdf5")), "fermat").points
    assert (points[:, 2] - 1).abs().median() < 0.003
    assert points[:, :2].abs().quantile(0.95) == pytest.approx(0.4, abs=0.02)
