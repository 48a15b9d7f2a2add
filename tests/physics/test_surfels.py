import math

import pytest
import torch
from torch.nn.functional import normalize

from nloskit import Capture, InputError
from nloskit.physics.reflectance import DIFFUSE, RETROREFLECTIVE, Reflectance
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import Surfels, render
from nloskit.physics.visibility import Visibility, find_visibility

MIXED = Reflectance(
    range_power=3.1, surfel_power=0.7, wall_power=1.3, gloss=0.4, shininess=9, retro_power=3
)
FACING = torch.tensor([0.0, 0.0, -1.0])


def make_scan(laser, sensor=None, n_bins=64, bin_length=0.04, **fields):
    sensor = torch.as_tensor(laser if sensor is None else sensor).reshape(-1, 3)
    transients = torch.zeros(len(sensor), n_bins)
    return Scan.of(
        Capture(transients=transients, laser=laser, sensor=sensor, bin_length=bin_length, **fields)
    )


def random_scene(n_surfels, n_pairs, confocal, dtype=torch.float64):
    generator = torch.Generator().manual_seed(n_surfels)

    def noise(*shape):
        return torch.rand(shape, generator=generator, dtype=torch.float64) - 0.5

    spots = noise(2, n_pairs, 3) * torch.tensor([1.5, 1.5, 0.1])
    scan = make_scan(
        spots[0],
        spots[0 if confocal else 1],
        n_bins=40,
        start=1.5,
        delay=0.1 * noise(n_pairs),
        laser_normal=0.4 * noise(n_pairs, 3) - FACING,
        sensor_normal=0.4 * noise(n_pairs, 3) - FACING,
    )
    tensors = (
        noise(n_surfels, 3) - FACING,
        normalize(2 * noise(n_surfels, 3) + FACING, dim=1),
        noise(n_surfels) + 0.4,
        0.2 * (noise(n_surfels) + 0.5),
    )
    return scan, [tensor.to(dtype).requires_grad_() for tensor in tensors]


def surfels_of(position, normal, weight, size):
    return Surfels(position=position, normal=normal, weight=weight, size=size)


def plate(half, depth, size):
    axis = torch.arange(-half + size / 2, half, size)
    position = torch.cartesian_prod(axis, axis, torch.tensor([depth]))
    return surfels_of(
        position, FACING.expand_as(position), torch.full((len(position),), size**2), size
    )


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("law", [DIFFUSE, MIXED])
def test_point_matches_its_closed_form_in_every_bin(compiled, law):
    point, normal = torch.tensor([0.1, -0.2, 0.8]), normalize(torch.tensor([0.3, 0.1, -1]), dim=0)
    laser, sensor = torch.tensor([0.4, 0.1, 0.0]), torch.tensor([-0.3, 0.2, 0.0])
    r_l, r_s = (laser - point).norm(), (sensor - point).norm()
    u_l, u_s = (laser - point) / r_l, (sensor - point) / r_s
    bisector = normalize(u_l + u_s, dim=0)
    lobe = (law.shininess + 8) / 8 * (bisector @ normal) ** law.shininess
    wanted = torch.zeros(64)
    wanted[int((r_l + r_s - 0.5 + 0.13) / 0.04)] = (
        2.0
        * (u_l @ normal * (u_s @ normal)) ** law.surfel_power
        * (u_l[2] * u_s[2]) ** law.wall_power
        / (r_l * r_s) ** (law.range_power / 2)
        * (1 - law.gloss + law.gloss * lobe)
        * (bisector @ u_l) ** law.retro_power
    )
    surfels = surfels_of(point[None], normal[None], torch.tensor([2.0]), 0.0)
    scan = make_scan(laser, sensor, start=0.5, delay=torch.tensor(0.13))
    found = render(surfels, scan, reflectance=law, compiled=compiled)[0]
    torch.testing.assert_close(found, wanted, rtol=5e-4, atol=0)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("law", "power"), [(DIFFUSE, 8), (RETROREFLECTIVE, 4)])
def test_plane_matches_its_closed_form_in_every_bin(compiled, law, power):
    # A ring at distance r has area 2 pi r dr, and all of its cosines are depth / r.
    depth, scan = 0.503, make_scan([0.013, -0.021, 0.0], n_bins=200, bin_length=0.01)
    radius = (torch.arange(201, dtype=torch.float64) * 0.01 / 2).clamp_min(depth)
    cosines = depth ** (power - law.range_power)
    wanted = -2 * math.pi * cosines / (power - 2) * (radius ** (2 - power)).diff()
    found = render(plate(1.0, depth, 0.005), scan, reflectance=law, compiled=compiled)[0]
    torch.testing.assert_close(found.double(), wanted, rtol=0.005, atol=0)


def test_min_spread_of_one_bin_shares_a_point_linearly():
    surfels = surfels_of(torch.tensor([[0, 0, 0.215]]), FACING[None], torch.tensor([0.215**4]), 0)
    found = render(surfels, make_scan([0.0, 0, 0]), min_spread=1)[0]
    assert found[10:12].tolist() == pytest.approx([0.75, 0.25], abs=1e-5)
    assert found.count_nonzero() == 2


