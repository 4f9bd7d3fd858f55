"""An object's surface in the form that refinement and verification draw many times a frame."""

from typing import NamedTuple

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_edges import face_normals, find_edges
from synpo_ros.geometry.vectors import Triple
from synpo_ros.jit import helper
from synpo_ros.networks.model import checked_table

# Gentler bends seldom show in a photo, and a decimated scan is full of them.
_RIDGE_ANGLE = np.radians(50)
_FLAT_ANGLE = np.radians(0.1)


class MeshEdges(NamedTuple):
    """The edges between faces that are not coplanar.

    Attributes:
        ends: (E, 2) int32, the vertices that each joins.
        wings: (E, 2) int32, the third vertex of the face on either side.
        is_ridge: (E,), whether it is sharp enough to show inside the silhouette.
    """

    ends: np.ndarray
    wings: np.ndarray
    is_ridge: np.ndarray


class ProxyMesh(NamedTuple):
    """A decimated mesh that is quick to draw.

    Attributes:
        vertices, faces: As in a `Mesh`.
        normals: (F, 3), which may point inwards or outwards.
        centre, diameter: Those of the whole mesh.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    edges: MeshEdges
    centre: np.ndarray
    diameter: float


class Paint(NamedTuple):
    """The surface's colours as a (X, Y, Z, 3) uint8 voxel grid, which is empty if it has none.

    `corner` is the grid's lowest corner, and `voxel_size` is in metres.
    """

    corner: np.ndarray
    voxel_size: float
    colours: np.ndarray


@helper
def paint_at(paint: Paint, point: Triple) -> Triple:
    """The colour of the voxel nearest to a point in the mesh's frame."""
    corner, size, colours = paint
    x = np.uint32(min(max((point[0] - corner[0]) / size, 0.0), colours.shape[0] - 1.0))
    y = np.uint32(min(max((point[1] - corner[1]) / size, 0.0), colours.shape[1] - 1.0))
    z = np.uint32(min(max((point[2] - corner[2]) / size, 0.0), colours.shape[2] - 1.0))
    return float(colours[x, y, z, 0]), float(colours[x, y, z, 1]), float(colours[x, y, z, 2])


class Surface(NamedTuple):
    """A `rough` mesh for a pose that is still far off, a `fine` one, and the colours.

    `usual_area` is that of a typical silhouette, in squared diameters.
    """

    rough: ProxyMesh
    fine: ProxyMesh
    paint: Paint
    usual_area: float

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Surface":
        """From what `training.surface_arrays` made."""
        extent = checked_table(arrays, "extent", float, 5)
        box = checked_table(arrays, "paint_box", float, 4)
        centre, (diameter, usual_area) = extent[:3].copy(), extent[3:].tolist()
        if min(diameter, usual_area, box[3]) <= 0:
            raise ValueError("its size is not above 0")

        def proxy(name: str) -> ProxyMesh:
            vertices = checked_table(arrays, f"{name}_vertices", float, None, 3) + centre
            mesh = Mesh(vertices, checked_table(arrays, f"{name}_faces", np.int32, None, 3))
            if not 0 <= mesh.faces.min() <= mesh.faces.max() < len(vertices):
                raise ValueError("a face names a vertex that does not exist")
            ends, wings, bends = find_edges(mesh)
            bent = bends > _FLAT_ANGLE
            ends, wings = (np.ascontiguousarray(each[bent], np.int32) for each in (ends, wings))
            edges = MeshEdges(ends, wings, bends[bent] > _RIDGE_ANGLE)
            return ProxyMesh(vertices, mesh.faces, face_normals(mesh), edges, centre, diameter)

        side = None if arrays["paint_colours"].size else 0
        paint = Paint(
            box[:3],
            float(box[3]),
            checked_table(arrays, "paint_colours", np.uint8, side, side, side, 3),
        )
        return cls(proxy("rough"), proxy("fine"), paint, usual_area)
