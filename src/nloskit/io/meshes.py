"""Write a mesh as one self-contained file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nloskit.core.mesh import Mesh

#: Each suffix, and what makes trimesh put the normals in the file.
MESH_FORMATS: dict[str, dict[str, Any]] = {
    ".ply": {"vertex_normal": True},
    ".obj": {"include_normals": True, "header": None},
    ".glb": {"include_normals": True},
}


def write_mesh(mesh: "Mesh", path: Path) -> None:
    """Write `mesh` in the format of the suffix, with its albedo as grey vertex colours."""
    import trimesh

    grey = (255 * mesh.albedo).round().byte()
    surface = trimesh.Trimesh(
        mesh.vertices.numpy(),
        mesh.faces.numpy(),
        vertex_normals=mesh.normals.numpy(),
        vertex_colors=grey[:, None].repeat(1, 3).numpy(),
        process=False,
    )
    suffix = path.suffix.lower()
    with path.open("wb") as file:
        surface.export(file, suffix[1:], **MESH_FORMATS[suffix])