@pytest.mark.parametrize("confocal", [True, False])
@pytest.mark.parametrize("law", [DIFFUSE, MIXED])
def test_gradients_match_finite_differences(confocal, law):
    scan, tensors = random_scene(12, 3, confocal)
    assert torch.autograd.gradcheck(
        lambda *tensors: render(surfels_of(*tensors), scan, reflectance=law, min_spread=1),
        tensors,
        fast_mode=True,
    )


def test_weight_gradient_is_the_adjoint():
    scan, tensors = random_scene(300, 7, confocal=False)
    histograms = render(surfels_of(*tensors), scan)
    probe = torch.linspace(-1, 2, histograms.numel(), dtype=torch.float64).view_as(histograms)
    (pulled,) = torch.autograd.grad(histograms, tensors[2], probe)
    assert (pulled @ tensors[2]).item() == pytest.approx((histograms * probe).sum().item(), 1e-10)


@pytest.mark.parametrize(
    ("confocal", "law", "shadows"),
    [(True, DIFFUSE, False), (True, MIXED, True), (False, DIFFUSE, True), (False, MIXED, False)],
)
def test_compiled_form_matches_the_plain_one(confocal, law, shadows):
    generator = torch.Generator().manual_seed(0)
    probe = torch.randn(9, 40, generator=generator)
    seen = torch.rand(4, 700, generator=generator) > 0.3
    visibility = Visibility(seen, torch.randint(4, (9, 2), generator=generator))
    options = {"reflectance": law, "min_spread": 1, "visibility": visibility if shadows else None}
    results = []
    for dtype in (torch.float32, torch.float64):
        scan, tensors = random_scene(700, 9, confocal, dtype)
        histograms = render(surfels_of(*tensors), scan, compiled=dtype == torch.float32, **options)
        results.append([histograms, *torch.autograd.grad(histograms, tensors, probe.to(dtype))])
    for found, wanted in zip(*results, strict=True):
        # Rounding may put an edge in the next bin, where the slope differs: allow one surfel.
        assert ((found - wanted).abs() > 1e-4 * wanted.abs().max()).sum() <= 3


def test_threads_do_not_change_the_result():
    scan, tensors = random_scene(700, 9, True, torch.float32)
    before, results = torch.get_num_threads(), []
    try:
        for n_threads in (1, 2):
            torch.set_num_threads(n_threads)
            histograms = render(surfels_of(*tensors), scan, min_spread=1)
            results.append([histograms, *torch.autograd.grad(histograms.sum(), tensors[2])])
            assert torch.get_num_threads() == n_threads
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("compiled", [False, True])
def test_surfels_that_cannot_be_seen_give_exact_zeros_and_finite_gradients(compiled):
    # Facing away, on the spot itself, behind the wall, and far beyond the time axis.
    position = torch.tensor([[0, 0, 1.0], [0, 0, 0], [0, 0, -1], [0, 0, 1e6]], requires_grad=True)
    normal = torch.stack([-FACING, FACING, -FACING, FACING]).requires_grad_()
    surfels = surfels_of(position, normal, torch.ones(4), 0.01)
    histograms = render(surfels, make_scan([0.0, 0, 0]), compiled=compiled)
    histograms.sum().backward()
    assert not histograms.any()
    assert position.grad.isfinite().all() and normal.grad.isfinite().all()
    assert not render(surfels[:0], make_scan([0.0, 0, 0]), compiled=compiled).any()


def test_a_plate_casts_the_shadow_that_geometry_gives():
    near, far = plate(0.1, 0.5, 0.01), plate(0.6, 1.0, 0.01)
    position = torch.cat([near.position, far.position])
    scan = make_scan([[0.2, 0.0, 0.0], [-0.1, 0.15, 0.0]])
    visibility = find_visibility(position, FACING.expand_as(position), 0.01, scan)
    for spot, view in zip(scan.laser, visibility.views[:, 0], strict=True):
        outside = ((far.position + spot) / 2)[:, :2].abs().amax(1) - 0.1
        seen = visibility.seen[view]
        assert seen[: len(near)].all()
        assert seen[len(near) :][outside > 0.01].all()
        assert not seen[len(near) :][outside < -0.005].any()


def test_mismatched_shapes_are_refused():
    with pytest.raises(InputError, match="Surfels need"):
        surfels_of(torch.zeros(4, 3), torch.zeros(3, 3), torch.zeros(4), 0.0)
    surfels, scan = plate(0.1, 0.5, 0.05), make_scan([[0.0, 0, 0], [0.1, 0, 0]])
    visibility = find_visibility(surfels.position, surfels.normal, 0.05, scan)
    with pytest.raises(InputError, match="Index it like the scan"):
        render(surfels, scan[:1], visibility=visibility)
