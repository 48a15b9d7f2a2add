from PIL import Image

import nloskit
from nloskit.simulate import front_view, make_scene


def test_demo_recovers_its_scene_the_right_way_round(nlos, tmp_path):
    folder = tmp_path / "new" / "demo"
    assert nlos("demo", "-o", folder).code == 0
    capture, result = (nloskit.load(folder / f"demo_{kind}.h5") for kind in ("capture", "result"))
    assert not capture.transients.frac().any() and capture.truth is not None
    truth = front_view(make_scene("demo", size=1, center=(0, 0, 0.8)), result.x, result.y)

    def overlap(mask):
        return (mask & result.mask).sum() / (mask | result.mask).sum()

    assert overlap(truth.mask) > 0.6
    assert all(overlap(truth.mask.flip(axes)) < 0.5 for axes in ([0], [1], [0, 1]))
    assert (result.depth - truth.depth).abs().nanmedian() < 0.01
    with Image.open(folder / "demo.png") as picture:
        assert min(picture.size) > 400


def test_demo_refuses_a_file_as_its_folder(nlos, tmp_path):
    (tmp_path / "file").touch()
    outcome = nlos("demo", "-o", tmp_path / "file")
    assert outcome.code == 2 and "Name a folder" in outcome.err
