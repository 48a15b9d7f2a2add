import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from PIL import Image
from scenes import counted, echoes, plate, wall
from scipy.io import loadmat

import nloskit
from nloskit import registry


@pytest.fixture
def scan(tmp_path):
    capture = counted(
        echoes(plate((0.1, 0, 0.5), (0.1, 0.2)), wall((32, 24))), 1000, background=0.2
    )
    nloskit.save(capture, tmp_path / "scan.h5")
    return tmp_path / "scan.h5"


def test_every_kind_of_output(nlos, scan, tmp_path):
    names = [tmp_path / f"out.{suffix}" for suffix in ("h5", "mat", "npz", "png")]
    outcome = nlos(
        "reconstruct", scan, "-m", "dlct", "--snr", "2", *(w for n in names for w in ("-o", n))
    )
    assert (outcome.code, outcome.out) == (0, "")
    assert "snr: 2, as given" in outcome.err and "background: subtracted" in outcome.err
    with h5py.File(names[0]) as file:
        assert file.attrs["format"] == "nloskit-reconstruction"
        depth, normals = file["depth"][()], file["normals"][()]
    assert np.nanmedian(depth) == pytest.approx(0.5, abs=0.004)
    assert np.nanmedian(normals[..., 2]) < -0.9
    np.testing.assert_array_equal(loadmat(names[1])["depth"], depth)
    np.testing.assert_array_equal(np.load(names[2])["depth"], depth)
    assert Image.open(names[3]).size == (1000, 860)


def test_the_front_view_has_plus_x_on_the_left(scan):
    front = nloskit.reconstruct(nloskit.load(scan)).plot().axes[0]
    assert front.xaxis_inverted() and not front.yaxis_inverted()
    assert front.get_xlabel() == "x (m)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "nope"], "no method 'nope'"),
        (["-m", "fk", "--snr", "1"], "fk has no option snr"),
        (["--rebin", "two"], "--rebin must be a whole number"),
        (["--device", "cuda:7"], "no GPU"),
        (["-o", "out.jpg"], ".png"),
    ],
)
def test_bad_input_is_one_short_message(nlos, scan, tmp_path, arguments, message):
    outcome = nlos("reconstruct", scan, "-o", tmp_path / "out.h5", *arguments)
    assert outcome.code == 2
    assert message in outcome.err and outcome.err.count("\n") <= 2
    assert not (tmp_path / "out.h5").exists()


def test_an_input_is_never_overwritten(nlos, scan):
    before = scan.read_bytes()
    assert nlos("reconstruct", scan, "-o", scan).code == 2
    assert nlos("upsample", scan, "--like", scan, "-o", scan).code == 2
    assert scan.read_bytes() == before


def test_a_job_that_cannot_fit_is_refused(nlos, scan, tmp_path, monkeypatch):
    monkeypatch.setenv("NLOSKIT_MEMORY_GB", "0.01")
    outcome = nlos("reconstruct", scan, "-m", "bp", "--voxels", "200", "-o", tmp_path / "out.h5")
    assert outcome.code == 2
    assert "0.192 GB" in outcome.err and "--voxels" in outcome.err


@pytest.mark.parametrize("method", ["nearest", "cubic"])
def test_upsample(nlos, scan, tmp_path, method):
    output = tmp_path / "dense.h5"
    assert (
        nlos("upsample", scan, "--stride", "2", "--like", scan, "-m", method, "-o", output).code
        == 0
    )
    dense, wanted = nloskit.load(output), nloskit.load(scan)
    assert dense.laser.equal(wanted.laser)
    assert np.corrcoef(dense.transients.flatten(), wanted.transients.flatten())[0, 1] > 0.85


def test_methods_lists_the_registry(nlos):
    names = [row["name"] for row in json.loads(nlos("methods", "--json").out)]
    assert names == ["auto", *registry.METHODS]
    assert "O'Toole" in nlos("methods").out


def test_help_imports_no_array_library():
    code = "import sys, nloskit.cli; sys.exit(bool({'torch', 'numpy'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_mesh_that_cannot_be_made_loses_no_other_output(nlos, scan, tmp_path):
    outputs = ("-o", tmp_path / "out.ply", "-o", tmp_path / "out.h5")
    assert nlos("reconstruct", scan, "--threshold", "1", *outputs).code == 2
    assert (tmp_path / "out.h5").exists()
