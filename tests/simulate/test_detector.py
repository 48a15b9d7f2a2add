import numpy as np
import pytest
import torch

from nloskit import Capture
from nloskit.simulate import count_photons


@pytest.fixture
def clean():
    light = torch.zeros(48, 48, 20)
    light[..., [5, 12]] = 3e-4
    return Capture.confocal(light, wall_size=1, bin_ps=32)


def test_counts_are_poisson_at_the_stated_level(clean):
    counts = count_photons(clean, photons=200, ambient=0.1, dark_counts=40).histograms
    wanted = torch.full((20,), 3.0).index_fill(0, torch.tensor([5, 12]), 103)
    assert (counts == counts.round()).all()
    torch.testing.assert_close(counts.mean(0), wanted, rtol=0.04, atol=0)
    torch.testing.assert_close(counts.var(0), wanted, rtol=0.15, atol=0)


def test_afterpulses_are_flat(clean):
    counts = count_photons(clean, photons=1000, afterpulsing=0.1).histograms
    assert float(counts[:, :5].mean()) == pytest.approx(5, rel=0.02)


def test_pile_up_favours_the_first_return(clean):
    counts = count_photons(clean, photons=1000, pulses=500).histograms
    caught = 1 - np.exp(-1)
    assert counts.sum(1).max() <= 500
    assert float(counts[:, 5].mean()) == pytest.approx(500 * caught, rel=0.01)
    assert float(counts[:, 12].mean()) == pytest.approx(500 * (1 - caught) * caught, rel=0.01)


def test_gain_is_smooth_with_the_stated_spread(clean):
    gain = count_photons(clean, gain_spread=0.2).transients[..., 5] / 3e-4
    assert float(gain.mean()) == pytest.approx(1, rel=1e-4)
    assert float(gain.log().std()) == pytest.approx(0.2, rel=0.01)
    assert gain.log().diff(dim=0).std() < 0.06


def test_the_seed_fixes_the_noise_and_the_input_is_untouched(clean):
    before = clean.transients.clone()
    a, b, c = (count_photons(clean, photons=9, seed=seed).transients for seed in (1, 1, 2))
    assert a.equal(b) and not a.equal(c)
    assert clean.transients.equal(before)
