"""Bad input is refused with its cause, quickly."""

import io
import pickle
import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import torch

import nloskit
from nloskit.workflows.load import load_capture

HUGE = (40_000, 40_000, 100_000)


@pytest.mark.parametrize("suffix", [".h5", ".hdf5", ".mat", ".npz", ".npy", ".tif", ".v73"])
def test_a_file_cut_anywhere(tmp_path, counts, geometry, save_v73, refusal, suffix):
    path, options = tmp_path / f"scan{suffix}", geometry | {"axes": "xyt"}
    if suffix == ".npy":
        np.save(path, counts)
    elif suffix == ".tif":
        tifffile.imwrite(path, counts, metadata=None, photometric="minisblack")
    elif suffix == ".v73":
        save_v73(path, {"a": counts})
    else:
        nloskit.save(nloskit.Capture.confocal(counts, **geometry), path)
        options = {}
    content = path.read_bytes()
    for length in (3, 20, 140, 600, len(content) // 2, len(content) - 100):
        path.write_bytes(content[:length])
        assert "truncated" in refusal(path, **options)
    path.write_bytes(b"")
    assert "empty" in refusal(path, **options)


def test_damage_inside_compressed_data(mat, counts, geometry, refusal):
    path = mat({"a": counts})
    if not h5py.is_hdf5(path):
        scipy.io.savemat(path, {"a": counts}, do_compression=True)
    content = path.read_bytes()
    path.write_bytes(content[:-2000] + bytes(500) + content[-1500:])
    assert "damaged" in refusal(path, **geometry)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("something was unpickled",)


@pytest.mark.parametrize(
    "dump",
    [
        lambda file: pickle.dump(Trap(), file),
        lambda file: pickle.dump(np.ones(3), file, protocol=0),
        lambda file: np.save(file, np.array([Trap()])),
        lambda file: np.savez(file, a=np.array([Trap()])),
        lambda file: torch.save(Trap(), file),
    ],
)
def test_pickles(tmp_path, geometry, refusal, dump):
    with (tmp_path / "scan.npy").open("wb") as file:
        dump(file)
    assert "pickle" in refusal(tmp_path / "scan.npy", **geometry)


def test_what_is_not_a_capture(tmp_path, refusal):
    assert "no such file" in refusal(tmp_path / "absent.mat")
    (tmp_path / "notes.mat").write_text("<html>Not found</html>")
    assert "not a MAT" in refusal(tmp_path / "notes.mat")
    assert "notes.mat" in refusal(tmp_path)


def test_several_candidates(mat, counts, geometry, refusal):
    path = mat({"lit": counts, "dark": counts[..., :100]})
    message = refusal(path, **geometry)
    assert all(word in message for word in ("lit (6 x 4 x 251)", "dark", "--variable"))
    assert "lit" in refusal(path, variable="light", **geometry)


@pytest.mark.parametrize("shape", [(16, 16, 16), (64, 8, 8), (8, 64, 8), (20, 24, 28)])
def test_an_ambiguous_axis_order(cube, geometry, refusal, shape):
    np.save(cube, np.ones(shape))
    message = refusal(cube, **geometry)
    assert "ambiguous" in message and "--axes" in message and "--wall-size" not in message


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.zeros((4, 5, 30)), "all zeros"),
        (np.full((4, 5, 30), np.nan), "NaN"),
        (np.ones((4, 5, 30), complex), "real numbers"),
        (np.ones((2, 4, 5, 30)), "frame"),
        (np.ones(30), "scan axis"),
        (np.ones((0, 5, 30)), "scan axis"),
        (np.ones((20, 30)), "--points"),
    ],
)
def test_arrays_that_are_no_scan(cube, geometry, refusal, values, cause):
    np.save(cube, values)
    assert cause in refusal(cube, **geometry)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bin_ps": 32e-12}, "wrong unit"),
        ({"bin_ps": 0.032}, "wrong unit"),
        ({"bin_ps": None, "bin_length": 9.6}, "wrong unit"),
        ({"bin_ps": None, "bin_length": 32e-12}, "wrong unit"),
        ({"wall_size": 82}, "wrong unit"),
        ({"wall_size": 20}, "wrong unit"),
        ({"wall_size": 0.002}, "wrong unit"),
        ({"wall_size": -1}, "above 0"),
        ({"bin_length": 0.01}, "once"),
        ({"axes": "xyz"}, "x, y and t"),
        ({"axes": "nt"}, "2 axes"),
        ({"wallsize": 1}, "no option wallsize"),
        ({"channel": 0}, "--channel cannot apply"),
        ({"units": 0.01}, "--units cannot apply"),
        ({"scan_shape": (6, 4)}, "--scan-shape cannot apply"),
        ({"delay_unit": "ps"}, "--delay-unit cannot apply"),
        ({"delay_map": np.ones((6, 4))}, "--delay-unit"),
        ({"delay_map": np.ones((4, 6)), "delay_unit": "m"}, "6 x 4 scan"),
        ({"delay_map": np.full((6, 4), 900), "delay_unit": "m"}, "before light leaves"),
        ({"laser_position": (0, 0, 1)}, "--sensor-position"),
        ({"response": np.ones(9)}, "--response-bin-ps"),
        ({"response": np.ones(9), "response_bin_ps": 4e-12}, "unit"),
        ({"keep_bins": (0, 300)}, "0,251"),
        ({"settings": "absent.toml"}, "absent.toml"),
    ],
)
def test_options_that_cannot_be_right(cube, geometry, refusal, options, cause):
    assert cause in refusal(cube, **geometry | options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:-1], "24 points"),
        (lambda rows: [*rows[:5], "0.1,,0", *rows[6:]], "Line 6"),
        (lambda rows: ["0.1,n/a,0", *rows], "Line 1"),
        (lambda rows: [row.replace(",", "m,", 1) for row in rows], "no table"),
        (lambda rows: [*rows[:-1], "0.1,nan,0"], "NaN"),
        (lambda rows: [f"{i},{row}" for i, row in enumerate(rows)], "counts rows"),
        (lambda rows: ["x,z,y", *rows], "out of the wall"),
        (lambda rows: [row.replace(",", "e3,") for row in rows], "--units 0.001"),
        (lambda rows: ["1,200;0.5;0"] * 24, "1,200"),
    ],
)
def test_bad_point_tables(cube, spots, refusal, change, cause):
    rows = ["{:.2f},{:.2f},{:.2f}".format(*point) for point in spots.reshape(-1, 3)]
    cube.with_name("points.csv").write_text("\n".join(change(rows)))
    assert cause in refusal(cube, points=cube.with_name("points.csv"), bin_ps=32)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wall_size = 1,5", "1.5 or [1, 5]"),
        ('wall_size = "1,5"', "ambiguous"),
        ("speed = 1,480", "1480"),
        ("wall_sise = 1", "wall_sise"),
        ("bin_ps = 32 ps", "line 1"),
        ("points = 3", "TOML"),
    ],
)
def test_bad_settings_files(cube, refusal, text, cause):
    cube.with_suffix(".toml").write_text(text)
    message = refusal(cube)
    assert "scan.toml" in message and cause in message


