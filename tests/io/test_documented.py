"""Formats with no public file at hand, on files written to their documented layouts."""

import h5py
import numpy as np
import pytest
import scipy.io
from pytest import approx

from nloskit import load
from nloskit.core.units import path_from_ps

LASER, SENSOR = np.array([-1.0, 0.2, 0.7]), np.array([-0.8, -0.1, 0.9])
WALL = (1.0, 0.6)


def zaragozan(points):
    """From our frame to one whose wall is y = 0, with the scene at negative y."""
    return np.asarray(points)[..., [0, 2, 1]] * [1, -1, 1]


def legs(capture):
    lasers, sensors = capture.layout.laser.numpy(), capture.layout.sensor.numpy()
    return np.linalg.norm(lasers - LASER, axis=-1) + np.linalg.norm(sensors - SENSOR, axis=-1)


def write_hdf5(path, entries, **attributes):
    with h5py.File(path, "w") as file:
        file.update(entries)
        file.attrs.update(attributes)
    return path


def test_stanford_lct_options_replace_its_constants_and_are_reported(mat, counts, is_clean):
    path = mat({"rect_data": counts[:, ::-1], "width": 0.35})
    capture = load(path, wall_size=WALL, bin_ps=8, variable="rect_data")
    assert is_clean(capture) and capture.bin_length == approx(path_from_ps(8))
    assert "0.7 m" in capture.notes[0] and "4 ps" in capture.notes[1]


def test_stanford_fk_takes_its_delay_from_the_file_beside_it(mat, counts):
    tof = np.arange(24.0).reshape(6, 4) * 50
    path = mat({"meas": counts.swapaxes(0, 1)}, "meas_10min.mat")
    mat({"tofgrid": tof.T}, "tof.mat")
    for capture in (load(path), load(path.parent)):
        np.testing.assert_array_equal(capture.transients, counts)
        np.testing.assert_allclose(capture.delay, tof * path_from_ps(1))
        assert (*capture.wall_size, capture.bin_length) == approx((2, 2, path_from_ps(32)))
        assert len(capture.notes) == 2


def test_stanford_fk_variants_that_cannot_be_read_say_why(mat, counts, refusal):
    frames = mat({"meas": np.stack([counts] * 3), "tofgrid": counts[..., 0]}, "video.mat")
    assert "frame axis" in refusal(frames)
    path = mat({"meas": counts}, "meas.mat")
    mat({"tofgrid": np.ones((5, 5))}, "tof.mat")
    assert "does not fit" in refusal(path)
    mat({"pos": np.ones((24, 3))}, "calibration.mat")
    assert "curved wall" in refusal(path)


def test_raw_fk_counts_are_not_taken_for_aligned_ones(tmp_path, refusal):
    path = tmp_path / "meas.mat"
    scipy.io.savemat(path, {"meas": np.ones((128, 128, 2048), np.uint8, order="F")})
    assert "tof.mat" in refusal(path, wall_size=2, bin_ps=32)
    assert load(path, start=0, stride=16).scan_shape == (8, 8)


@pytest.mark.parametrize("name", ["final_meas", "measlr"])
def test_aligned_copies_of_the_fk_captures(mat, counts, name):
    capture = load(mat({name: counts.swapaxes(0, 1)}))
    np.testing.assert_array_equal(capture.transients, counts)
    assert capture.wall_size == approx((2, 2)) and len(capture.notes) == 2


def test_only_nlosts_exact_form_of_data_gets_its_constants(tmp_path, counts, refusal):
    cube = np.zeros((128, 128, 512), np.uint8, order="F")
    cube[3, 9, 100] = 1
    scipy.io.savemat(tmp_path / "a.mat", {"data": cube})
    capture = load(tmp_path / "a.mat")
    assert capture.transients[3, 9, 100] == 1 and capture.wall_size == approx((2, 2))
    scipy.io.savemat(tmp_path / "a.mat", {"data": counts})
    assert "--wall-size" in refusal(tmp_path / "a.mat")


@pytest.mark.parametrize("order", ["column-major", "row-major", "unmarked row-major"])
@pytest.mark.parametrize("is_confocal", [True, False])
def test_zaragoza(tmp_path, counts, spots, is_clean, order, is_confocal):
    bounces = np.stack([0 * counts, counts - 1, 0 * counts + 1]).transpose(3, 0, 1, 2)[None]
    lasers = spots if is_confocal else np.array([[[0.1, 0.2, 0], [0.3, 0.2, 0]]])
    entries = {
        "data": bounces if is_confocal else bounces[..., None, None] * [[1, 2]],
        "cameraGridPositions": np.moveaxis(zaragozan(spots), -1, 0),
        "laserGridPositions": np.moveaxis(zaragozan(lasers), -1, 0),
        "cameraPosition": zaragozan(SENSOR),
        "laserPosition": zaragozan(LASER),
        "deltaT": 0.01,
        "t0": 1.5,
        "t": 251,
    }
    if order != "column-major":
        entries = {name: np.transpose(value) for name, value in entries.items()}
    marks = {"data order": order} if order == "row-major" else {}
    capture = load(write_hdf5(tmp_path / "bunny_l[0.00,-0.50].hdf5", entries, **marks))
    np.testing.assert_allclose(capture.delay.flatten(), legs(capture))
    assert (capture.start, capture.bin_length) == (1.5, 0.01)
    if not is_confocal:
        assert capture.layout.kind == "exhaustive"
        capture = capture.flatten().select(capture.layout.laser[:, 0] < 0.2)
    assert is_clean(capture, "sensor")


