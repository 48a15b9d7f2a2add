import itertools

import numpy as np
import pytest
import trimesh

from nloskit import InputError
from nloskit.simulate import SceneSource, make_rig
from nloskit.simulate.options import FAMILIES

RIG = make_rig(points=4, bins=128, bin_ps=128)


def families(source, n):
    return {name for k in range(n) for name in source.scene(k).name.split("+")}


def test_captures_depend_only_on_seed_and_index():
    first, second = itertools.islice(SceneSource(RIG, seed=3, photons=100), 2)
    assert SceneSource(RIG, seed=3, photons=100)[1].transients.equal(second.transients)
    assert not first.transients.equal(second.transients)
    assert not SceneSource(RIG, seed=4, photons=100)[1].transients.equal(second.transients)
    assert second.truth.mask.any()


def test_families_can_be_held_out():
    assert families(SceneSource(hold_out=["thin"]), 16) == {*FAMILIES} - {"thin"}
    assert families(SceneSource(families="thin"), 4) == {"thin"}
    with pytest.raises(InputError, match="no family 'thni'"):
        SceneSource(hold_out=["thni"])


@pytest.mark.parametrize(
    "options", [{"wall_size": 0.8, "bins": 128, "bin_length": 0.012, "start": 0.9}, {"bins": 200}]
)
def test_scenes_suit_the_rig(options):
    rig = make_rig(points=3, **options)
    source = SceneSource(rig, seed=1)
    for k in range(8):
        assert 0 < source.scene(k).bounds[0, 2] < rig.end / 2
        assert source[k].transients.any()


def test_some_scenes_are_textured():
    source = SceneSource(families="plates")
    shades = [len(np.unique(source.scene(k).albedo)) for k in range(10)]
    assert min(shades) <= 3 and max(shades) > 50


def test_meshes_come_from_a_folder_in_any_unit(tmp_path):
    trimesh.creation.box([300, 200, 100]).export(tmp_path / "box.stl")
    source = SceneSource(RIG, meshes=tmp_path, families=["meshes"])
    assert families(source, 3) == {"meshes"}
    assert 0.3 < source[0].truth.peak[2] < 1.5
