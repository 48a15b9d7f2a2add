import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

GEOMETRY = ("--wall-size", "1,0.6", "--bin-length", "0.01")


@pytest.fixture
def scan(tmp_path):
    counts = np.full((6, 4, 200), 2.0)
    counts[0, 1, 7], counts[2, 2] = np.nan, 0
    np.save(tmp_path / "scan.npy", counts)
    return tmp_path / "scan.npy"


def test_json_holds_the_facts(nlos, scan):
    facts = json.loads(nlos("info", scan, *GEOMETRY, "--start", "1", "--json").out)
    assert (facts["grid"], facts["missing"], facts["empty"]) == ([6, 4], 1, 1)
    assert facts["photons"] == 22 * 400
    assert facts["wall_size"] == approx([1, 0.6]) and facts["depth_range"] == approx([0.5, 1.5])
    assert facts["bin_ps"] == approx(33.356, abs=1e-3)
    assert (facts["resolution"]["lateral"], facts["resolution"]["depth"]) == approx((0.2, 0.005))
    assert {"lct", "fk", "bp"} <= {*facts["methods"]}


def test_text_goes_to_stdout_and_assumptions_to_stderr(nlos, scan):
    outcome = nlos("info", scan, *GEOMETRY)
    for phrase in ("confocal, 6 x 4 grid", "1 x 0.6 m", "33.36 ps (10 mm", "8,800", "1 with NaN"):
        assert phrase in outcome.out
    assert outcome.code == 0 and "xyt" in outcome.err


def test_the_example_in_the_error_works(nlos, scan):
    refused = nlos("info", scan)
    assert (refused.code, refused.out, refused.err.count("\n")) == (2, "", 2)
    example = refused.err.split("For example: ")[1].split(". ")[0]
    assert nlos("info", scan, *example.split()).code == 0


def test_a_curved_wall_lists_only_methods_that_take_it(nlos, data):
    folder = data("active/ccsocr-liu2023/non_planar_letters_NT/sparse")
    facts = json.loads(nlos("info", folder, "--units", "0.01,0.0159", "--bin-ps", 32, "--json").out)
    assert "bp" in facts["methods"] and "lct" not in facts["methods"]
    assert facts["photons"] is None


def test_a_result(nlos):
    outcome = nlos("info", Path(__file__).parents[1] / "io" / "fixtures" / "result-v1.h5")
    assert all(text in outcome.out for text in ("dlct", "3 x 4 x 5", "snr = 0.5", "Gated 5 bins."))
