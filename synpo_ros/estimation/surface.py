"""An object's surface in the form that refinement and verification draw many times a frame."""

from typing import NamedTuple

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_edges import face_normals, find_edges

# Gentler bends seldom show in a photo, and a decimated scan is full of them.
_RIDGE_ANGLE = np.radians(50)
_FLAT_ANGLE = np.radians(0.1)


class Hull(NamedTuple):
    """A mesh of few faces.

    Attributes:
        vertices, faces: As in a `Mesh`.
        normals: (F, 3), to either side.
        edges: (E, 5) int32: both ends, the third vertex of each face, and 1 for a ridgeline.
        centre, diameter: Those of the whole mesh.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    edges: np.ndarray
    centre: np.ndarray
    diameter: float


class Paint(NamedTuple):
    """The surface's colours as a (X, Y, Z, 3) uint8 voxel grid, which is empty if it has none.

    `box` holds the grid's lowest corner, then the side of a voxel.
    """

    box: np.ndarray
    colours: np.ndarray


class Surface(NamedTuple):
    """A `rough` hull for a pose that is still far off, a `fine` one, and the colours.

    `usual_area` is that of a typical silhouette, in squared diameters.
    """

    rough: Hull
    fine: Hull
    paint: Paint
    usual_area: float

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Surface":
        """From what `training.surface_arrays` made."""
        centre, diameter = np.array(arrays["extent"][:3]), float(arrays["extent"][3])

        def hull(name: str) -> Hull:
            vertices = arrays[f"{name}_vertices"].astype(np.float64) + centre
            mesh = Mesh(vertices, arrays[f"{name}_faces"].astype(np.int32))
            ends, wings, bends = find_edges(mesh)
            edges = np.column_stack([ends, wings, bends > _RIDGE_ANGLE])[bends > _FLAT_ANGLE]
            edges = np.ascontiguousarray(edges, np.int32)
            return Hull(vertices, mesh.faces, face_normals(mesh), edges, centre, diameter)

        paint = Paint(np.array(arrays["paint_box"]), np.array(arrays["paint_colours"]))
        return cls(hull("rough"), hull("fine"), paint, float(arrays["extent"][4]))
