"""Ordinary but untidy input reads like the clean input."""

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import nloskit
from nloskit import load
from nloskit.core.units import path_from_ps


@pytest.fixture(scope="module")
def writers(save_v73):
    def hdf5(path, values):
        with h5py.File(path, "w") as file:
            file.create_dataset("run/counts", data=values, chunks=True)

    def with_open(function):
        def write(path, values):
            with path.open("wb") as file:
                function(file, values)

        return write

    return {
        "npy": with_open(np.save),
        "npz": with_open(np.savez_compressed),
        "v5": with_open(lambda file, values: scipy.io.savemat(file, {"a": values})),
        "v7.3": lambda path, values: save_v73(path, {"a": values}),
        "hdf5": hdf5,
        "tiff": lambda path, values: tifffile.imwrite(path, values, photometric="minisblack"),
    }


@pytest.mark.parametrize("container", ["npy", "npz", "v5", "v7.3", "hdf5", "tiff"])
@given(
    dtype=st.sampled_from(["u1", "<u2", ">u2", "<i4", ">i8", "<f4", ">f4", "<f8", ">f8"]),
    order=st.permutations([0, 1, 2]),
    flips=st.sets(st.sampled_from([0, 1])),
    layout=st.sampled_from("CF"),
    shape=st.sampled_from([(32, 24, 251), (3, 5, 70), (2, 7, 2)]),
    stride=st.sampled_from([None, None, 2]),
)
def test_any_array_in_any_container(
    tmp_path_factory, writers, container, dtype, order, flips, layout, shape, stride
):
    clean = np.random.default_rng(1).integers(1, 255, shape) - 100 * ("u" not in dtype)
    stored = np.flip(clean, tuple(flips)).transpose(order).astype(dtype, order=layout)
    axes = "".join("-" * (axis in flips) + "xyt"[axis] for axis in order)
    path = tmp_path_factory.mktemp("any") / "Café [1] (copy).DAT"
    writers[container](path, stored)
    capture = load(path, axes=axes, wall_size=(1, 2), bin_length=0.01, stride=stride)
    expected = nloskit.Capture.confocal(clean, wall_size=(1, 2), bin_length=0.01)
    if stride:
        expected = expected.select(
            tuple(slice((n - 1) % 2 * (axis in flips), None, 2) for axis, n in enumerate(shape[:2]))
        )
        if min(expected.scan_shape) == 1:  # A single line keeps the file's order.
            assert capture.transients.sum() == expected.transients.sum()
            return
    np.testing.assert_array_equal(capture.transients, expected.transients)
    np.testing.assert_allclose(capture.laser, expected.laser, atol=1e-12)


def test_time_last_needs_no_axes_and_neighbours_are_not_candidates(
    mat, counts, spots, geometry, is_clean
):
    path = mat({"h": counts, "points": spots, "image": counts.sum(-1), "t": np.arange(251), "n": 3})
    assert is_clean(load(path, **geometry))
    assert is_clean(load(path, points=path, bin_ps=32))


def test_a_struct_field_is_chosen_by_its_matlab_name(mat, counts, geometry, is_clean):
    path = mat({"run": {"lit": counts[None], "dark": counts * 0 + 1}})
    assert is_clean(load(path, variable="run.lit", **geometry))


def test_a_file_that_is_only_named_like_part_of_a_set_is_itself(mat, counts, geometry, is_clean):
    mat({"counts": counts + 1}, "data1.mat")
    assert is_clean(load(mat({"counts": counts}, "setup.mat"), **geometry))


def test_tiff_pages_appended_one_at_a_time(tmp_path, counts, geometry, is_clean):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in counts.T:
            file.write(page[::-1], photometric="minisblack")
    assert is_clean(load(tmp_path / "a.tif", axes="t-yx", **geometry))


def test_large_counts_and_nan_come_through_unchanged(cube, counts, geometry):
    np.save(cube, counts.astype(np.int64) + 2**40)
    assert load(cube, **geometry).transients[0, 0, 0] == 2**40 + int(counts[0, 0, 0])
    counts[1, 2] = np.nan
    np.save(cube, counts)
    np.testing.assert_array_equal(load(cube, **geometry).transients, counts)


@pytest.mark.parametrize("time_first", [False, True])
def test_a_serpentine_scan_stored_as_rows(cube, counts, geometry, is_clean, time_first):
    wound = counts.copy()
    wound[1::2] = counts[1::2, ::-1]
    rows = wound.reshape(24, -1)
    np.save(cube, rows.T if time_first else rows)
    assert is_clean(load(cube, scan_shape=(6, 4), serpentine=True, **geometry))


def table(points, separator=",", decimal=".", line="{}\n"):
    rows = (separator.join(f"{value:.6f}".replace(".", decimal) for value in row) for row in points)
    return "".join(map(line.format, rows))


TABLES = {
    "bare": table,
    "two columns": lambda p: table(p[:, :2], ", "),
    "german excel": lambda p: "\ufeffScan 3;;\r\n;;\r\nx;y;z\r\n" + table(p, ";", ",", "{}\r\n"),
    "quoted commas": lambda p: table(p, '","', ",", '"{}"\n'),
    "savetxt": lambda p: "# x y z\n" + table(p, "  ", line="  {}\n"),
    "tabs": lambda p: "Wall points, 2 May\n\n" + table(p, "\t", ",", "{}\t\n") + "\n\n",
    "reordered": lambda p: "Z,Y,X\n" + table(p[:, ::-1]),
    "millimetres": lambda p: "x (mm),y (mm),z (mm)\n" + table(p * 1000),
    "pandas": lambda p: ",x,y,z\n" + table(np.c_[np.arange(len(p)), p]),
    "labels": lambda p: "name,x,y,z,remark\n" + table(p, line="P1,{},seen twice\n"),
    "transposed": lambda p: table(p.T),
}


