"""With no options beyond what a file lacks, public captures give what their catalogues list."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scenes import relative_error

import nloskit
from nloskit import registry

LCT = "active/lct-otoole2018/data_{}.mat"
SOCR = "active/ccsocr-liu2023/"
WIDE = {"bin_ps": 32, "units": (0.0096, 2 / 63)}


@pytest.fixture
def tool(data):
    """Run one of the independent tools that stand beside the data."""

    def run(name, *arguments):
        command = [sys.executable, data(f"../tools/{name}.py"), *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return run


@pytest.fixture
def scores(data, tool, nlos, tmp_path):
    def run(name, *options, capture=None):
        capture = capture or data(f"rendered/{name}.hdf5")
        assert nlos("reconstruct", capture, "-o", tmp_path / "out.h5", *options).code == 0
        return json.loads(tool("score", tmp_path / "out.h5", data(f"rendered/{name}.obj")))

    return run


def share_at(result, depth, within=0.03):
    return float(((result.depth - depth).abs() < within).sum() / result.mask.sum())


@pytest.mark.parametrize(
    ("name", "depth"),
    [("s_u", 0.630), ("diffuse_s", 0.505), ("outdoor_s", 1.175), ("resolution_chart_40cm", 0.404)],
)
def test_stanford_peaks(data, name, depth):
    result = nloskit.reconstruct(nloskit.load(data(LCT.format(name))))
    assert result.peak[2] == pytest.approx(depth, abs=0.015)


def test_the_s_reads_the_right_way_round_in_front_of_the_u(data):
    result = nloskit.reconstruct(nloskit.load(data(LCT.format("s_u"))))
    assert share_at(result, 1.04) > 0.15
    letter = (result.depth < 0.8).numpy()
    x, y = (
        axis.numpy()[index]
        for axis, index in zip((result.x, result.y), letter.nonzero(), strict=True)
    )
    height = (y - y.min()) / np.ptp(y)
    # The upper upright of an S is on the viewer's left, which is +x; the lower is on the right.
    assert x[abs(height - 0.72) < 0.05].mean() > x[abs(height - 0.28) < 0.05].mean() + 0.1


def test_two_layouts_of_one_capture_give_one_picture(data):
    first = nloskit.reconstruct(nloskit.load(data(LCT.format("s_u"))))
    second = nloskit.reconstruct(nloskit.load(data("active/surfopt-tsai2019/exp_su/transient.mat")))
    assert relative_error(second.image.flip(1), first.image) < 0.01


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("z_confocal", 0.85),
        ("z_confocal_bounces", 0.85),
        ("bunny_confocal", 0.68),
        ("z_single", 0.75),
        ("l_exhaustive", 0.75),
    ],
)
def test_rendered_scenes(scores, name, least):
    found = scores(name)
    assert found["f_score"] >= least
    assert found["depth_mm"] < 10


@pytest.mark.parametrize("name", ["z_confocal", "z_confocal_bounces"])
@pytest.mark.parametrize("method", [n for n, m in registry.METHODS.items() if m.direct])
def test_every_direct_method_puts_the_z_at_its_depth(scores, method, name):
    assert scores(name, "-m", method)["depth_mm"] < 5


@pytest.mark.parametrize("method", ["lct", "dlct", "fk"])
def test_normal_moveout(scores, method):
    found = scores("z_single", "-m", method)
    assert found["depth_mm"] < 10
    assert found["f_score"] > 0.6


@pytest.mark.parametrize(
    ("name", "options", "depths"),
    [
        (SOCR + "statue/full", WIDE, [1.08]),
        (SOCR + "figure_4/full", {"bin_ps": 16, "units": (0.0048, 0.01)}, [0.97]),
        (
            SOCR + "non_planar_letters_NT/full",
            {"bin_ps": 32, "units": (0.01, 1 / 63)},
            [1.49, 1.25],
        ),
        ("active/general-nlos-2024/tuan", {}, [1.33, 0.75, 1.55]),
        ("active/convnlos-ahn2019/TX_transient.mat", {}, [1.013, 1.128]),
        ("active/tsinghua-18m-xiao/2.mat", {"bin_ps": 32, "wall_size": 0.82}, [0.684]),
        ("active/tsinghua-18m-xiao/4.mat", {"bin_ps": 32, "wall_size": 0.82}, [0.727]),
    ],
)
def test_other_labs(data, name, options, depths):
    result = nloskit.reconstruct(nloskit.load(data(name), **options))
    assert min(abs(result.peak[2] - depth) for depth in depths) < 0.03
    assert all(share_at(result, depth) > 0.05 for depth in depths)


def test_the_pyramid(data):
    result = nloskit.reconstruct(nloskit.load(data(SOCR + "pyramid/edge"), **WIDE))
    depths = result.depth[result.mask]
    assert depths.min() == pytest.approx(0.49, abs=0.03)
    assert depths.quantile(0.97) == pytest.approx(0.68, abs=0.03)


@pytest.mark.parametrize(
    ("name", "stride", "f_score", "psnr"),
    [
        ("z_confocal", 8, 0.95, 18),
        ("z_confocal", 4, 0.96, 19),
        ("bunny_confocal", 8, 0.76, 14.2),
        ("bunny_confocal", 4, 0.80, 15),
    ],
)
def test_sparse_scans(data, tool, scores, tmp_path, name, stride, f_score, psnr):
    tool("degrade", data(f"rendered/{name}.hdf5"), tmp_path / "sparse.hdf5", "--stride", stride)
    found = scores(name, capture=tmp_path / "sparse.hdf5")
    assert found["f_score"] >= f_score
    assert found["psnr"] >= psnr


def test_autofocus_on_an_independent_rendering(data):
    capture = nloskit.load(data("rendered/z_confocal.hdf5"))
    chosen = nloskit.preparation_for(capture.replace(start=0.13), autofocus=True)
    assert float(chosen.delay) == pytest.approx(0.13, abs=capture.bin_length)
