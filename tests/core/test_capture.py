import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import wall

from nloskit import Capture, InputError


def capture_of(laser, sensor=None):
    sensor = laser if sensor is None else sensor
    shape = np.broadcast_shapes(np.shape(laser), np.shape(sensor))[:-1]
    return Capture(transients=np.ones((*shape, 4)), laser=laser, sensor=sensor, bin_length=0.01)


@given(st.integers(2, 40), st.integers(2, 40), st.floats(0.5, 3), st.integers(0, 99))
def test_a_shuffled_list_rounded_to_millimetres_is_a_grid(n_x, n_y, size, seed):
    order = np.random.default_rng(seed).permutation(n_x * n_y)
    points = wall((n_x, n_y), (size, 0.7), (0.3, -1)).reshape(-1, 3)[order]
    grid = capture_of(points.round(3)).layout.grid
    assert grid.shape == (n_x, n_y)
    assert grid.cell.tolist() == order.tolist()
    np.testing.assert_allclose(grid.points().flatten(0, 1)[grid.cell], points, atol=1e-3)


def test_the_kind_of_scan_follows_from_the_points():
    points = wall((6, 5))
    assert capture_of(points).layout.describe() == "confocal, 6 x 5 grid, flat wall"
    assert capture_of([0.1, 0, 0], points).layout.kind == "single spot"
    assert capture_of(points[:, :, None, None], points).layout.kind == "exhaustive"
    assert capture_of(points, points[::-1]).layout.kind == "pairs"
    assert capture_of(points + points[..., :1] ** 2 * (0, 0, 1)).layout.grid is None
    assert capture_of(np.random.default_rng(0).random((50, 3)) * (1, 1, 0)).layout.grid is None


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i8", ">f4", "f8"])
def test_any_array_is_taken_exactly(dtype):
    counts = np.asfortranarray(np.arange(2 * 3 * 40).reshape(2, 3, 40).astype(dtype))[::-1]
    capture = Capture.confocal(counts, wall_size=(1, 2), bin_ps=32)
    assert capture.transients.tolist() == counts.tolist()
    assert capture.wall_size == (1, 2)
    assert capture.bin_length == pytest.approx(0.009593, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wall_size": 2}, "bin width once"),
        ({"wall_size": 2, "bin_ps": 32, "bin_length": 0.01}, "bin width once"),
        ({"wall_size": 2, "bin_ps": 32e-12}, "wrong unit"),
        ({"wall_size": 200, "bin_ps": 32}, "wrong unit"),
        ({"wall_size": -1, "bin_ps": 32}, "positive"),
        ({"wall_size": 1, "bin_ps": 32, "delay": np.zeros(3)}, "delay must broadcast"),
    ],
)
def test_bad_geometry_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Capture.confocal(torch.ones(4, 5, 64), **options)
