import math

import numpy as np
import pytest
import torch
import trimesh
from scipy.ndimage import gaussian_filter1d

import nloskit
from nloskit import InputError
from nloskit.core.units import FWHM_PER_SIGMA
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import render
from nloskit.physics.visibility import Visibility
from nloskit.simulate import make_rig, make_scene, simulate, to_surfels

RENDERED = ["z_confocal", "bunny_confocal", "z_single", "l_exhaustive", "z_confocal_bounces"]


def error(found, wanted):
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def moments(capture):
    share = capture.histograms.double() / capture.histograms.sum(1, keepdim=True)
    mean = share @ capture.paths
    return mean, share @ capture.paths**2 - mean**2


@pytest.mark.parametrize("name", RENDERED)
def test_matches_mitransient(data, name):
    like = nloskit.load(data(f"rendered/{name}.hdf5"))
    capture = simulate(data(f"rendered/{name}.obj"), like)
    found, wanted = (gaussian_filter1d(c.histograms.numpy(), 2, axis=1) for c in (capture, like))
    assert error(*(h / h.sum(1, keepdims=True) for h in (found, wanted))) <= 0.10
    gain = found.sum(1) / wanted.sum(1)
    assert gain.std() / gain.mean() < 0.05


@pytest.mark.parametrize("tilt", [(0, 0, 0), (20, 30, 10)])
def test_a_meshed_plane_matches_its_closed_form_in_every_bin(tilt):
    scene = make_scene("plate", size=1.2, rotate=tilt, center=(0, 0, 0.6))
    normal = scene.normals[0]
    # A spot on the plate's axis, on a piece of wall that is parallel to it.
    spot, depth = scene.center + 0.503 * normal, 0.503
    like = make_rig(spots=[spot], bins=150, bin_length=0.01).replace(laser_normal=-normal)
    found = simulate(scene, like, surfel_size=0.005).transients[0].double()
    radius = (torch.arange(151, dtype=torch.float64) * 0.005).clamp_min(depth)
    torch.testing.assert_close(
        found, -math.pi / 3 * depth**4 * (radius**-6).diff(), rtol=0.01, atol=0
    )


def test_shadows_match_ray_casting():
    pytest.importorskip("embreex")
    scene = make_scene("torus", size=0.3, center=(0, 0, 0.4), rotate=(30, 0, 0))
    scene += make_scene("plate", size=0.6, center=(0, 0, 1))
    rig = make_rig(points=4, wall_size=1)
    surfels, scan = to_surfels(scene, rig.bin_length), Scan.of(rig)
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(scene.triangles))
    starts = (surfels.position + 0.001 * surfels.normal).numpy()
    seen = np.array(
        [~mesh.ray.intersects_any(starts, spot - starts) for spot in scan.laser.numpy()]
    )
    rays = Visibility(torch.from_numpy(seen), torch.arange(16)[:, None].expand(-1, 2))
    late = rig.paths > 1.95  # The plate's light.
    wanted = render(surfels, scan, visibility=rays)[:, late]
    assert error(simulate(scene, rig).histograms[:, late], wanted) < 0.05
    assert error(simulate(scene, rig, occlusion=False).histograms[:, late], wanted) > 0.15


@pytest.mark.parametrize(
    ("options", "kind", "shape"),
    [
        ({"points": (4, 3)}, "confocal", (4, 3)),
        ({"scan": "single", "points": 4, "laser_spot": (0.1, 0.2)}, "single spot", (4, 4)),
        ({"scan": "exhaustive", "points": 3}, "exhaustive", (3, 3, 3, 3)),
        ({"scan": "circular", "points": 12}, "confocal", (12,)),
        (
            {"spots": np.random.default_rng(0).uniform(-1, 1, (5, 6)) * ([1, 1, 0] * 2)},
            "pairs",
            (5,),
        ),
        ({"points": 4, "wall_radius": 2.0}, "confocal", (4, 4)),
    ],
)
def test_light_from_a_speck_arrives_on_time_in_every_scan(options, kind, shape):
    capture = simulate("disc", size=0.002, center=(0.1, -0.2, 1.1), **options)
    assert (capture.layout.kind, capture.scan_shape) == (kind, shape)
    speck = torch.tensor([0.1, -0.2, 1.1])
    path = sum((end - speck).norm(dim=1) for end in (capture.layout.laser, capture.layout.sensor))
    assert (moments(capture)[0] - path).abs().max() < 0.51 * capture.bin_length


