"""How a mesh comes to rest on a table."""

import math

import numpy as np
from scipy.spatial import ConvexHull

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.topology import area_vectors
from synpo_ros.geometry.transforms import rotation_between


def resting_rotations(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """How the object can lie on a table, likeliest first.

    Returns:
        Rotations (N, 3, 3) from the mesh's frame to a world with z up, and the chance (N,) of each
        when the object is set down in a random orientation and topples until it is stable.
    """
    # The surface's centroid stands in for the centre of mass, which an open mesh does not have.
    areas = np.linalg.norm(area_vectors(mesh.vertices, mesh.faces), axis=1)
    centroid = areas @ mesh.vertices[mesh.faces].mean(1) / areas.sum()
    hull = ConvexHull((mesh.vertices - centroid) / mesh.diameter, qhull_options="QJ")
    corners, normals = hull.points[hull.simplices], hull.equations[:, :3]
    ends = _topple(corners, normals, -hull.equations[:, 3], hull.neighbors)
    chances = np.bincount(ends, _solid_angles(corners), len(ends))
    downs, totals = [], []
    while chances.any():  # the facets of one flat side are one way to lie
        down = normals[chances.argmax()]
        alike = normals @ down > math.cos(math.radians(3))
        downs.append(down)
        totals.append(chances[alike].sum())
        chances[alike] = 0
    order = np.argsort(totals)[::-1]
    rotations = [rotation_between(downs[i], np.array([0.0, 0.0, -1.0])) for i in order]
    return np.array(rotations), np.array(totals)[order] / sum(totals)


def _topple(
    corners: np.ndarray, normals: np.ndarray, heights: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """For each facet of a convex hull about the origin, the facet on which it ends up lying."""
    start, end = np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)  # opposite each corner
    outwards = np.cross(end - start, normals[:, None])
    outwards *= np.sign(((start - corners) * outwards).sum(2, keepdims=True))
    overhangs = -(start * outwards).sum(2) / (np.linalg.norm(outwards, axis=2) + 1e-30)
    facets = np.arange(len(corners))
    following = neighbours[facets, overhangs.argmax(1)]
    rolls = (overhangs.max(1) > 0) & (heights[following] < heights + 1e-6)
    ends = np.where(rolls, following, facets)
    for _ in range(len(ends).bit_length()):
        ends = ends[ends]
    return ends


def _solid_angles(corners: np.ndarray) -> np.ndarray:
    """The solid angle of each triangle from the origin (Van Oosterom and Strackee's formula)."""
    rays = corners / (np.linalg.norm(corners, axis=2, keepdims=True) + 1e-30)
    cosines = (rays * np.roll(rays, 1, axis=1)).sum((1, 2))
    return 2 * np.arctan2(np.abs(np.linalg.det(rays)), 1 + cosines)
