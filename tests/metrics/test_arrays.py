import math

import numpy as np
import pytest
import torch
from scipy.signal import convolve2d
from scipy.spatial.distance import cdist

from nloskit import InputError, metrics

NAN = math.nan


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_8_bit_pictures_do_not_wrap(wrap):
    # In uint8, 16 squared is 0: these would be scored as identical.
    dark, grey = (wrap(np.full((16, 16), level, np.uint8)) for level in (0, 16))
    assert metrics.psnr(dark, grey) == pytest.approx(20 * math.log10(255 / 16))
    assert metrics.ssim(dark, grey) == pytest.approx(2.55**2 / (16**2 + 2.55**2))
    assert metrics.signal_snr(dark, grey) == pytest.approx(0)


def test_psnr_of_a_known_error():
    truth = np.random.default_rng(0).random((9, 7))
    assert metrics.psnr(truth + 0.1, truth) == pytest.approx(20)
    assert metrics.psnr(truth + 0.1, truth, peak=10) == pytest.approx(40)
    assert metrics.psnr(truth, truth) == math.inf


def test_ssim_follows_its_definition():
    a, b = np.random.default_rng(0).random((2, 30, 24))
    b = (a + b) / 2
    taps = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    window = np.outer(taps, taps) / taps.sum() ** 2
    ma, mb, aa, bb, ab = (convolve2d(v, window, "valid") for v in (a, b, a * a, b * b, a * b))
    light = (2 * ma * mb + 1e-4) / (ma**2 + mb**2 + 1e-4)
    structure = (2 * (ab - ma * mb) + 9e-4) / (aa - ma**2 + bb - mb**2 + 9e-4)
    assert metrics.ssim(a, b) == pytest.approx((light * structure).mean())


def test_signal_snr_of_poisson_counts():
    clean = np.linspace(50, 150, 100_000)
    counts = np.random.default_rng(0).poisson(clean)
    expected = 10 * math.log10((clean**2).sum() / clean.sum())
    assert metrics.signal_snr(counts, clean) == pytest.approx(expected, abs=0.05)
    assert metrics.signal_snr(3 * clean + 7, clean, fit=True) > 200


def test_usm_protocol_rewards_its_noise_floor_and_counts_rows():
    truth = np.zeros((128, 128))
    truth[20:100, 40:72] = 0.5
    exact, empty = (metrics.usm_protocol(image, truth) for image in (2 * truth, 0 * truth))
    lit = (truth > 0).mean()
    # Clipping halves the power of the noise on the background.
    assert exact["usm_psnr"] == pytest.approx(-10 * math.log10(1e-4 * (1 + lit) / 2), abs=0.15)
    assert metrics.usm_protocol(2 * truth + 0.004, truth)["usm_ssim"] > exact["usm_ssim"] + 0.05
    assert empty["usm_acc"] == pytest.approx(75, abs=2)  # 96 of the 128 rows are empty.


def test_outline_and_depth():
    truth = [1.0, 1.0, 1.0, NAN, NAN]
    depth = [1.01, 1.05, NAN, 1.0, NAN]
    assert metrics.iou(depth, truth) == 2 / 4
    assert metrics.iou(np.isfinite(depth), torch.tensor(truth).isfinite(), stray=4) == 2 / 8
    assert metrics.f_score(depth, truth) == 2 * 1 / 6
    assert metrics.f_score(depth, truth, tolerance=0.1) == 2 * 2 / 6
    assert metrics.depth_error(depth, truth) == pytest.approx(0.03)
    assert math.isnan(metrics.depth_error([NAN] * 5, truth))


def test_normal_angle_ignores_length_and_charges_for_gaps():
    assert metrics.normal_angle([[0, 3, -3]], [[0, 0, -1]]) == pytest.approx(45)
    assert metrics.normal_angle([[NAN] * 3, [0, 0, -1]], [[0, 0, -1], [NAN] * 3]) == 90


def test_chamfer_matches_brute_force():
    random = np.random.default_rng(0)
    points, truth = random.random((900, 3)), random.random((700, 3)) + 0.3
    areas, distance = points[:, 0] ** 2, cdist(points, truth)
    expected = (np.average(distance.min(1), weights=areas) + distance.min(0).mean()) / 2
    assert metrics.chamfer(points, truth, areas=areas) == pytest.approx(expected)
    assert metrics.chamfer(points, truth, areas=areas, most=500) == pytest.approx(expected, 0.05)


def test_shapes_are_never_broadcast():
    with pytest.raises(InputError, match="one shape"):
        metrics.psnr(np.zeros((4, 1)), np.zeros((4, 4)))


def test_peak_memory_is_seen_after_it_is_freed():
    for _ in range(2):
        with metrics.measure() as cost:
            block = torch.ones(25_000_000)
            for _ in range(10):
                block.sqrt_()
            del block
        assert 90 < cost.memory_mb < 150
        assert cost.seconds > 0
