import json
import os
import subprocess

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from nloskit import Capture, InputError, load, save
from nloskit.core.capture import grid_points

TARGET = np.array([0.2, -0.1, 0.5])
H_FORMATS = {
    "confocal": 1,
    "shuffled": 1,
    "fixed laser": 1,
    "fixed sensor": 2,
    "exhaustive": 2,
    "scattered": 3,
    "scattered pairs": 3,
    "scattered, fixed laser": 3,
    "scattered exhaustive": 4,
}


def scan(kind, shape=(7, 5), seed=0):
    """Return a capture of one point at `TARGET`, with a faint floor that differs everywhere."""
    random = np.random.default_rng(seed)
    grid = grid_points(shape, (1.0, 0.8)).numpy()
    loose = random.uniform(-0.5, 0.5, (2, 30, 3)) * [1, 1, 0]
    shuffled, spot = random.permutation(grid.reshape(-1, 3)), np.array([0.1, 0.2, 0])
    laser, sensor = {
        "confocal": (grid, grid),
        "shuffled": (shuffled, shuffled),
        "fixed laser": (spot, grid),
        "fixed sensor": (grid, spot),
        "exhaustive": (grid_points((2, 3), 0.5).numpy()[:, :, None, None], grid),
        "scattered": (loose[0], loose[0]),
        "scattered pairs": (loose[0], loose[1]),
        "scattered, fixed laser": (spot, loose[1]),
        "scattered exhaustive": (loose[0, :4, None], loose[1]),
    }[kind]
    path = np.linalg.norm(laser - TARGET, axis=-1) + np.linalg.norm(sensor - TARGET, axis=-1)
    lit = np.arange(130) == ((path - 0.5) / 0.02).astype(int)[..., None]
    transients = (lit + 1e-3 * random.random(lit.shape)).astype(np.float32)
    return Capture(transients=transients, laser=laser, sensor=sensor, bin_length=0.02, start=0.5)


def rows(capture):
    """Return each histogram with its two spots, in an order that the spots fix."""
    table = torch.cat([capture.layout.laser, capture.layout.sensor, capture.histograms], dim=1)
    return table[np.lexsort(table[:, :6].numpy().T)]


@pytest.mark.parametrize("kind", H_FORMATS)
@given(st.tuples(st.integers(2, 5), st.integers(2, 5)), st.integers(0, 99))
def test_every_layout_round_trips(tmp_path_factory, kind, shape, seed):
    capture = scan(kind, shape, seed).replace(spot_size=0.01, response=[1, 3.0], notes=["é"])
    path = tmp_path_factory.mktemp("ytal") / "a.hdf5"
    save(capture, path)
    again = load(path)
    assert torch.equal(rows(again), rows(capture))
    assert (again.start, again.bin_length, again.spot_size, again.notes) == (
        0.5,
        0.02,
        0.01,
        ("é",),
    )
    assert again.response.tolist() == [1, 3] and again.laser_position is None
    with h5py.File(path) as file:
        assert file["H_format"][0] == H_FORMATS[kind]


@pytest.mark.parametrize("name", ["z_confocal_bounces", "z_single", "l_exhaustive"])
def test_we_write_what_ytal_wrote(data, tmp_path, name):
    source = data(f"rendered/{name}.hdf5")
    save(load(source), tmp_path / "a.hdf5")
    with h5py.File(source) as theirs, h5py.File(tmp_path / "a.hdf5") as ours:
        assert set(ours) == set(theirs)
        for key in set(theirs) - {"scene_info"}:
            assert ours[key].shape == theirs[key].shape
            assert h5py.check_enum_dtype(ours[key].dtype) == h5py.check_enum_dtype(
                theirs[key].dtype
            )
            np.testing.assert_array_equal(ours[key][()], theirs[key][()])


def test_one_delay_for_all_moves_the_start(tmp_path):
    save(scan("confocal").replace(delay=0.3), tmp_path / "a.hdf5")
    assert load(tmp_path / "a.hdf5").start == approx(0.2)


def test_a_delay_map_is_applied_only_on_request_and_keeps_counts_and_times(tmp_path):
    capture = scan("confocal").replace(delay=np.random.default_rng(0).random((7, 5)))
    with pytest.raises(InputError, match="--format ytal"):
        save(capture, tmp_path / "a.hdf5")
    assert not [*tmp_path.iterdir()]
    with pytest.warns(UserWarning, match="delay"):
        save(capture, tmp_path / "a.hdf5", format="ytal")
    again = load(tmp_path / "a.hdf5")
    torch.testing.assert_close(again.transients.sum(-1), capture.transients.sum(-1))
    before, after = (
        (c.transients * c.paths).sum(-1) / c.transients.sum(-1) for c in (capture, again)
    )
    torch.testing.assert_close(after, before - capture.delay, atol=1e-5, rtol=0)


def test_missing_points_and_truth_are_reported(tmp_path, saved):
    valid = np.arange(35).reshape(7, 5) != 6
    capture = scan("confocal").replace(valid=valid, truth=load(saved / "result-v1.h5"))
    with pytest.warns(UserWarning) as caught:
        save(capture, tmp_path / "a.h5", format="ytal")
    assert "true scene" in str(caught[0].message) and "1 missing" in str(caught[1].message)
    np.testing.assert_array_equal(load(tmp_path / "a.h5").transients.any(-1), valid)
    save(capture, tmp_path / "a.hdf5", format="nloskit")
    assert load(tmp_path / "a.hdf5").truth is not None


FIND_TARGET = """
import json, sys
import numpy as np, tal
from tal.enums import CameraSystem, VolumeFormat
axes = np.linspace(-0.3, 0.3, 7), np.linspace(-0.3, 0.3, 7), np.linspace(0.3, 0.7, 5)
voxels = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3)
peaks = []
for path in sys.argv[1:]:
    volume = tal.reconstruct.bp.solve(
        tal.io.read_capture(path), volume_xyz=voxels, volume_format=VolumeFormat.N_3,
        camera_system=CameraSystem.DIRECT_LIGHT, progress=False,
    )
    peaks.append(voxels[np.abs(volume).argmax()].tolist())
print(json.dumps(peaks))
"""


@pytest.mark.skipif("NLOSKIT_TAL_PYTHON" not in os.environ, reason="needs a Python with y-tal")
def test_ytal_itself_finds_the_target_in_what_convert_writes(tmp_path, nlos):
    paths = [tmp_path / f"{kind}.hdf5" for kind in H_FORMATS]
    for kind, path in zip(H_FORMATS, paths, strict=True):
        save(scan(kind), tmp_path / "ours.h5")
        assert nlos("convert", tmp_path / "ours.h5", "-o", path).code == 0
    command = [os.environ["NLOSKIT_TAL_PYTHON"], "-c", FIND_TARGET, *paths]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    peaks = json.loads(done.stdout.splitlines()[-1])
    np.testing.assert_allclose(peaks, [TARGET] * len(paths), atol=1e-6)
