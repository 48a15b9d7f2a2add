import numpy as np
import pytest
import torch
from scenes import wall

from nloskit import Capture
from nloskit.prepare.fill import fill


def capture_of(function, points):
    values = function(points[..., 0], points[..., 1])[..., None] * np.ones(6)
    return Capture(transients=values, laser=points, sensor=points, bin_length=0.01)


def test_nearest_repeats_a_grid_in_equal_blocks():
    dense = capture_of(lambda x, y: 3 + x + 2 * y, wall((8, 12)))
    sparse = dense.select((slice(2, None, 4), slice(2, None, 4)))
    wanted = sparse.transients.repeat_interleave(4, 0).repeat_interleave(4, 1)
    torch.testing.assert_close(fill(sparse, dense, "nearest").transients, wanted)


@pytest.mark.parametrize("on_grid", [True, False])
def test_cubic_reproduces_what_it_can_represent(on_grid):
    def function(x, y):
        return 3 + x + 2 * y + (x**3 * y if on_grid else 0)

    scatter = np.random.default_rng(0).uniform(-0.5, 0.5, (30, 3)) * (1, 1, 0)
    sparse = capture_of(function, wall((5, 6), (1, 1)) if on_grid else scatter)
    dense = capture_of(function, wall((9, 7), (0.5, 0.4)))
    torch.testing.assert_close(fill(sparse, dense, "cubic").transients, dense.transients)


def test_the_time_axis_is_that_of_like():
    source = capture_of(lambda x, y: 1 + 0 * x, wall((3, 3)))
    like = source.replace(transients=np.zeros((3, 3, 4)), bin_length=0.02, start=0.02)
    np.testing.assert_allclose(fill(source, like).transients[1, 1], [2, 2, 0, 0])
