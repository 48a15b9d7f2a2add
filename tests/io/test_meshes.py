from pathlib import Path

import numpy as np
import pytest
import trimesh

import nloskit
from nloskit import InputError, Reconstruction
from nloskit.core.mesh import mesh_of
from nloskit.workflows.save import meshes_last


@pytest.fixture
def bumps():
    x, y = np.linspace(-0.3, 0.3, 12), np.linspace(0, 0.4, 9)
    depth = 1 + 0.03 * np.sin(9 * x)[:, None] * np.cos(7 * y)
    depth[:3, :4] = np.nan
    image = np.random.default_rng(0).random(depth.shape)
    normals = np.tile([0.6, 0, -0.8], (12, 9, 1))  # Not the faces' own, so they must be stored.
    return Reconstruction(x=x, y=y, z=[0.9, 1.1], image=image, depth=depth, normals=normals)


@pytest.mark.parametrize("name", ["a.ply", "a.obj", "a.glb", "a.GLB"])
def test_a_mesh_is_one_file_that_reads_back_the_same(bumps, tmp_path, name):
    nloskit.save(bumps, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    (found,) = trimesh.load(tmp_path / name, force="scene", process=False).geometry.values()
    mesh = mesh_of(bumps)
    np.testing.assert_array_equal(found.faces, mesh.faces)
    np.testing.assert_allclose(found.vertices, mesh.vertices, atol=1e-6)
    np.testing.assert_allclose(found.vertex_normals, mesh.normals, atol=1e-6)
    np.testing.assert_allclose(found.visual.vertex_colors[:, 1], 255 * mesh.albedo, atol=0.501)


def test_no_surface_leaves_the_old_file(bumps, tmp_path):
    (tmp_path / "a.ply").write_text("old")
    with pytest.raises(InputError, match=r"a\.ply: The result has no surface"):
        nloskit.save(bumps.replace(depth=bumps.depth * np.nan), tmp_path / "a.ply")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_meshes_are_written_last():
    paths = [Path(name) for name in ("a.PLY", "b.png", "c.obj", "d.h5")]
    assert [path.stem for path in meshes_last(paths)] == ["b", "d", "a", "c"]


@pytest.mark.parametrize("n", [0, 1, 3, 7])
@pytest.mark.parametrize("suffix", [".h5", ".mat", ".npz"])
def test_points_are_stored(bumps, tmp_path, suffix, n):
    points, normals = np.random.default_rng(0).random((2, n, 3))
    nloskit.save(bumps.replace(points=points, point_normals=normals), tmp_path / f"a{suffix}")
    found = nloskit.load(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(found.points, points, strict=True)
    np.testing.assert_array_equal(found.point_normals, normals, strict=True)
