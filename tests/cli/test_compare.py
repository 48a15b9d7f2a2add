import io
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import nloskit
from nloskit import registry
from nloskit.cli.progress import progress_bar
from nloskit.simulate import simulate
from nloskit.workflows.compare import compare

RIG = {"points": 16, "wall_size": 0.6, "bins": 96, "bin_ps": 64}


@pytest.fixture(scope="module")
def capture():
    return simulate("plate", center=(0, 0, 0.4), photons=2000, **RIG).replace(truth=None)


@pytest.fixture(autouse=True)
def only_direct_methods(monkeypatch):
    direct = {name: method for name, method in registry.METHODS.items() if method.direct}
    monkeypatch.setattr(registry, "METHODS", direct)


def test_every_method_finds_the_depth_of_a_bare_array(nlos, capture, tmp_path):
    np.save(tmp_path / "scan.npy", capture.transients.numpy())
    scales = ("--wall-size", 0.6, "--bin-ps", 64, "--axes", "xyt", "--gate", 0.2)
    done = nlos("compare", tmp_path / "scan.npy", "-o", tmp_path / "all.png", *scales)
    assert done.code == 0 and done.err.count("gate: 0.200 m") == 1
    rows = [line.replace("|", "").split() for line in done.out.splitlines()[2:]]
    depths = {row[0]: float(row[-1]) for row in rows}
    assert depths == pytest.approx(dict.fromkeys(registry.METHODS, 0.4), abs=0.02)
    with Image.open(tmp_path / "all.png") as picture:
        assert np.ptp(np.asarray(picture.convert("RGB"), int), axis=2).max() > 150  # In colour.


def test_results_are_those_of_reconstruct_and_a_failure_stands_alone(capture, tmp_path):
    def broken(capture):
        raise RuntimeError("$\\bad{$")

    comparison = compare(capture, [broken, "fk", "fk rebin=2"], gate=0.2)
    for name, options in {"fk": {}, "fk rebin=2": {"rebin": 2}}.items():
        expected = nloskit.reconstruct(capture, "fk", gate=0.2, **options)
        assert torch.equal(comparison.attempts[name].result.volume, expected.volume)
    assert "RuntimeError" in comparison.attempts["broken"].error
    comparison.save(tmp_path / "some.png")


def test_only_methods_that_apply_are_tried():
    ring = simulate("plate", scan="circular", **RIG)
    attempts = compare(ring).attempts
    assert "bp" in attempts and "fk" not in attempts
    assert not any(done.error for done in attempts.values())


def test_refusals_leave_the_output_alone(nlos, capture, tmp_path):
    scan, picture = tmp_path / "scan.h5", tmp_path / "old.png"
    nloskit.save(capture, scan)
    picture.write_text("old")
    (tmp_path / "bad.py").write_text("def solve(capture):\n    return 1 / 0\n")
    failed = nlos("compare", scan, "-o", picture, "-m", f"{tmp_path}/bad.py:solve")
    assert failed.code == 2 and "division by zero (bad.py, line 2)" in failed.err
    assert picture.read_text() == "old"
    assert "End the name in .png" in nlos("compare", scan, "-o", scan).err
    assert "holds no truth" in nlos("evaluate", scan, "-o", tmp_path / "scores").err


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("working") as report:
        report(0.5, "[/odd] name")
    assert ("[/odd] name" in screen.getvalue()) == terminal
