import json
import math
import socket

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from nloskit import InputError
from nloskit.simulate import (
    Scene,
    from_images,
    from_text,
    front_view,
    make_scene,
    read_mesh,
    shapes,
    to_surfels,
)

VOLUMES = {
    "sphere": math.pi / 6,
    "box": 1.0,
    "cylinder": math.pi / 4,
    "cone": math.pi / 12,
    "torus": 2 * math.pi**2 * 0.35 * 0.15**2,
}


@pytest.mark.parametrize("name", VOLUMES)
def test_surfels_keep_the_area_and_enclose_the_volume(name):
    scene = getattr(shapes, name)().placed(rotate=(20, 35, 10), center=(0.1, 0.2, 2))
    surfels = to_surfels(scene, 0.03)
    assert float(surfels.weight.sum()) == pytest.approx(scene.areas.sum(), rel=1e-5)
    # The divergence theorem: this is negative if the normals point inwards.
    volume = (surfels.weight * (surfels.position * surfels.normal).sum(1)).sum() / 3
    assert float(volume) == pytest.approx(VOLUMES[name], rel=0.01)


def test_surfels_do_not_depend_on_the_triangulation():
    plate = shapes.plate()
    split = plate.painted(lambda points: np.ones(len(points)), 0.03)
    assert len(split.triangles) > 1000
    coarse, fine = to_surfels(plate, 0.1), to_surfels(split, 0.1)
    torch.testing.assert_close(coarse.position, fine.position, atol=1e-3, rtol=0)


def test_front_view_of_a_sphere():
    truth = front_view(shapes.sphere().placed(center=(0.1, -0.2, 1.5)).replace(albedo=0.5))
    radius = torch.hypot(truth.x[:, None] - 0.1, truth.y + 0.2).float()
    assert truth.x[1] - truth.x[0] == pytest.approx(0.004)
    assert truth.mask[radius < 0.495].all() and not truth.mask[radius > 0.5].any()
    inside = radius < 0.45
    height = (0.25 - radius[inside] ** 2).sqrt()
    torch.testing.assert_close(truth.depth[inside], 1.5 - height, atol=2e-3, rtol=0)
    torch.testing.assert_close(truth.normals[inside][:, 2], -2 * height, atol=0.04, rtol=0)
    torch.testing.assert_close(truth.image[inside], height, atol=0.02, rtol=0)


def test_text_reads_the_right_way_round_from_the_wall():
    # Seen from the wall +x points left, so the stem of an L is at +x and its foot at -y.
    surfels = to_surfels(from_text("L"), 0.02)
    x, y, _ = surfels.weight @ surfels.position / surfels.weight.sum()
    assert x > 0.05 and y < -0.05
    assert (surfels.normal[:, 2] == -1).all()


def test_depth_map_gives_slopes_and_keeps_steps_open():
    depth = 1 + 0.01 * np.arange(20.0) * np.ones((10, 1))
    depth[5:] += 0.5
    depth[0, 0] = np.nan
    scene = from_images(depth=depth, size=0.4)
    np.testing.assert_allclose(scene.normals - np.array([-1, 0, -2]) / 5**0.5, 0, atol=1e-9)
    truth = front_view(scene, [-0.19, 0.19], [-0.09, 0.09])
    np.testing.assert_allclose(truth.depth, [[1.69, 1.19], [1.5, np.nan]], atol=1e-6)


def test_picture_files(tmp_path):
    Image.fromarray(np.uint8([[200, 0], [100, 50]])).save(tmp_path / "albedo.png")
    Image.fromarray(np.uint16([[700, 700], [3000, 0]])).save(tmp_path / "depth.png")
    scene = make_scene(tmp_path / "albedo.png", depth_map=tmp_path / "depth.png", size=0.2)
    truth = front_view(scene, [-0.05, 0.05], [-0.05, 0.05])
    np.testing.assert_allclose(truth.image, [[0, 0], [0.5, 1]])
    np.testing.assert_allclose(truth.depth[1], [3.0, 0.7])
    with pytest.raises(InputError, match="8-bit"):
        make_scene(tmp_path / "albedo.png", depth_map=tmp_path / "albedo.png")


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "glb", "gltf"])
def test_mesh_files_keep_their_coordinates(tmp_path, suffix):
    parts = trimesh.Scene()
    move = trimesh.transformations.translation_matrix([0.1, 0.2, 1.0])
    parts.add_geometry(trimesh.creation.box([0.2, 0.4, 0.6]), transform=move)
    (parts if "gl" in suffix else parts.to_mesh()).export(tmp_path / f"box.{suffix}")
    scene = read_mesh(tmp_path / f"box.{suffix}")
    np.testing.assert_allclose(scene.bounds, [[0, 0, 0.7], [0.2, 0.4, 1.3]], atol=1e-6)


def test_obj_with_a_quad_a_missing_material_and_a_latin_1_comment(tmp_path):
    text = "# Würfel\nmtllib gone.mtl\nv 0 0 1\nv 0 1 1\nv 1 1 1\nv 1 0 1\nf 1 2 3 4\n"
    (tmp_path / "quad.obj").write_text(text, encoding="latin-1")
    assert read_mesh(tmp_path / "quad.obj").areas.sum() == pytest.approx(1)


def test_placement():
    scene = make_scene(
        Scene([[[0, 0, 0], [0, 2, 0], [1, 0, 0]]]), size=1, rotate=(0, 0, 90), center=(0, 0, 2)
    )
    np.testing.assert_allclose(
        scene.triangles[0], [[0.5, -0.25, 2], [-0.5, -0.25, 2], [0.5, 0.25, 2]], atol=1e-12
    )


def test_a_gltf_file_cannot_make_us_fetch_a_buffer(tmp_path):
    trimesh.creation.box().export(tmp_path / "box.gltf")
    document = json.loads((tmp_path / "box.gltf").read_text())
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        document["buffers"][0]["uri"] = f"http://127.0.0.1:{server.getsockname()[1]}/remote.bin"
        (tmp_path / "box.gltf").write_text(json.dumps(document))
        with pytest.raises(InputError, match=r"box\.gltf"):
            read_mesh(tmp_path / "box.gltf")
        with pytest.raises(BlockingIOError):
            server.accept()
