import pytest

import nloskit

TRIANGLE = "v 0 0 {z}\nv 0 {side} {z}\nv {side} 0 {z}\nf 1 2 3\n"


def test_like_copies_the_rig_and_stores_the_truth(nlos, tmp_path):
    mesh, like, out = tmp_path / "a.obj", tmp_path / "like.h5", tmp_path / "out.h5"
    mesh.write_text(TRIANGLE.format(z=0.9, side=0.3))
    rig = ("--points", "6,5", "--bins", 99, "--start", 1.5, "--photons", 50, "--jitter-ps", 60)
    assert nlos("simulate", "text:Hi", *rig, "-o", like).code == 0
    assert nlos("simulate", mesh, "--like", like, "-o", out).code == 0
    noisy, clean = nloskit.load(like), nloskit.load(out)
    assert float(noisy.histograms.sum(1).mean()) == pytest.approx(50, rel=0.1)
    assert clean.transients.shape == (6, 5, 99) and clean.start == 1.5
    assert clean.transients.frac().any()
    assert clean.truth.peak[2] == pytest.approx(0.9)
    assert int(clean.truth.mask.sum()) * 0.004**2 == pytest.approx(0.045, rel=0.03)


def test_scan_points_come_from_a_table(nlos, tmp_path):
    (tmp_path / "spots.csv").write_text("x,y,z\n0.1,0.2,0\n-0.4,0.3,0\n")
    out = tmp_path / "out.h5"
    assert nlos("simulate", "disc", "--spots", tmp_path / "spots.csv", "-o", out).code == 0
    assert nloskit.load(out).layout.sensor.tolist() == [[0.1, 0.2, 0], [-0.4, 0.3, 0]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.obj", "", "empty"),
        ("a.obj", "v 0 0 1\nv 0 1 1\n", "empty"),
        ("a.obj", TRIANGLE.format(z=1, side=0), "empty"),
        ("a.obj", TRIANGLE.format(z="nan", side=1), "NaN"),
        ("a.obj", "v 0 0 1\nf 1 2 9\n", "damaged"),
        ("a.ply", "not a mesh", "damaged"),
        ("a.glb", "not a mesh", "damaged"),
        ("a.fbx", "", "not a scene"),
        ("a.obj", TRIANGLE.format(z=1000, side=400), "millimetres"),
        ("a.obj", TRIANGLE.format(z=1000, side=20), "millimetres"),
        ("a.obj", TRIANGLE.format(z=4, side=0.3), "outside the time window"),
        ("a.obj", None, "no such file"),
    ],
)
def test_bad_meshes_get_one_line(nlos, tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    outcome = nlos("simulate", tmp_path / name, "--points", 4, "-o", tmp_path / "out.h5")
    assert outcome.code == 2 and outcome.err.count("\n") == 1
    assert name in outcome.err and message in outcome.err
    assert not (tmp_path / "out.h5").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--pulses 100", "--photons"),
        ("--photons 1e30", "cannot be drawn"),
        ("--tail-share 0.1", "--tail-ps"),
        ("--jitter-ps 1e9", "time window"),
        ("--wall-radius 0.5", "reach"),
        ("--scan exhaustive --points 2000", "memory"),
        ("--surfel-size 1e-7", "memory"),
        ("--scan circular --laser-spot 0,0", "--scan single"),
    ],
)
def test_bad_options_name_the_mend(nlos, tmp_path, flags, message):
    outcome = nlos("simulate", "plate", *flags.split(), "-o", tmp_path / "out.h5")
    assert outcome.code == 2 and message in outcome.err


def test_like_is_neither_overwritten_nor_overridden(nlos, tmp_path):
    like = tmp_path / "like.h5"
    nlos("simulate", "disc", "--points", 2, "-o", like)
    assert "is an input" in nlos("simulate", "disc", "--like", like, "-o", like).err
    outcome = nlos("simulate", "disc", "--like", like, "--bins", 9, "-o", tmp_path / "out.h5")
    assert outcome.code == 2 and "leave out --bins" in outcome.err


def test_y_tal_output_says_that_the_truth_is_left_out(nlos, tmp_path):
    outcome = nlos("simulate", "disc", "--points", 4, "-o", tmp_path / "out.hdf5")
    assert outcome.code == 0 and "true scene" in outcome.err
    assert nloskit.load(tmp_path / "out.hdf5").transients.any()