@pytest.mark.parametrize("style", TABLES)
def test_shuffled_points_from_csv(cube, counts, spots, is_clean, style):
    order = np.random.default_rng(2).permutation(24)
    np.save(cube, counts.reshape(24, -1)[order])
    points = cube.with_name("points.csv")
    points.write_bytes(TABLES[style](spots.reshape(24, 3)[order]).encode())
    capture = load(cube, points=points, bin_ps=32)
    assert is_clean(capture) and capture.layout.grid.shape == (6, 4)


def test_a_title_in_a_windows_encoding(cube, spots, is_clean):
    points = cube.with_name("points.csv")
    points.write_text("Wand Süd\n" + table(spots.reshape(24, 3), ";", ","), encoding="cp1252")
    assert is_clean(load(cube, points=points, bin_ps=32))


def test_pairs_and_fixed_spots(cube, spots, geometry, is_clean):
    points = cube.with_name("points.csv")
    flat = spots.reshape(24, 3)[:, :2]
    points.write_text("sensor_x,sensor_y,laser_x,laser_y\n" + table(np.c_[flat + 0.1, flat]))
    pairs = load(cube, points=points, bin_ps=32)
    assert is_clean(pairs) and pairs.layout.max_spot_offset == approx(0.02**0.5)
    single = load(cube, laser_spot=(0.1, 0.2), **geometry)
    assert is_clean(single, "sensor") and single.laser.tolist() == [0.1, 0.2, 0]
    assert is_clean(load(cube, points=spots * 100, units=0.01, bin_ps=32))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("scan.toml", "wall_size = [1.0, 0.6]\nbin_ps = 32.5\n"),
        ("scan.npy.toml", "\ufeff# Lab 2\r\nwall-size = [1, 0.6]\r\nBin_ps = 32,5 # ps\r\n"),
        ("nlos.toml", 'points = "wall.npy"\nbin_ps = "32,5"'),
    ],
)
def test_settings_beside_the_data(cube, spots, is_clean, name, text):
    np.save(cube.with_name("wall.npy"), spots)
    cube.with_name(name).write_bytes(text.encode())
    capture = load(cube)
    assert is_clean(capture) and capture.bin_length == approx(path_from_ps(32.5))
    assert name in capture.notes[0]
    overridden = load(cube, bin_length=0.02, wall_size=3, axes=None)
    assert (overridden.bin_length, overridden.wall_size) == (0.02, (3, 3))


@pytest.mark.parametrize("suffix", [".h5", ".hdf5"])
def test_a_converted_file_does_not_take_its_sources_settings_again(cube, is_clean, suffix):
    cube.with_suffix(".toml").write_text("wall_size = [1, 0.6]\nbin_ps = 32\nkeep_bins = [0, 251]")
    nloskit.save(load(cube), cube.with_suffix(suffix))
    capture = load(cube.with_suffix(suffix))
    assert is_clean(capture) and "Did not use scan.toml" in capture.notes[-1]


def test_a_delay_map_follows_the_files_axes(cube, counts, geometry):
    bins = np.arange(24.0).reshape(6, 4)
    bins[2, 1] = np.nan
    np.save(cube, counts[:, ::-1].T)
    np.savetxt(cube.with_name("delay.csv"), bins[:, ::-1].T, delimiter=";")
    options = {"axes": "t-yx", "delay_map": cube.with_name("delay.csv"), "delay_unit": "bins"}
    capture = load(cube, **options, **geometry)
    np.testing.assert_array_equal(capture.valid, np.isfinite(bins))
    np.testing.assert_allclose(
        (capture.delay / capture.bin_length)[capture.valid], bins[capture.valid]
    )


def test_device_positions_become_the_delay(cube, spots, geometry):
    capture = load(cube, laser_position="0,0,1", sensor_position=(0, 0, 1), **geometry)
    np.testing.assert_allclose(capture.delay, 2 * np.sqrt(1 + (spots**2).sum(-1)))


def test_keeping_some_bins_keeps_their_times(cube, counts, geometry):
    capture = load(cube, keep_bins=(50, 90), start=0.3, **geometry)
    np.testing.assert_array_equal(capture.transients, counts[..., 50:90])
    assert capture.start == approx(0.3 + 50 * capture.bin_length)


def test_sound(cube, refusal):
    period = 1e12 / 48_000
    assert load(cube, wall_size=1, bin_ps=period, speed=343).bin_length == approx(343 / 48_000)
    assert "--speed" in refusal(cube, wall_size=1, bin_ps=period)
    assert "wrong unit" in refusal(cube, wall_size=1, bin_ps=32, speed=343)


def test_a_response_from_csv_or_an_array_lands_on_the_captures_bins(cube, geometry):
    times = np.arange(-400, 401, 4.0)
    curve = np.exp(-0.5 * (times / 96) ** 2)
    path = cube.with_name("irf.csv")
    path.write_text("time (ns);counts\n" + table(np.c_[times / 1000, curve], ";", ","))
    for options in ({"response": path}, {"response": curve, "response_bin_ps": 4}):
        response = load(cube, **options, **geometry).response.numpy()
        offsets = np.arange(len(response)) - response.argmax()
        assert np.sqrt((response * offsets**2).sum()) == approx(3, rel=0.02)