def test_a_curved_wall_faces_its_axis():
    rig = make_rig(points=5, wall_radius=1.5)
    on_axis = rig.sensor + 1.5 * rig.sensor_normal
    np.testing.assert_allclose(on_axis[..., ::2] - torch.tensor([0, 1.5]), 0, atol=1e-12)


def test_exchanging_laser_and_sensor_changes_nothing():
    light = simulate("demo", scan="exhaustive", points=3, material="glossy").transients
    torch.testing.assert_close(light, light.permute(2, 3, 0, 1, 4), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(("material", "power"), [("diffuse", 4), ("retroreflective", 2)])
def test_falloff_with_distance(material, power):
    near, far = (
        simulate("disc", size=0.01, center=(0, 0, z), spots=[[0, 0, 0]], material=material)
        for z in (1, 2)
    )
    assert float(near.transients.sum() / far.transients.sum()) == pytest.approx(2**power, rel=1e-3)


@pytest.mark.parametrize(("sensor", "legs"), [([1, 0, 0], 4), ([1, 0.001, 0], 2)])
def test_spot_size_spreads_the_path_by_its_slope_along_the_wall(sensor, legs):
    # Each leg's slope is 1 / sqrt(2). A confocal spot moves both legs together.
    options = {"spots": [[1, 0, 0, *sensor]], "bin_length": 0.002, "start": 2.3, "spot_size": 0.04}
    capture = simulate("disc", size=0.002, center=(0, 0, 1), **options)
    wanted = legs / 2 * (0.04 / FWHM_PER_SIGMA) ** 2
    assert float(moments(capture)[1]) == pytest.approx(wanted, rel=0.05)


def test_jitter_brings_in_light_from_outside_the_window():
    options = {"points": 2, "wall_size": 0.2, "bin_length": 0.01, "jitter_ps": 150, "tail_ps": 200}
    whole = simulate("plate", center=(0, 0, 1), size=1, **options)
    part = simulate("plate", center=(0, 0, 1), size=1, start=2.05, bins=16, **options)
    assert error(part.transients, whole.transients[..., 205:221]) < 1e-3


def test_a_measured_response_blurs_and_is_stored(data):
    options = {"spots": [[0, 0, 0]], "size": 0.002, "center": (0, 0, 0.3), "bin_ps": 8}
    capture = simulate("disc", response=data("active/spad-irf-tal/spad_data_1.hdf5"), **options)
    curve = capture.transients[0] / capture.transients.sum()
    first = int(curve.argmax() - capture.response.argmax())
    assert curve.argmax() == simulate("disc", **options).transients.argmax()
    assert error(curve[first : first + len(capture.response)], capture.response) < 1e-3


def test_like_gives_geometry_but_not_its_light_or_blur():
    like = make_rig(points=3).replace(
        transients=torch.rand(3, 3, 512), response=torch.ones(9), valid=torch.eye(3), delay=0.3
    )
    capture = simulate("plate", like, center=(0, 0, 1))
    assert capture.response is None and capture.delay == like.delay
    assert (capture.transients.any(-1) == like.valid).all()
    assert capture.transients[1, 1].nonzero().min() == int(2.3 / like.bin_length)


@pytest.mark.parametrize(("name", "flip"), [("plate", [True, False] * 2), ("sphere", True)])
def test_a_mesh_wound_the_wrong_way_is_mended(name, flip):
    scene = make_scene(name, size=0.3)
    capture = simulate(scene.flipped(np.array(flip)), points=2)
    assert error(capture.transients, simulate(scene, points=2).transients) < 1e-3
    assert "turned" in capture.notes[-1]


def test_a_mesh_at_the_origin_moves_only_without_like():
    scene = make_scene("box", size=0.2, center=(0, 0, 0))
    assert simulate(scene, points=2).truth.peak[2] == pytest.approx(0.9)
    with pytest.raises(InputError, match="--center 0,0,1"):
        simulate(scene, make_rig(points=2))


def test_a_scene_partly_outside_the_window_is_noted():
    options = {"size": 0.6, "center": (0, 0, 1), "points": 3, "bin_length": 0.01}
    assert "back of the scene is cut off" in simulate("sphere", bins=200, **options).notes[-1]
    assert "front of the scene is cut off" in simulate("sphere", start=1.6, **options).notes[-1]
    assert len(simulate("sphere", **options).notes) == 1


def test_a_black_scene_is_refused():
    with pytest.raises(InputError, match="No light"):
        simulate(make_scene("plate").replace(albedo=0), points=2)
