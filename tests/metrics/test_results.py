import math
import runpy

import numpy as np
import pytest

import nloskit
from nloskit import InputError, Reconstruction, metrics
from nloskit.simulate import front_view, read_mesh

WALL = (-1, 1, -1, 1)


def plate(pitch=0.004, reach=0.4, *, shift=0.0, z=1.0, speck=False):
    """Return a square of 0.4 m on a grid from -reach to reach."""
    axis = np.arange(-reach + pitch / 2, reach, pitch)
    mask = (np.abs(axis - shift) < 0.2)[:, None] & (np.abs(axis) < 0.2)
    if speck:
        mask |= np.outer(*2 * [np.abs(axis - 0.8) < 0.1])
    return Reconstruction(x=axis, y=axis, z=[z], image=1.0 * mask, depth=np.where(mask, z, np.nan))


def test_a_black_image_scores_the_share_that_is_empty():
    truth = plate()
    scores = metrics.score(metrics.black(truth), truth, frame=WALL)
    assert scores["psnr_frame"] == pytest.approx(-10 * math.log10(0.4**2 / 2**2), abs=0.05)
    assert scores["psnr_crop"] == pytest.approx(-10 * math.log10(0.4**2 / 0.7**2), abs=0.1)
    assert scores["f_score"] == scores["iou"] == 0
    assert math.isnan(scores["depth_mm"])


def test_known_offsets():
    deeper = metrics.score(plate(z=1.03), plate())
    assert (deeper["iou"], deeper["f_score"]) == (1, 0)
    assert [deeper["depth_mm"], deeper["chamfer_mm"]] == pytest.approx([30, 30])
    aside = metrics.score(plate(shift=0.1), plate())
    assert [aside["iou"], aside["f_score"]] == pytest.approx([0.3 / 0.5, 0.75])
    assert aside["chamfer_mm"] == pytest.approx(0.25 * 52, rel=0.03)


@pytest.mark.parametrize(("pitch", "reach"), [(0.1, 0.3), (0.02, 0.4), (0.002, 0.32), (0.05, 3)])
def test_pitch_extent_and_brightness_change_nothing(pitch, reach):
    expected = metrics.score(plate(0.004, 1, shift=0.1), plate(), frame=WALL)
    result = plate(pitch, reach, shift=0.1)
    scores = metrics.score(result.replace(image=1e9 * result.image), plate(), frame=WALL)
    assert scores == pytest.approx(expected, rel=1e-3, nan_ok=True)


def test_cropping_into_the_object_loses():
    scores = metrics.score(plate(reach=0.1), plate())
    assert [scores["iou"], scores["f_score"]] == pytest.approx([0.25, 0.4])


@pytest.mark.parametrize("pitch", [0.1, 0.01])
def test_surface_beyond_the_truth_counts_as_false_by_its_area(pitch):
    scores = metrics.score(plate(pitch, 1, speck=True), plate(), frame=WALL)
    assert scores["iou"] == pytest.approx(0.16 / (0.16 + 0.04))
    assert scores["chamfer_mm"] == pytest.approx(1e3 * 0.2 * math.hypot(0.6, 0.6) / 2, rel=0.03)
    assert scores["psnr_frame"] < 25 < scores["psnr_crop"]


def test_descending_axes_are_refused():
    with pytest.raises(InputError, match="ascend"):
        metrics.score(plate().replace(x=plate().x.flip(0)), plate())


@pytest.mark.parametrize("name", ["z_confocal", "bunny_confocal"])
def test_agrees_with_the_independent_scorer(data, name):
    mesh, scorer = data(f"rendered/{name}.obj"), runpy.run_path(data("../tools/score.py"))
    result = nloskit.reconstruct(nloskit.load(data(f"rendered/{name}.hdf5")), "dlct")
    theirs = scorer["score"]({n: v.double().numpy() for n, v in result.arrays().items()}, mesh)
    truth = front_view(read_mesh(mesh))
    ours = metrics.score(result, truth)
    for score, slack in {"f_score": 0.01, "iou": 0.01, "depth_mm": 0.5, "normal_deg": 0.5}.items():
        assert ours[score] == pytest.approx(theirs[score], abs=slack)
    assert ours["psnr_crop"] == pytest.approx(theirs["psnr"], abs=0.15)
    black = metrics.score(metrics.black(truth), truth)
    assert black["psnr_crop"] == pytest.approx(theirs["black_psnr"], abs=0.15)
