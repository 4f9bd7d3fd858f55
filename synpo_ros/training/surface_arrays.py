"""Prepares, once, what `estimation.common.surface` needs of a mesh."""

import numpy as np
from scipy.spatial import cKDTree

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.simplification import simplify
from synpo_ros.geometry.surface import sample_surface
from synpo_ros.geometry.transforms import make_pose, random_rotations
from synpo_ros.rendering.raster import render_depth

_FACES = {"rough": 500, "fine": 2400}
_VOXELS_ACROSS = 56


def _paint(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    side = mesh.diameter / _VOXELS_ACROSS
    low = mesh.bounds[0] - side / 2
    points, _, colours = sample_surface(mesh, 60_000, np.random.default_rng(0))
    if colours is None:
        return np.append(low, side), np.zeros((0, 0, 0, 3), np.uint8)
    shape = np.ceil((mesh.bounds[1] - low) / side + 0.5).astype(int)
    voxels = low + (np.moveaxis(np.indices(shape), 0, -1) + 0.5) * side
    gaps, nearest = cKDTree(points).query(voxels, k=4, distance_upper_bound=2 * side)
    found = np.isfinite(gaps)[..., None]
    total = (colours[np.minimum(nearest, len(points) - 1)] * found).sum(-2)
    return np.append(low, side), (total / np.maximum(found.sum(-2), 1)).astype(np.uint8)


def usual_area(mesh: Mesh) -> float:
    """The mean area of the silhouette from all sides, in squared diameters."""
    distance, side = 20 * mesh.diameter, 128
    focal = 10.0 * side
    camera = Camera(intrinsic_matrix(focal, focal, side / 2, side / 2), side, side)
    covered = [
        np.count_nonzero(
            render_depth(mesh, make_pose(turn, [0, 0, distance] - turn @ mesh.centre), camera)
        )
        for turn in random_rotations(np.random.default_rng(0), 24)
    ]
    return float(np.mean(covered)) * (distance / focal / mesh.diameter) ** 2


def surface_arrays(mesh: Mesh) -> dict[str, np.ndarray]:
    arrays = {}
    for name, faces in _FACES.items():
        hull = simplify(Mesh(mesh.vertices, mesh.faces), faces)
        arrays[f"{name}_vertices"] = (hull.vertices - mesh.centre).astype(np.float32)
        arrays[f"{name}_faces"] = hull.faces
    arrays["extent"] = np.array([*mesh.centre, mesh.diameter, usual_area(hull)])
    arrays["paint_box"], arrays["paint_colours"] = _paint(mesh)
    return arrays
