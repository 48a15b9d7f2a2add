import itertools

import numpy as np
import pytest
import torch
from scenes import counted, echoes, plate, wall

import nloskit
from nloskit.methods.clock import Clock
from nloskit.metrics import score
from nloskit.prepare.counts import poisson_deviance
from nloskit.simulate import SceneSource, make_rig
from nloskit.solvers.adam import Adam


def test_a_tilted_plate_with_uneven_gain():
    tilt = np.radians(20)
    clean = echoes(plate((0.05, 0, 0.5), (0.3, 0.2), tilt=tilt), wall((8, 8), (1, 1)), n_bins=200)
    gain = torch.linspace(1, 3, 8)[:, None, None]
    capture = counted(clean.replace(transients=clean.transients * gain), 5000, background=0.5)
    shares = []
    result = nloskit.reconstruct(capture, progress=shares.append)
    assert result.method == "surfel"
    assert shares == sorted(shares) and shares[-1] <= 1
    pitch = float(result.x[1] - result.x[0])
    assert pitch <= 0.008 and np.ptp(result.x.numpy()) < 0.6
    assert result.mask.sum() * pitch**2 == pytest.approx(0.31 * 0.21 * np.cos(tilt), rel=0.12)
    wanted = 0.5 + (result.x[:, None] - 0.05) * np.tan(tilt)
    assert (result.depth - wanted)[result.mask].abs().median() < 0.005
    cosines = result.normals[result.mask].numpy() @ (np.sin(tilt), 0, -np.cos(tilt))
    assert np.degrees(np.arccos(np.median(cosines))) < 4


@pytest.mark.parametrize("index", range(3))
def test_it_beats_lct_on_random_scenes(index):
    source = SceneSource(make_rig(points=8), seed=5, photons=5000, jitter_ps=70, ambient=0.05)
    capture = source[index]
    filled = nloskit.upsample(capture, make_rig(points=64), "nearest")
    fitted, direct = nloskit.reconstruct(capture), nloskit.reconstruct(filled, "lct")
    assert score(fitted, capture.truth)["f_score"] > score(direct, capture.truth)["f_score"] + 0.1


def test_noise_alone_shows_no_surface():
    noise = np.random.default_rng(0).poisson(2.0, (8, 8, 128))
    result = nloskit.reconstruct(nloskit.Capture.confocal(noise, wall_size=1, bin_ps=32, start=1))
    assert not result.mask.any()
    assert "left empty" in result.steps[-1]


def test_a_fit_works_where_gradients_are_off():
    capture = counted(echoes((0.1, -0.1, 0.5), wall((5, 5))), 1000)
    with torch.inference_mode():
        result = nloskit.reconstruct(capture, "surfel", iterations=40)
    np.testing.assert_allclose(result.peak, (0.1, -0.1, 0.5), atol=0.015)


def test_upsampling_predicts_withheld_real_histograms_best(data):
    dense = nloskit.load(data("active/lct-otoole2018/data_s_u.mat"))
    kept = (slice(4, None, 8), slice(4, None, 8))
    withheld = torch.ones(64, 64, dtype=torch.bool)
    withheld[kept] = False
    deviance = {}
    for method in ("surfel", "nearest", "cubic"):
        predicted = nloskit.upsample(dense.select(kept), dense, method)
        deviance[method] = poisson_deviance(dense.transients, predicted.transients)[withheld].mean()
    assert deviance["surfel"] < 0.6 * min(deviance["nearest"], deviance["cubic"])


def test_adam_takes_the_steps_of_torch_s():
    ours, theirs = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2))
    mine, reference = Adam([([ours], 0.1)]), torch.optim.Adam([theirs], 0.1, (0.85, 0.98))
    for _ in range(20):
        mine.step(ours.cosh().sum())
        reference.zero_grad()
        theirs.cosh().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_an_interrupted_fit_returns_what_it_has():
    def interrupt(share):
        if share > 0.2:
            raise KeyboardInterrupt

    capture = counted(echoes(plate((0, 0, 0.5), (0.2, 0.2)), wall((8, 8))), 2000)
    result = nloskit.reconstruct(capture, progress=interrupt)
    assert "interrupted" in result.steps[-1]
    assert result.depth.nanmedian() == pytest.approx(0.5, abs=0.005)


def test_a_budget_shortens_a_stage_but_lets_its_schedule_end(monkeypatch):
    seconds = itertools.count()
    monkeypatch.setattr("nloskit.methods.clock.time.monotonic", lambda: next(seconds))
    clock = Clock(1000, None, budget=41)
    shares = list(clock.stage(500))
    assert len(shares) == 20 and shares[-1] == pytest.approx(0.95)
    assert "within 41 s" in clock.steps[0]
