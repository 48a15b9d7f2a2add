import numpy as np
import pytest
import torch
from scenes import counted, echoes, plate, relative_error, wall
from scipy import ndimage

import nloskit
from nloskit import InputError
from nloskit.prepare.detector import undo_pile_up

SCENE = np.concatenate([plate((0.1, 0, 0.5), (0.06, 0.3)), plate((0, -0.12, 0.5), (0.14, 0.06))])
WALL = wall((32, 32), (0.8, 0.8))


@pytest.fixture(scope="module")
def clean():
    return echoes(SCENE, WALL, n_bins=256, bin_length=0.01)


def with_wall_return(capture, delay=0.0):
    lag = capture.paths.numpy() - np.asarray(delay)[..., None]
    pulse = np.exp(-0.5 * (lag / 0.01) ** 2) + 0.1 * np.exp(-abs(lag) / 0.05) * (lag > 0)
    counts = capture.transients.numpy()
    return capture.replace(transients=counts + 300 * counts.max() * pulse)


def depth_of(result):
    return float(result.depth.nanmedian())


def similarity(a, b):
    return np.corrcoef(a.image.flatten(), b.image.flatten())[0, 1]


def test_wall_return_and_background_are_found(clean):
    capture = counted(with_wall_return(clean), 40_000, background=2.0)
    chosen = nloskit.preparation_for(capture)
    assert 0.25 < chosen.gate < 1.0
    assert chosen.background == pytest.approx(2.0, rel=0.03)
    assert 0.8 < chosen.window[0] < 1.0 and 1.4 < chosen.window[1] < 2.3
    result = nloskit.reconstruct(capture)
    assert depth_of(result) == pytest.approx(0.5, abs=0.004)
    assert similarity(result, nloskit.reconstruct(clean)) > 0.95
    names = {step.partition(":")[0] for step in result.steps}
    assert names >= {"gate", "background", "window", "rebin", "noise", "falloff", "snr"}


def test_clean_data_loses_nothing(clean):
    chosen = nloskit.preparation_for(clean)
    assert (chosen.gate, chosen.background, chosen.delay) == (0, 0, None)
    assert chosen.apply(clean).transients.sum() > 0.99 * clean.transients.sum()


def test_a_faint_object_behind_or_before_a_bright_one_is_kept():
    for faint, bright in ((0.3, 0.8), (0.9, 0.35)):
        points = np.concatenate(
            [[(0.2, 0.1, faint)], plate((-0.1, 0, bright), (0.1, 0.1), step=0.02)]
        )
        chosen = nloskit.preparation_for(echoes(points, WALL, n_bins=256))
        assert chosen.delay is None
        assert max(chosen.gate, chosen.window[0]) < 2 * min(faint, bright)
        assert faint < bright or chosen.window[1] > 2 * bright


def test_every_choice_can_be_overridden(clean):
    given = {"gate": 0.7, "background": 0.0, "window": (0.6, 2.0), "rebin": 2, "smooth": 0}
    result = nloskit.reconstruct(clean, "lct", falloff=2, snr=5, **given)
    assert sum("as given" in step for step in result.steps) == 7
    assert result.options == {"falloff": 2, "snr": 5}
    np.testing.assert_allclose(result.z[[0, -1]], (0.305, 0.995))


def test_without_preparation_the_result_is_the_plan_s(clean):
    result = nloskit.reconstruct(clean, "fk", prepare=False, falloff=4)
    assert relative_error(result.volume, nloskit.plan(clean, "fk")(clean.transients)) < 1e-6


def test_choices_can_be_frozen(clean):
    first, second = (counted(clean, 500, background=0.5, seed=seed) for seed in (1, 2))
    chosen = nloskit.preparation_for(first)
    frozen = nloskit.reconstruct(first, preparation=chosen)
    assert frozen.volume.equal(nloskit.reconstruct(first).volume)
    assert nloskit.reconstruct(second, preparation=chosen).z.equal(frozen.z)


def test_fine_bins_are_added_together():
    capture = echoes(
        plate((0, 0, 0.5), (0.2, 0.2), step=0.02), WALL, n_bins=1500, bin_length=0.0012
    )
    blurred = ndimage.gaussian_filter1d(capture.transients.numpy(), 10)
    assert nloskit.preparation_for(counted(capture.replace(transients=blurred), 500)).rebin >= 4


@pytest.mark.parametrize("level", [3.0, 4.0])
def test_subtracted_background_gives_the_same_picture(clean, level):
    capture = counted(clean, 2000, background=3.0)
    subtracted = capture.replace(transients=capture.transients - level)
    assert similarity(nloskit.reconstruct(subtracted), nloskit.reconstruct(capture)) > 0.995


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0])
def test_missing_points_are_filled_and_reported(clean, value):
    capture = counted(clean, 2000)
    broken = capture.transients.clone()
    broken[5, 7], broken[20, 3:12] = value, value
    result = nloskit.reconstruct(capture.replace(transients=broken))
    assert any("left out 10 of 1024" in step for step in result.steps)
    assert similarity(result, nloskit.reconstruct(capture)) > 0.995


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_no_signal_is_refused(clean, value):
    with pytest.raises(InputError, match="no signal"):
        nloskit.reconstruct(clean.replace(transients=torch.full_like(clean.transients, value)))


