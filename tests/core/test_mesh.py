import numpy as np
import pytest
import torch

from nloskit import InputError, Reconstruction
from nloskit.core.mesh import mesh_of

X, Y = np.linspace(-0.3, 0.3, 31), np.linspace(-0.2, 0.4, 21)
XS, YS = np.meshgrid(X, Y, indexing="ij")


def result(depth, **fields):
    fields = {"image": np.ones_like(depth)} | fields
    return Reconstruction(x=X, y=Y, z=np.linspace(0.5, 1.5, 9), depth=depth, **fields)


def areas(mesh):
    """Each face's normal times its area."""
    a, b, c = mesh.vertices[mesh.faces].unbind(1)
    return torch.linalg.cross(b - a, c - a).numpy() / 2


@pytest.mark.parametrize("slope", [0, 0.4, -3])
def test_a_plane_is_whole_and_faces_the_wall(slope):
    mesh = mesh_of(result(2 + slope * XS + 0.2 * YS))
    normal = np.array([slope, 0.2, -1])
    np.testing.assert_allclose(areas(mesh).sum(0), 0.36 * normal, atol=1e-9)
    assert abs(mesh.normals.numpy() - normal / np.linalg.norm(normal)).max() < 1e-9


def test_a_sphere_gets_its_normals_from_the_slope():
    height = 0.18**2 - XS**2 - YS**2
    mesh = mesh_of(result(1 - np.sqrt(np.where(height > 0, height, np.nan))))
    radial = (mesh.vertices.numpy() - (0, 0, 1)) / 0.18
    np.testing.assert_allclose(np.linalg.norm(radial, axis=1), 1)
    assert np.median((radial * mesh.normals.numpy()).sum(1)) > np.cos(np.radians(2))
    assert -areas(mesh)[:, 2].sum() > 0.75 * np.pi * 0.18**2
    assert (areas(mesh)[:, 2] < 0).all()


@pytest.mark.parametrize("step", [0.045, 0.5])
def test_no_face_spans_a_step(step):
    mesh = mesh_of(result(1 + step * (XS + 0.5 * YS > 0.05)))
    assert np.ptp(mesh.vertices[mesh.faces][..., 2].numpy(), axis=1).max() == 0
    assert len(mesh.vertices[:, 2].unique()) == 2
    assert (mesh.normals[:, 2] == -1).all()


def test_given_normals_and_albedo_are_used_where_they_are_sound():
    normals = np.tile([0.6, 0, -0.8], (31, 21, 1))
    normals[0, :3] = [np.nan] * 3, [0, 0, 1], [0, 0, 0]
    mesh = mesh_of(result(1 + 0 * XS, normals=normals, albedo=5 * (XS + 0.3)))
    assert mesh.normals[:4].tolist() == [[0, 0, -1]] * 3 + [pytest.approx([0.6, 0, -0.8])]
    np.testing.assert_allclose(mesh.albedo, (mesh.vertices[:, 0] + 0.3) / 0.6, atol=1e-9)


def test_a_stroke_one_pixel_wide_is_kept():
    depth = np.full_like(XS, np.nan)
    depth[4:9, 7] = 1
    np.testing.assert_allclose(areas(mesh_of(result(depth))).sum(0), (0, 0, -5 * 0.02 * 0.03))


def test_an_empty_result_is_refused():
    with pytest.raises(InputError, match=r"no surface.*--threshold"):
        mesh_of(result(np.full_like(XS, np.nan)))
