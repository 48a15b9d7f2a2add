from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

import nloskit
from nloskit.core.capture import grid_points


@pytest.fixture
def counts():
    """An ``(x, y, t)`` cube whose three lengths differ, so that any flip or swap shows."""
    return np.random.default_rng(0).poisson(20, (6, 4, 251)).astype(np.float32)


@pytest.fixture
def spots():
    """The scan points of `counts`."""
    return grid_points((6, 4), (1.0, 0.6)).numpy()


@pytest.fixture
def geometry():
    return {"wall_size": (1.0, 0.6), "bin_ps": 32}


@pytest.fixture
def cube(tmp_path, counts):
    np.save(tmp_path / "scan.npy", counts)
    return tmp_path / "scan.npy"


@pytest.fixture
def is_clean(counts, spots):
    """Check that each histogram of `counts` lies at its own point, in whatever order."""

    def check(capture, end="laser"):
        points = getattr(capture.layout, end).numpy()
        order = np.lexsort(points.round(6).T[1::-1])
        np.testing.assert_allclose(points[order], spots.reshape(-1, 3), atol=1e-6)
        np.testing.assert_array_equal(capture.histograms[order], counts.reshape(24, -1))
        return True

    return check


@pytest.fixture
def refusal():
    """Return the message that `load` refuses a file with, having checked its form."""

    def run(path, **options):
        with pytest.raises(nloskit.InputError) as caught:
            nloskit.load(path, **options)
        message = str(caught.value)
        assert message.startswith(f"{path}: ") and message.count("\n") <= 1
        return message.removeprefix(f"{path}: ")

    return run


@pytest.fixture(scope="session")
def save_v73():
    def write_group(group, variables):
        for name, value in variables.items():
            if isinstance(value, dict):
                write_group(group.create_group(name), value)
            else:
                group.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip")

    def save(path, variables):
        with h5py.File(path, "w", userblock_size=512) as file:
            write_group(file, variables)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    return save


@pytest.fixture(params=["v5", "v7.3"])
def mat(request, tmp_path, save_v73):
    """Save variables as MATLAB would, in each of its two formats."""

    def save(variables, name="scan.mat"):
        (scipy.io.savemat if request.param == "v5" else save_v73)(tmp_path / name, variables)
        return tmp_path / name

    return save


@pytest.fixture
def saved():
    """The folder of files that version 1 wrote."""
    return Path(__file__).parent / "fixtures"