@pytest.mark.parametrize("slope", [0.0, 0.5])
def test_raw_timing_is_aligned_on_the_wall_return(slope):
    delay = 0.7 + slope * WALL[..., 0]
    late = echoes(SCENE, WALL, n_bins=300, bin_length=0.01, delay=delay).replace(delay=None)
    result = nloskit.reconstruct(counted(with_wall_return(late, delay), 40_000, background=0.2))
    assert any("wall return" in step and "time zero" in step for step in result.steps)
    assert depth_of(result) == pytest.approx(0.5, abs=0.005)


def test_pile_up_is_undone():
    rate = np.array([[0.3, 0.0, 0.5, 0.2]])
    recorded = 1e4 * (1 - np.exp(-rate)) * np.exp(rate - rate.cumsum(1))
    capture = nloskit.Capture(
        transients=recorded, laser=[0, 0, 0], sensor=[0, 0, 0], bin_length=0.01
    )
    np.testing.assert_allclose(undo_pile_up(capture, 1e4).transients, 1e4 * rate)
    with pytest.raises(InputError, match="laser pulses"):
        undo_pile_up(capture, 100)


def test_a_measured_response_removes_the_tail_s_bias(clean):
    response = np.exp(-np.arange(40) / 8)
    tailed = ndimage.convolve1d(
        clean.transients.numpy(), np.r_[np.zeros(39), response], mode="constant"
    )
    ignored = nloskit.reconstruct(clean.replace(transients=tailed), "bp")
    known = nloskit.reconstruct(clean.replace(transients=tailed, response=response), "bp")
    wanted = nloskit.reconstruct(clean, "bp")
    assert abs(known.peak[2] - wanted.peak[2]) < 0.006 < abs(ignored.peak[2] - wanted.peak[2])


def test_autofocus_recovers_a_time_offset(clean):
    offset = -0.11
    chosen = nloskit.preparation_for(clean.replace(start=offset), autofocus=True)
    assert float(chosen.delay) == pytest.approx(offset, abs=clean.bin_length)


def test_autofocus_uses_the_wall_return(clean):
    capture = with_wall_return(clean.replace(start=-0.1)).replace(start=-0.07)
    chosen = nloskit.preparation_for(capture, autofocus=True)
    assert float(chosen.delay) == pytest.approx(0.03, abs=0.003)


@pytest.mark.parametrize("points", [[(0.1, -0.1, 0.6)], [(0.1, -0.1, 0.6), (-0.2, 0.2, 0.9)]])
def test_echoes_of_a_single_bin_are_not_taken_for_noise(points):
    counts = np.zeros((32, 32, 256))
    for point in points:
        r = np.linalg.norm(WALL - point, axis=-1, keepdims=True)
        np.put_along_axis(counts, (2 * r / 0.01).astype(int), r**-4, -1)
    result = nloskit.reconstruct(nloskit.Capture.confocal(counts, wall_size=0.8, bin_length=0.01))
    for x, y, z in points:
        i, j = int((result.x - x).abs().argmin()), int((result.y - y).abs().argmin())
        assert result.depth[i, j] == pytest.approx(z, abs=0.005)


def test_half_a_photon_a_point_is_enough_for_a_point():
    result = nloskit.reconstruct(counted(echoes((0.1, -0.1, 0.6), WALL), 0.5))
    np.testing.assert_allclose(result.peak, (0.1, -0.1, 0.6), atol=0.03)


def test_echoes_without_background_are_not_taken_for_it():
    rod = plate((0, 0, 0.7), (0.8, 0.01), tilt=0.1)
    capture = counted(echoes(rod, wall((8, 8), (1.8, 1.8)), n_bins=400), 10_000)
    assert nloskit.preparation_for(capture).background < 0.01 * capture.transients.max()


def test_an_object_close_to_the_wall_is_not_gated():
    assert nloskit.preparation_for(echoes((0.1, -0.1, 0.06), WALL)).gate == 0


def test_a_common_gate_on_an_uneven_background_is_not_taken_for_darkness(clean):
    ambient = 20 * np.exp(4 * WALL[..., :1])
    counts = counted(clean, 20_000, background=ambient).transients
    counts[..., :60] = counts[..., 125:] = 0
    chosen = nloskit.preparation_for(clean.replace(transients=counts))
    assert chosen.background == pytest.approx(ambient.mean(), rel=0.05)
    assert chosen.window[1] <= 1.27
