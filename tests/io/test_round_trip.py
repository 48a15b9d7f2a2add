"""What we write, we read back whole, now and in every later release."""

import dataclasses
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st

from nloskit import Capture, InputError, Reconstruction, load, save
from nloskit.core.capture import PER_HISTOGRAM
from nloskit.io.atomic import replacing


def ramp(*shape, dtype=np.float64):
    """Values that differ everywhere, and that every platform computes alike."""
    return (np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape) / 7).astype(dtype)


def full_result(shape=(3, 4, 5), dtype=np.float32):
    x, y, z = shape
    depth = ramp(x, y, dtype=dtype)
    depth[0, -1] = np.nan
    return Reconstruction(
        x=ramp(x) - 1,
        y=ramp(y) - 2,
        z=ramp(z),
        image=-ramp(x, y, dtype=dtype),
        depth=depth,
        volume=ramp(x, y, z, dtype=dtype),
        normals=ramp(x, y, 3, dtype=dtype),
        albedo=2 * ramp(x, y, dtype=dtype),
        points=ramp(2, 3, dtype=dtype),
        point_normals=-ramp(2, 3, dtype=dtype),
        method="dlct",
        options={"snr": 0.5, "voxels": [3, 4, 5]},
        steps=("Gated 5 bins.", "Café"),
        package_version="0.1.0",
    )


def full_capture(scan=(3, 4), dtype=np.float32):
    transients = ramp(*scan, 5, dtype=dtype)
    transients.flat[2] = np.nan
    return Capture(
        transients=transients,
        laser=ramp(3),
        sensor=-ramp(*scan, 3),
        bin_length=0.0123,
        start=-0.25,
        delay=ramp(*scan),
        valid=ramp(*scan) != 2 / 7,
        laser_normal=ramp(3) + 1,
        sensor_normal=ramp(scan[-1], 3),
        laser_position=ramp(3) + 2,
        sensor_position=ramp(3) + 3,
        response=ramp(4),
        spot_size=0.02,
        speed=343.0,
        truth=full_result().replace(points=None, point_normals=None),
        notes=("One.", "Zwölf"),
    )


def assert_same(found, expected):
    assert type(found) is type(expected)
    for field in dataclasses.fields(expected):
        a, b = getattr(found, field.name), getattr(expected, field.name)
        if field.name in PER_HISTOGRAM:
            a, b = found.per_histogram(field.name), expected.per_histogram(field.name)
        if isinstance(b, Reconstruction):
            assert_same(a, b)
        elif isinstance(b, torch.Tensor):
            torch.testing.assert_close(a, b, rtol=0, atol=0, equal_nan=True)
        else:
            assert a == b, field.name


def without_some(item, required, data):
    """Return `item` with a random choice of its optional fields at their defaults."""
    names = [field.name for field in dataclasses.fields(item)]
    kept = required | data.draw(st.sets(st.sampled_from(names)))
    return type(item)(**{name: getattr(item, name) for name in kept})


SUFFIXES = pytest.mark.parametrize("suffix", [".h5", ".MAT", ".npz"])
DTYPES = st.sampled_from([np.float32, np.float64])
TEXTS = st.lists(st.text(), max_size=3).map(tuple)


@SUFFIXES
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), DTYPES, TEXTS, st.data())
def test_captures(tmp_path_factory, suffix, scan, dtype, notes, data):
    capture = full_capture(scan, dtype).replace(notes=notes)
    capture = without_some(capture, {"transients", "laser", "sensor", "bin_length"}, data)
    path = tmp_path_factory.mktemp("round") / f"a [é]{suffix}"
    save(capture, path)
    assert_same(load(path), capture)
    assert [*path.parent.iterdir()] == [path]


@SUFFIXES
@given(st.tuples(*[st.integers(1, 5)] * 3), DTYPES, TEXTS, st.data())
def test_results(tmp_path_factory, suffix, shape, dtype, steps, data):
    result = full_result(shape, dtype).replace(steps=steps)
    result = without_some(result, {"x", "y", "z", "image", "depth", "points"}, data)
    path = tmp_path_factory.mktemp("round") / f"a{suffix}"
    save(result, path)
    assert_same(load(path), result)


@pytest.mark.parametrize("suffix", ["h5", "mat", "npz"])
def test_version_1_files_open_whole(saved, suffix):
    """Never write these files again: they stand for what users have saved."""
    assert_same(load(saved / f"capture-v1.{suffix}"), full_capture())
    result = full_result().replace(points=None, point_normals=None)  # The files predate them.
    assert_same(load(saved / f"result-v1.{suffix}"), result)


@pytest.mark.parametrize("item", [full_capture(), full_result()])
def test_the_examples_use_every_field(item):
    assert all(getattr(item, field.name) is not None for field in dataclasses.fields(item))


def test_other_programs_need_none_of_our_code(tmp_path):
    result = full_result()
    save(result, tmp_path / "a.hdf5")
    save(result, tmp_path / "a.mat")
    with h5py.File(tmp_path / "a.hdf5") as file:
        assert (file.attrs["format"], file.attrs["version"]) == ("nloskit-reconstruction", 1)
        assert [axis[0].name for axis in file["volume"].dims] == ["/x", "/y", "/z"]
        np.testing.assert_array_equal(file["volume"], result.volume)
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "a.mat")["volume"], result.volume)


@pytest.fixture
def minimal(tmp_path, counts, spots):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(transients=counts, laser=spots, sensor=spots)
        file.attrs.update(format=np.bytes_("nloskit-capture"), version=1, bin_length=0.01, start=0)
    return tmp_path / "a.h5"


def test_the_least_that_another_program_must_write(minimal, is_clean):
    assert is_clean(load(minimal))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file.attrs.update(version=2), "version 2"),
        (lambda file: file.update(frame_time=[0.0]), "frame axis"),
        (lambda file: file.pop("sensor"), "lacks sensor"),
        (lambda file: file.update(delay=np.ones(5)), "delay must broadcast"),
    ],
)
def test_files_of_ours_that_cannot_be_read(minimal, refusal, change, cause):
    with h5py.File(minimal, "r+") as file:
        change(file)
    assert cause in refusal(minimal)


@pytest.mark.parametrize(
    ("name", "owner", "function"),
    [
        ("a.h5", h5py.Group, "create_dataset"),
        ("a.mat", scipy.io, "savemat"),
        ("a.npz", np, "savez"),
    ],
)
def test_an_interrupted_write_leaves_the_old_file_whole(
    tmp_path, monkeypatch, name, owner, function
):
    save(full_capture(), tmp_path / name)
    before, real = (tmp_path / name).read_bytes(), getattr(owner, function)

    def interrupted(*arguments, **keywords):
        real(*arguments, **keywords)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, function, interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(full_result(), tmp_path / name)
    assert (tmp_path / name).read_bytes() == before and len([*tmp_path.iterdir()]) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs file modes and links")
def test_replacing_keeps_modes_and_links(tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    for name in ("new", "link"):
        with replacing(tmp_path / name) as temporary:
            temporary.write_text(name)
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert (tmp_path / "private").read_text() == "link"
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"), [("a.png", r"\.h5"), ("a", "suffix"), ("absent/a.h5", "does not exist")]
)
def test_outputs_that_cannot_be_written(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        save(full_capture(), tmp_path / name)


def test_checking_names_imports_no_array_library(tmp_path):
    script = (
        "import sys, nloskit.workflows.load as l, nloskit.workflows.save as s;"
        "s.check_output('a.PNG', 'result'); l.input_files('.');"
        "sys.exit(bool({'torch', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