def test_geometry_options_on_a_file_that_has_its_own(tmp_path, counts, geometry, refusal):
    nloskit.save(nloskit.Capture.confocal(counts, **geometry), tmp_path / "a.h5")
    assert "--wall-size cannot apply" in refusal(tmp_path / "a.h5", wall_size=2)


def test_a_result_is_no_capture(saved, refusal):
    with pytest.raises(nloskit.InputError, match="not a capture"):
        load_capture(saved / "result-v1.h5")
    assert "--bin-ps cannot apply" in refusal(saved / "result-v1.h5", bin_ps=4)


def npy_header():
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": HUGE}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def declare_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", npy_header())


def declare_hdf5(path, **extra):
    with h5py.File(path, "w", **extra) as file:
        file.create_dataset("a", HUGE[:: -1 if extra else 1], "f4", chunks=(8, 8, 8))
    if extra:
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3")


def declare_v5(path):
    content = io.BytesIO()
    scipy.io.savemat(content, {"a": np.ones((2, 3, 7))})
    path.write_bytes(
        content.getvalue().replace(struct.pack("<3i", 2, 3, 7), struct.pack("<3i", *HUGE))
    )


def declare_tiff(path):
    tifffile.imwrite(path, np.ones((5, 6), np.float32), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(4_000_000)


@pytest.mark.parametrize(
    "declare",
    [
        lambda path: path.write_bytes(npy_header()),
        declare_npz,
        declare_hdf5,
        lambda path: declare_hdf5(path, userblock_size=512),
        declare_v5,
        declare_tiff,
    ],
)
def test_a_tiny_file_that_declares_a_huge_array(tmp_path, geometry, refusal, declare):
    declare(tmp_path / "huge")
    assert (tmp_path / "huge").stat().st_size < 10_000
    message = refusal(tmp_path / "huge", **geometry)
    assert "000 GB of memory" in message and "--stride" in message


def test_huge_geometry_in_our_own_file(tmp_path, counts, geometry, refusal):
    nloskit.save(nloskit.Capture.confocal(counts, **geometry), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["laser"]
        file.create_dataset("laser", HUGE, "f8", chunks=True)
    assert "GB of memory" in refusal(tmp_path / "a.h5")


def test_the_option_that_the_refusal_names_makes_it_fit(tmp_path, geometry, refusal, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = np.ones((32, 32, 1024), np.uint8)
    monkeypatch.setenv("NLOSKIT_MEMORY_GB", "0.002")
    assert "0.00419 GB" in refusal(tmp_path / "a.h5", **geometry)
    assert "GB" in refusal(tmp_path / "a.h5", keep_bins=(0, 1000), **geometry)
    assert nloskit.load(tmp_path / "a.h5", stride=2, **geometry).scan_shape == (16, 16)
