import csv
import math
import pickle
import sys
import types

import pytest
import torch

import nloskit
from nloskit import InputError, metrics
from nloskit.prepare.fill import fill
from nloskit.simulate import simulate
from nloskit.workflows.evaluate import evaluate
from nloskit.workflows.evaluation.cases import cases
from nloskit.workflows.evaluation.contestants import contestants
from nloskit.workflows.evaluation.sweep import Sweep
from nloskit.workflows.evaluation.trial import forget, run

RIG = {"points": 16, "wall_size": 0.6, "bins": 96, "bin_ps": 64}
SMALL = RIG | {"strides": 1}


def quality(evaluation):
    """Return the rows without what differs from run to run, and with NaN comparable."""
    return [
        {name: str(value) for name, value in row.items() if name not in ("seconds", "memory_mb")}
        for row in evaluation.rows
    ]


def lct(capture):
    return nloskit.reconstruct(capture, "lct")


def test_every_combination_is_scored_beside_a_black_image():
    evaluation = evaluate("lct,csa", ["plate", "disc"], strides=[1, 2], photons=[0, 30], **RIG)
    means = {(row["scan"], row["photons"], row["method"]): row for row in evaluation.means()}
    assert len(means) == 2 * 2 * 3
    assert len(evaluation.rows) == 2 * len(means)
    best = means["16 x 16", "no noise", "lct"]
    assert best["f_score"] > 0.6
    assert best["psnr_crop"] > means["16 x 16", "no noise", "black"]["psnr_crop"] + 3
    assert best["signal_snr"] > 100 > means["16 x 16", "30", "lct"]["signal_snr"]
    assert means["8 x 8", "30", "lct"]["input"] == "nearest fill"
    assert means["8 x 8", "30", "csa"]["input"] == "as scanned"


def test_scores_are_those_of_the_steps_done_by_hand():
    capture = simulate("disc", photons=500, **RIG)
    sparse = capture.select((slice(1, None, 2), slice(1, None, 2)))
    rows = evaluate("lct", capture, strides=2, fill="both").rows
    for row, given in zip(rows[1:], (fill(sparse, capture), sparse), strict=True):
        expected = metrics.score(lct(given), capture.truth, frame=(-0.3, 0.3, -0.3, 0.3))
        assert row["photons"] == "as recorded"
        assert {name: row[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_a_function_gets_the_stated_photons_and_can_neither_peek_nor_spoil():
    seen = []

    def nosy(capture):
        seen.append((capture.truth, capture.scan_shape, float(capture.histograms.sum(1).mean())))
        result = lct(capture)
        capture.transients.zero_()
        return result

    rows = evaluate([nosy, "lct"], "plate", strides=2, photons=4000, fill="none", **RIG).rows
    assert seen[-1] == (None, (8, 8), pytest.approx(4000 * 1.05, rel=0.01))
    assert rows[1]["psnr_crop"] == rows[2]["psnr_crop"]


def test_a_function_may_return_the_full_scan():
    def cubic(capture, like):
        assert like.truth is None and not like.transients.any()
        return fill(capture, like, "cubic")

    _, smooth, blocks = evaluate([cubic, "lct"], "sphere", strides=2, photons=0, **RIG).rows
    assert smooth["signal_snr"] > blocks["signal_snr"] + 1


def test_failing_on_a_scene_counts_as_black():
    bright = simulate("plate", photons=1000, **RIG)
    dim = simulate("disc", photons=10, **RIG)

    def choosy(capture):
        if capture.transients.sum() < 1e4:
            sys.exit("too dark")
        return lct(capture)

    evaluation = evaluate([choosy, lambda capture: None, "fk"], [bright, dim], strides=1)
    black, partly, never, fk = evaluation.means()
    assert [row["scenes"] for row in (black, partly, never, fk)] == ["2/2", "1/2", "0/2", "2/2"]
    assert partly["f_score"] == evaluation.rows[1]["f_score"] / 2
    assert math.isnan(never["f_score"])
    assert "Return a nloskit.Reconstruction" in evaluation.failures()[0]
    assert "too dark" in evaluation.failures()[1]


def test_a_run_that_imports_is_timed_again(monkeypatch):
    calls = []

    def lazy(capture):
        calls.append(None)
        monkeypatch.setitem(sys.modules, "a_heavy_library", types.ModuleType("a_heavy_library"))
        return lct(capture)

    evaluate(lazy, ["plate", "disc"], **SMALL)
    assert len(calls) == 3


def test_an_interrupted_evaluation_resumes(tmp_path):
    def stop_at_fbp(share, label):
        if "fbp" in label:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate("lct,fk,fbp", "plate", output=tmp_path, progress=stop_at_fbp, **SMALL)
    started = []
    resumed = evaluate(
        "lct,fk,fbp", "plate", output=tmp_path, progress=lambda *s: started.append(s), **SMALL
    )
    assert started == [(0.75, "plate: fbp, 16 x 16")]
    assert quality(resumed) == quality(evaluate("lct,fk,fbp", "plate", **SMALL))

    for path in (tmp_path / "nlos-runs").iterdir():
        path.write_bytes(path.read_bytes()[:200])
    assert evaluate("lct", "plate", output=tmp_path, **SMALL).reused == 0


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    evaluate({"mine": "lct"}, "plate", output=folder, **SMALL)
    return folder


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        ({}, 1),
        ({"resume": False}, 0),
        ({"seed": 1}, 0),
        ({"ambient": 0.5}, 0),
        ({"jitter_ps": 200}, 0),
        ({"size": 0.2}, 0),
        ({"wall_size": 0.7}, 0),
        ({"methods": {"mine": "lct snr=0.01"}}, 0),
        ({"methods": {"mine": lct}}, 0),
    ],
)
def test_only_runs_with_the_same_settings_are_reused(finished, change, reused):
    settings = SMALL | {"methods": {"mine": "lct"}} | change
    evaluation = evaluate(scenes="plate", output=finished, **settings)
    assert (evaluation.reused, len(evaluation.rows)) == (reused, 2)


def test_random_scenes_are_seeded_and_families_can_be_held_out():
    def scenes(**options):
        return cases((), None, options.pop("seed", 5), RIG | {"random": 4} | options)

    kept = scenes(hold_out="letters,curved,articulated,thin")
    assert {part for case in kept for part in case.name[2:].split("+")} == {"plates"}
    assert kept == scenes(families="plates") != scenes(families="plates", seed=6)


def test_a_trial_survives_pickling():
    (case,) = cases((), None, 0, RIG | {"random": 1, "families": "plates"})
    ((trial,),) = Sweep(strides=(2,)).trials(case, contestants("fk"))
    copy, here = pickle.loads(pickle.dumps(trial)), pickle.loads(pickle.dumps(run(trial)))
    forget()
    assert copy.key == trial.key
    assert torch.equal(run(copy).picture.image, here.picture.image)


def test_names_stay_text(tmp_path):
    name = "=1+1 | <b>$\\nope{$ [a](b)\n"
    evaluate({name: "lct"}, "text:$_$", output=tmp_path, **SMALL)
    with (tmp_path / "scores.csv").open(newline="") as file:
        assert list(csv.DictReader(file))[1]["method"] == "'" + name[:-1] + "\\n"

    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("table").parse((tmp_path / "report.md").read_text())
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text", "image"}
    assert name[:-1] + "\\n" in [part.content for part in parts]


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "report.md").write_text("my thesis")
    with pytest.raises(InputError, match="not from an evaluation"):
        evaluate("lct", "plate", output=tmp_path, **SMALL)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my thesis"]
