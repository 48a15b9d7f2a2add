import numpy as np
import pytest
import torch

import nloskit
from nloskit.learning import files
from nloskit.methods.learned.geometry import Geometry
from nloskit.simulate import make_rig, simulate
from nloskit.workflows.evaluation.options import SEED
from nloskit.workflows.training import scenes
from nloskit.workflows.training.examples import Examples

pytest.importorskip("lightning")

RIG = ("--points", 16, "--bins", 64, "--bin-ps", 256)
BRIEF = ("--held-out", 1, "--families", "plates")
TINY_SSN = ("--sizes", '{"width": 8, "blocks": 1, "fine_width": 8}')
GEOMETRY = Geometry(points=(16,), wall_size=(2,), bins=64, bin_length=0.08, strides=(2, 4))


def described(path):
    return files.read(path, "model")[1]


def capture_file(path, points=16, scene="plate", **options):
    rig = make_rig(points=points, wall_size=1.0, bins=100, bin_length=0.03, **options)
    nloskit.save(simulate(scene, rig, photons=1e4, ambient=0.05, jitter_ps=100), path)
    return path


def test_train_then_reconstruct_upsample_and_fine_tune(nlos, tmp_path):
    model, tuned = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    trained = nlos("train", "usm", *RIG, "--strides", "2,4", *BRIEF, "--steps", 8, "-o", model)
    assert trained.code == 0 and "test: loss" in trained.err
    history = described(model)["training"]["validation"]
    assert min(row["loss"] for row in history) < 0.95 * history[0]["loss"]
    assert "--strides 2,4" in described(model)["command"]

    sparse, dense = capture_file(tmp_path / "s.h5", 8), capture_file(tmp_path / "d.h5")
    out = tmp_path / "out.h5"
    assert nlos("reconstruct", sparse, "-m", "usm", "--model", model, "-o", out).code == 0
    assert nloskit.load(out).peak[2] == pytest.approx(0.5, abs=0.04)
    assert (
        nlos("upsample", sparse, "-m", "usm", "--model", model, "--like", dense, "-o", out).code
        == 0
    )
    cubes = [nloskit.load(path).transients.flatten() for path in (out, dense)]
    assert np.corrcoef(*cubes)[0, 1] > 0.8

    again = ("--from-model", model, "--like", sparse, "--steps", 1, "--rate", 1e-6)
    assert nlos("train", "usm", *again, *BRIEF, "-o", tuned).code == 0
    assert described(tuned)["geometry"]["wall_size"] == pytest.approx([15 / 14] * 2)
    old, new = (files.read(path, "model")[0] for path in (model, tuned))
    assert all(torch.allclose(old[name], new[name], atol=1e-4) for name in old)


def test_ssn_trains_for_a_scan_with_one_spot_held(nlos, tmp_path):
    sparse, model = capture_file(tmp_path / "s.h5", 4, scan="single"), tmp_path / "a.safetensors"
    options = ("--like", sparse, "--bins", 64, *TINY_SSN, *BRIEF, "--steps", 2)
    assert nlos("train", "ssn", *options, "-o", model).code == 0
    assert described(model)["geometry"]["scan"] == "single"
    result = nloskit.reconstruct(nloskit.load(sparse), "ssn", model=model)
    assert result.options["solver"] == "phasor" and result.peak[2] == pytest.approx(0.5, abs=0.1)


def test_like_takes_what_its_file_lacks(nlos, tmp_path):
    bare, model = tmp_path / "bare.npy", tmp_path / "a.safetensors"
    np.save(bare, nloskit.load(capture_file(tmp_path / "s.h5", 4)).transients.numpy())
    lacking = ("--wall-size", 1, "--bin-length", 0.03)
    options = ("--like", bare, *lacking, "--bins", 64, *TINY_SSN, *BRIEF, "--steps", 1)
    assert nlos("train", "ssn", *options, "-o", model).code == 0
    assert Geometry(**described(model)["geometry"]).pitch == pytest.approx([1 / 12] * 2)


def test_it_learns_from_captures_with_or_without_a_truth(nlos, tmp_path):
    paths = [capture_file(tmp_path / f"{s}.h5", scene=s) for s in ("plate", "disc", "torus")]
    nloskit.save(nloskit.load(paths[1]).replace(truth=None), paths[1])
    model = tmp_path / "a.safetensors"
    options = ("--bins", 64, "--steps", 2, "--held-out", 1)
    assert nlos("train", "unet", *paths, *options, "-o", model).code == 0
    geometry = Geometry(**described(model)["geometry"])
    assert geometry.points == (16, 16) and geometry.wall_size == pytest.approx((1, 1))
    choose, random = scenes.recorded(paths, nloskit.load, geometry, 1), np.random.default_rng(0)
    for split in ("train", "validation"):
        sample = choose(split, 0, 0, random)
        assert sample["depth"][sample["cover"] > 0.9].median() == pytest.approx(0.5, abs=0.03)


def test_examples_are_fresh_repeatable_and_consistent():
    z = GEOMETRY.rig().paths / 2
    source = scenes.rendered(GEOMETRY, 1, 0, families="plates")
    examples = Examples(
        scenes=source, geometry=GEOMETRY, z=z, seed=0, batch=1, photons=[1e6], jitter=[1]
    )
    first, second = examples.draw(0, 0), examples.draw(0, 2)
    assert all(first[name].equal(values) for name, values in examples.draw(0, 0).items())
    assert not first["sparse"].equal(second["sparse"])
    for step in range(8):
        batch = examples.draw(0, step, "validation")
        s = int(batch["stride"])
        assert torch.allclose(
            batch["sparse"], batch["dense"][:, s // 2 :: s, s // 2 :: s], atol=0.1
        )
        # However the scene was turned, the pictures turned with the cube.
        volume = nloskit.plan(GEOMETRY.rig(), "lct")(batch["dense"])
        assert torch.max_pool2d(batch["cover"], 3, 1, 1).flatten()[volume.amax(-1).argmax()] > 0


def test_scenes_outside_a_short_window_are_passed_over():
    short = Geometry(points=(8,), wall_size=(1,), bins=32, bin_length=0.02, strides=(2,), start=0.9)
    choose, random = scenes.rendered(short, None, 0, families="plates"), np.random.default_rng(0)
    assert all(choose("validation", 0, k, random)["dense"].any() for k in range(20))


def test_no_seed_reaches_the_evaluation_or_another_split():
    seeds = [scenes.scene_seed(seed, split) for seed in range(1500) for split in scenes.SPLITS]
    assert SEED not in seeds and len({*seeds}) == len(seeds)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lct"], "not a network"),
        (["usm", "--strides", 3], "must be even"),
        (["usm", "--bins", 100], "multiple of 32"),
        (["usm", "--scan", "single"], "confocal"),
        (["usm", "--points", 8192], "memory"),
        (["usm", "--from-model", "absent.safetensors"], "no such model"),
        (["ssn", "--strides", 8], "leave out --strides"),
        (["ssn", "--sizes", "wide"], "JSON"),
        (["ssn", "--sizes", '{"depth": 3}'], "has no 'depth'"),
        (["ssn", "--sizes", '{"bins_a_cell": 3}'], "no working network"),
        (["ssn", "--jitter-ps", 70000], "Check its unit"),
        (["ssn", "--minutes", 0], "above 0"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(nlos, tmp_path, arguments, cause):
    outcome = nlos("train", *arguments, "-o", tmp_path / "a.safetensors")
    assert outcome.code == 2 and cause in outcome.err
    assert not list(tmp_path.iterdir())
