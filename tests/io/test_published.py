"""The public captures, against what their releases say."""

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from pytest import approx

from nloskit import load
from nloskit.core.units import path_from_ps


def raw(path, name):
    return scipy.io.loadmat(path, simplify_cells=True)[name]


def test_stanford_lct_is_turned_upright_and_its_half_width_doubled(data):
    path = data("active/lct-otoole2018/data_s_u.mat")
    capture = load(path)
    np.testing.assert_array_equal(capture.transients, raw(path, "rect_data")[:, ::-1])
    assert capture.laser[0, 0].tolist() == approx([-0.35, -0.35, 0])
    assert capture.bin_length == approx(path_from_ps(4))
    assert "4 ps" in capture.notes[0]


def test_the_point_list_of_the_same_scan_differs_only_by_its_downward_y(data):
    cube = load(data("active/lct-otoole2018/data_s_u.mat"))
    listed = load(data("active/surfopt-tsai2019/exp_su/transient.mat"))
    gridded = listed.histograms[listed.layout.grid.cell.argsort()].reshape(64, 64, -1)
    assert torch.equal(gridded.flip(1)[..., 600:], cube.transients[..., 600:])
    assert (listed.bin_length, listed.wall_size) == (cube.bin_length, approx(cube.wall_size))


@pytest.mark.parametrize(
    ("folder", "units", "kind", "width", "relief"),
    [
        ("statue/full", (0.0096, 2 / 63), "confocal", 2, 0),
        ("figure_4/sparse", (0.0048, 0.01), "single spot", 1.26, 0),
        ("non_planar_letters_NT/full", (0.01, 1 / 63), "confocal", 1, 0.15),
        ("pyramid/edge", (0.0096, 2 / 63), "exhaustive", 1.14, 0),
    ],
)
def test_ccsocr(data, folder, units, kind, width, relief):
    folder = data(f"active/ccsocr-liu2023/{folder}")
    for path in (folder, folder / "C_d.mat"):
        layout = load(path, units=units, bin_ps=32).layout
        assert (layout.kind, layout.relief) == (kind, approx(relief))
        assert max(layout.wall_size) == approx(width, rel=0.05)
    depth, across, up = raw(folder / "C_i.mat", "C_i")[7].tolist()
    assert layout.laser[7].tolist() == approx([across * units[1], up * units[1], depth * units[0]])


def test_ccsocr_asks_for_what_it_lacks(data, refusal):
    flat = data("active/ccsocr-liu2023/statue/sparse")
    curved = data("active/ccsocr-liu2023/non_planar_letters_NT/sparse")
    assert "--units" in refusal(flat) and "--bin-ps" in refusal(flat)
    assert "--bin-ps" not in refusal(flat, bin_ps=32)
    assert load(flat, wall_size=2, bin_ps=32).wall_size == approx((2, 2))
    assert "DEPTH,LATERAL" in refusal(curved, wall_size=1, bin_ps=32)
    assert "DEPTH,LATERAL" in refusal(curved, units=0.01, bin_ps=32)
    assert "sparse" in refusal(flat.parent)


def test_the_raw_scan_is_unwound_so_that_each_wall_return_meets_its_delay(data):
    folder = data("active/general-nlos-2024/tuan")
    capture = load(folder)
    lead = capture.delay / capture.bin_length - capture.transients.argmax(-1)
    assert capture.scan_shape == (64, 64) and not capture.is_confocal
    assert lead.abs().max() < 60
    assert lead.diff(dim=0).abs().median() < 2
    unsorted = load(folder / "setup.mat", serpentine=False)
    assert (unsorted.delay / capture.bin_length - unsorted.transients.argmax(-1)).abs().max() > 100


def test_nlosdata_is_turned_half_round_and_not_mirrored(data):
    path = data("active/convnlos-ahn2019/TX_transient.mat")
    capture = load(path)
    np.testing.assert_array_equal(capture.transients, raw(path, "NLOSDATA")["transient"][::-1])
    assert capture.laser[0, 0].tolist() == approx([-0.5, -0.5, 0])
    assert (capture.start, capture.bin_length) == approx((0.0012, 0.0192))


def test_the_long_range_file_brings_its_jitter_and_spot(data):
    capture = load(data("active/ustc-1430m-wu2021/mannequin.mat"))
    assert capture.wall_size == approx((0.85, 0.85))
    assert capture.spot_size == approx(0.05 * 2.355, rel=0.02)
    assert int((capture.response > capture.response.max() / 2).sum()) == approx(703 / 32, abs=1)


def test_the_18_m_file_needs_its_wall_and_bins_and_keeps_negatives(data, refusal):
    path = data("active/tsinghua-18m-xiao/2.mat")
    assert "--wall-size 1.0 --bin-ps 32" in refusal(path)
    np.testing.assert_array_equal(
        load(path, wall_size=0.82, bin_ps=32).transients, raw(path, "sig")
    )


def test_a_real_v73_file_counts_axes_as_matlab_does(data):
    path = data("active/cdt-lindell2020/letter_u_50.mat")
    with h5py.File(path) as file:
        capture = load(path, axes="tyx", wall_size=0.7, bin_ps=16)
        np.testing.assert_array_equal(capture.transients, file["meas"])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("z_confocal_bounces", "confocal"),
        ("z_single", "single spot"),
        ("l_exhaustive", "exhaustive"),
    ],
)
def test_ytal(data, name, kind):
    path = data(f"rendered/{name}.hdf5")
    capture = load(path)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(capture.transients, np.moveaxis(file["H"], 0, -1))
        assert (capture.layout.kind, capture.start) == (kind, file["t_start"][()])
    assert (capture.delay is not None) == name.endswith("bounces")


def test_without_the_device_legs_the_first_light_comes_from_the_z(data):
    capture = load(data("rendered/z_confocal_bounces.hdf5"))
    first = capture.paths[(capture.transients > 0).int().argmax(-1)] - capture.delay
    assert first[capture.transients.any(-1)].min() == approx(2 * 0.8, abs=0.02)


def test_a_real_pickle_is_refused(data, refusal):
    path = data("active/consumer-lidar-somasundaram/ams_U_reconstruction/iter_1.npy")
    assert "pickle" in refusal(path)


def test_a_measured_response_keeps_its_width_on_other_bins(data, cube):
    path = data("active/spad-irf-tal/spad_data_1.hdf5")
    with h5py.File(path) as file:
        curve = file["counts"][:, 0]
    response = load(cube, wall_size=1, bin_ps=4, response=path).response
    width = (response > response.max() / 2).sum() * 4
    assert width == approx((curve > curve.max() / 2).sum() * 0.75, abs=5)
