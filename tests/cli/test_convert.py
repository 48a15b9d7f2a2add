import h5py
import numpy as np
import pytest
import scipy.io

import nloskit

COUNTS = np.arange(6 * 4 * 50.0).reshape(6, 4, 50)
GEOMETRY = ("--wall-size", "1", "--bin-ps", "32")


@pytest.fixture
def scan(tmp_path):
    scipy.io.savemat(tmp_path / "scan.mat", {"counts": COUNTS})
    return tmp_path / "scan.mat"


def test_every_output_opens_with_no_options(nlos, scan):
    outputs = [scan.with_name(f"out{suffix}") for suffix in (".h5", ".HDF5", ".mat", ".npz")]
    flags = [word for path in outputs for word in ("-o", path)]
    assert nlos("convert", scan, *GEOMETRY, *flags).code == 0
    for path in outputs:
        np.testing.assert_array_equal(nloskit.load(path).transients, COUNTS)
    with h5py.File(outputs[0]) as ours, h5py.File(outputs[1]) as theirs:
        assert "transients" in ours and "H" in theirs


def test_changes_for_ytal_need_consent_and_are_reported(nlos, scan):
    np.save(scan.with_name("delay.npy"), COUNTS[..., 0])
    delay = ("--delay-map", scan.with_name("delay.npy"), "--delay-unit", "ps")
    command = ("convert", scan, *GEOMETRY, *delay, "-o", scan.with_suffix(".hdf5"))
    assert nlos(*command).code == 2 and not scan.with_suffix(".hdf5").exists()
    accepted = nlos(*command, "--format", "ytal")
    assert accepted.code == 0 and "shift each histogram" in accepted.err


@pytest.mark.parametrize("name", ["scan.mat", "tof.mat", "delay.mat"])
def test_no_input_is_overwritten(nlos, scan, name):
    scipy.io.savemat(scan, {"meas": COUNTS})
    for other in ("tof.mat", "delay.mat"):
        scipy.io.savemat(scan.with_name(other), {"tofgrid": COUNTS[..., 0]})
    scan.with_suffix(".toml").write_text('delay_map = "delay.mat"\ndelay_unit = "ps"')
    before = scan.with_name(name).read_bytes()
    outcome = nlos("convert", scan, "-o", scan.with_name(name))
    assert outcome.code == 2 and "input" in outcome.err
    assert scan.with_name(name).read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["a.xyz"], ".h5"), (["a.png"], "capture"), (["a.mat", "--format", "ytal"], ".hdf5")],
)
def test_outputs_that_do_not_suit(nlos, scan, monkeypatch, arguments, cause):
    monkeypatch.chdir(scan.parent)
    outcome = nlos("convert", scan, *GEOMETRY, "-o", *arguments)
    assert outcome.code == 2 and cause in outcome.err.splitlines()[-1]
    assert [*scan.parent.iterdir()] == [scan]