@pytest.mark.parametrize(("step", "length"), [(0.004, 0.008), (32e-12, path_from_ps(64))])
def test_netf_doubles_its_confocal_step_in_either_unit(mat, counts, spots, step, length):
    entries = {
        "data": np.moveaxis(counts[::-1, ::-1], -1, 0),
        "cameraGridPositions": zaragozan(spots[::-1, ::-1]).reshape(-1, 3).T,
        "deltaT": step,
    }
    capture = load(mat(entries))
    np.testing.assert_array_equal(capture.transients, counts)
    np.testing.assert_allclose(capture.laser, spots, atol=1e-12)
    assert capture.bin_length == approx(length) and capture.delay is None
    single = load(mat(entries | {"laserGridPositions": [[0.1], [0], [0.2]]}))
    assert single.bin_length == approx(length / 2) and single.laser.tolist() == approx(
        [0.1, 0.2, 0]
    )


def test_wisconsin_2019_finds_the_scene_on_the_devices_side(mat, counts, spots, is_clean):
    def theirs(points):
        return np.asarray(points) * [-1, 1, -1] + [0, 0, 2]

    dataset = {
        "data": counts.reshape(24, 1, -1),
        "t": 251,
        "deltat": 0.02,
        "t0": 1.0,
        "laserPos": theirs(spots).reshape(-1, 3),
        "cameraPos": theirs([0.1, 0, 0]),
        "laserOrigin": theirs(LASER),
        "cameraOrigin": theirs(SENSOR),
    }
    capture = load(mat({"dataset": dataset, "sampling_grid_spacing": 0.01}))
    assert is_clean(capture) and capture.sensor.tolist() == approx([0.1, 0, 0])
    np.testing.assert_allclose(capture.delay, legs(capture))


def test_wisconsin_2020_is_not_taken_for_stanfords_rect_data(mat, counts, spots, is_clean):
    entries = {"rect_data": counts, "ts": 4e-12, "sampling_spacing": 0.2, "SPAD_index": [2, 4]}
    capture = load(mat(entries))
    assert is_clean(capture) and capture.bin_length == approx(path_from_ps(4))
    assert capture.sensor.tolist() == approx(spots[1, 3].tolist())


def test_3d_rsd_swaps_its_two_ends_back(mat, counts, spots, is_clean):
    entries = {
        "total_rect_data": counts,
        "ts": 8e-12,
        "camera_pos": spots,
        "laser_pos": [0, 0.1, 0],
    }
    capture = load(mat(entries))
    assert is_clean(capture) and capture.layout.kind == "single spot"


def test_nlosdata_with_every_pair_of_spots(mat, counts, spots):
    wall = spots + np.array([0, 0, 1])
    struct = {"transient": counts, "l": wall[:, 0], "s": wall[0], "delta": 0.01}
    capture = load(mat({"NLOSDATA": struct}))
    assert capture.layout.kind == "exhaustive" and capture.layout.relief == approx(0)


def test_frequency_domain_files_are_refused_by_name(mat, tmp_path, counts, spots, refusal):
    assert "frequency" in refusal(mat({"u_total": counts, "omega_space": [1, 2]}))
    entries = {"H": counts.T, "H_format": [10], "sensor_grid_xyz": spots, "laser_grid_xyz": spots}
    assert "F_Sx_Sy" in refusal(write_hdf5(tmp_path / "f.hdf5", entries))


def test_ytal_in_a_foreign_frame_with_descending_points_and_unknown_keys(tmp_path, counts, spots):
    grid = zaragozan(spots)[::-1].swapaxes(0, 1)
    entries = {
        "H": counts[::-1].T,
        "H_format": [1],
        "delta_t": 0.01,
        "laser_xyz": h5py.Empty(float),
        "scene_info": "!!python/object/apply:print [1]",
        "jitter": 3.0,
        "sensor_grid_normals": np.broadcast_to([0, -1, 0], grid.shape),
    }
    entries |= {"sensor_grid_xyz": grid, "laser_grid_xyz": grid}
    capture = load(write_hdf5(tmp_path / "a.hdf5", entries))
    np.testing.assert_array_equal(capture.transients, counts)
    np.testing.assert_allclose(capture.sensor, spots, atol=1e-12)
    assert capture.sensor_normal[0, 0].tolist() == approx([0, 0, 1])


@pytest.fixture
def ptu(tmp_path, counts):
    """Two frames and two channels, with no photon in the last 51 bins of the period."""
    ptufile = pytest.importorskip("ptufile")
    counts[..., 200:] = 0
    frame = np.stack([counts * 0 + (counts > 25), counts], axis=2).swapaxes(0, 1)
    stack = np.stack([frame // 2, frame - frame // 2])[..., :200].astype(np.uint16, order="C")
    ptufile.imwrite(tmp_path / "scan.ptu", stack, 251.5 * 32e-12, 32e-12)
    return tmp_path / "scan.ptu"


def test_picoquant_sums_frames_over_a_whole_period(ptu, is_clean, refusal):
    capture = load(ptu, channel=1, wall_size=WALL)
    assert is_clean(capture) and capture.bin_length == approx(path_from_ps(32))
    assert "--channel" in refusal(ptu, wall_size=WALL)
    assert "channel 0 and 1" in refusal(ptu, channel=3, wall_size=WALL)
    ptu.write_bytes(ptu.read_bytes()[:-400])
    assert "truncated" in refusal(ptu, channel=1, wall_size=WALL)


@pytest.mark.parametrize(
    ("tag", "value", "mode"),
    [(b"Measurement_Mode", 2, "T2"), (b"Measurement_SubMode", 0, "T3 point")],
)
def test_other_picoquant_modes_are_refused_by_name(ptu, refusal, tag, value, mode):
    content = bytearray(ptu.read_bytes())
    content[content.index(tag) + 40] = value
    ptu.write_bytes(content)
    assert f"{mode} mode" in refusal(ptu, channel=1, wall_size=WALL)
