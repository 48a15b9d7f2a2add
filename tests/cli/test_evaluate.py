import csv

import pytest
from PIL import Image

RIG = ("--points", 16, "--wall-size", 0.6, "--bins", 96)
FUNCTION = "import nloskit\n\ndef mine(capture):\n    return nloskit.reconstruct(capture, {!r})\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "unused")  # Restores sys.path afterwards.
    return tmp_path


def scores(folder):
    with (folder / "nlos-evaluation" / "scores.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_writes_the_table_the_report_and_the_pictures(nlos, folder):
    done = nlos("evaluate", "--random", 1, "-m", "fk", "--scores", "iou,usm_acc", *RIG)
    assert done.code == 0
    assert done.out.replace("|", "").split()[5:7] == ["iou", "usm_acc"]
    assert done.out.count("| black") == 3
    assert [row["scan"] for row in scores(folder)[::2]] == ["16 x 16", "4 x 4", "2 x 2"]
    assert (folder / "nlos-evaluation" / "report.md").read_text().count("| black") == 6
    with Image.open(folder / "nlos-evaluation" / "pictures.png") as picture:
        assert picture.height > picture.width  # Three scans by the truth and one method.


def test_a_function_in_a_file_is_run_again_only_when_it_changes(nlos, folder):
    command = ("evaluate", "plate", "-m", "my.py:mine", "-m", "lct,fk", "--strides", 1, *RIG)
    for method, row, reused in (("lct", 2, None), ("lct", 2, 3), ("fk", 3, 2)):
        (folder / "my.py").write_text(FUNCTION.format(method))
        done = nlos(*command)
        assert (f"reused {reused} " in done.err) == bool(reused)
        assert scores(folder)[1]["psnr_crop"] == scores(folder)[row]["psnr_crop"]


def test_a_module_a_mesh_and_a_capture(nlos, folder):
    (folder / "my_solver.py").write_text(FUNCTION.format("lct"))
    (folder / "tri.obj").write_text("v -.1 -.1 .3\nv 0 .1 .3\nv .1 -.1 .3\nf 1 2 3\n")
    nlos("simulate", "disc", "-o", "disc.h5", "--bin-ps", 64, *RIG)
    scenes = ("tri.obj", "disc.h5", "--like", "disc.h5")
    assert nlos("evaluate", *scenes, "-m", "my_solver:mine", "--strides", 1).code == 0
    assert [row["scene"] for row in scores(folder)[1::2]] == ["tri.obj", "disc.h5"]
    assert all(float(row["f_score"]) > 0.5 for row in scores(folder)[1::2])
    refused = nlos("evaluate", "disc.h5", "--jitter-ps", 500)
    assert refused.code == 2 and "--jitter-ps cannot change a capture" in refused.err


def test_an_inapplicable_method_does_not_stop_the_rest(nlos, folder):
    command = ("evaluate", "plate", "--scan", "circular", "--strides", 1, *RIG, "-m", "fk")
    done = nlos(*command, "-m", "bp voxels=12")
    assert done.code == 0 and "fk needs a regular grid" in done.err
    assert [bool(row["psnr_crop"]) for row in scores(folder)] == [True, False, True]
    assert nlos(*command).code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-m", "lcd"), "no method 'lcd'"),
        (("-m", "lct sigma=1"), "lct has no option sigma"),
        (("-m", "gone.py:f"), "no such file"),
        (("-m", "json:nothing"), "Cannot import"),
        (("--strides", 64), "Lower --strides"),
        (("--photons", "100,-1"), "at least 0"),
        (("--photons", 0, "--dark-counts", 5), "needs a light level"),
        (("--families", "cats"), "no family 'cats'"),
        (("--scores", "beauty"), "no score 'beauty'"),
        (("--size", 1), "places a named shape"),
        (("cube",), "A scene is a mesh"),
        (("plate", "--center", "0,0,-1"), "in front of the wall"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(nlos, folder, arguments, message):
    done = nlos("evaluate", *arguments)
    assert done.code == 2 and message in done.err
    assert not list(folder.iterdir())
