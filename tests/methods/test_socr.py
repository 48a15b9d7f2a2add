"""What is particular to `socr`; `test_csa` has what the two methods share."""

import numpy as np
import pytest
import torch
from scenes import relative_error

import nloskit
from nloskit.methods.iterative.denoise import denoise_cube, denoise_object, wiener
from nloskit.simulate import simulate


def noise(like, deviation):
    return deviation * torch.randn(like.shape, generator=torch.Generator().manual_seed(0))


def tilted_sheet(shape):
    x, y, z = torch.meshgrid(*(torch.arange(float(n)) for n in shape), indexing="ij")
    return (-0.5 * ((z - 5 - 0.3 * x - 0.1 * y) / 1.5) ** 2).exp()


@pytest.mark.parametrize(("points", "variant"), [(8, "virtual"), (24, "alone")])
def test_the_normal_of_a_tilted_plate(points, variant):
    rig = {"points": points, "wall_size": 1.0, "bins": 140, "bin_length": 0.015}
    scene = {"size": 0.3, "center": (0, 0, 0.5), "rotate": (0, 25, 0)}
    capture = simulate("plate", photons=5000, **rig, **scene)
    result = nloskit.reconstruct(capture, "socr")
    found, wanted = (r.normals[r.mask].mean(0) for r in (result, capture.truth))
    assert np.degrees(np.arccos(float(torch.cosine_similarity(found, wanted.float(), 0)))) < 6
    assert any(line.startswith("method: socr") and variant in line for line in result.steps)


@pytest.mark.parametrize(
    "denoise", [lambda v, t: denoise_object(v, lit=0.2, threshold=t), denoise_cube]
)
def test_the_learned_dictionaries_keep_the_sheet_and_drop_the_noise(denoise):
    clean = tilted_sheet((17, 14, 19))
    noisy = (clean + noise(clean, 0.1)).relu()
    assert relative_error(denoise(noisy, 0.35), clean) < 0.7 * relative_error(noisy, clean)
    # With no threshold the orthogonal dictionaries give every block back.
    lit = clean > 0.3
    torch.testing.assert_close(denoise(noisy, 0.0)[lit], noisy[lit], atol=1e-4, rtol=0)
    assert not denoise(0 * clean, 0.0).any()


def test_wiener_scales_a_constant_by_its_closed_form():
    ones = torch.ones(2, 9)
    # Three equal bins have all their power, 3 * 2^2, in the first cosine.
    torch.testing.assert_close(wiener(5 * ones, 2 * ones, 4 * ones), 5 * ones * 12 / (12 + 4))
    signal = 3 + noise(ones, 1)
    torch.testing.assert_close(wiener(signal, signal, 1e-12 * ones), signal)
