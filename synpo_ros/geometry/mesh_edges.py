"""How a mesh's faces meet: edges, creases and normals. None of it relies on winding."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.topology import area_vectors
from synpo_ros.jit import kernel

CREASE_ANGLE = math.radians(35)


class MeshEdges(NamedTuple):
    """One row for each edge. Vertices at the same place count as one.

    Attributes:
        ends: (E, 2) int32 vertices.
        wings: (E, 2) int32, the third vertex of each face. A border has the same one twice.
        bends: (E,) radians: 0 where the two faces are coplanar, pi at a border.
    """

    ends: np.ndarray
    wings: np.ndarray
    bends: np.ndarray


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _welded_faces(mesh: Mesh) -> np.ndarray:
    # A texture's seams split vertices where the surface itself is whole.
    _, first, same = np.unique(mesh.vertices, axis=0, return_index=True, return_inverse=True)
    return first[same.ravel()][mesh.faces].astype(np.int32)


def face_normals(mesh: Mesh) -> np.ndarray:
    """(F, 3) unit normals, pointing to either side."""
    return _unit(area_vectors(mesh.vertices, mesh.faces))


def find_edges(mesh: Mesh) -> MeshEdges:
    sides = _welded_faces(mesh)[:, [0, 1, 2, 1, 2, 0, 2, 0, 1]].reshape(-1, 3)
    ends = np.sort(sides[:, :2], axis=1)
    keys = ends[:, 0].astype(np.int64) * len(mesh.vertices) + ends[:, 1]
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    first, last = order[starts], order[np.append(starts[1:], len(order)) - 1]
    ends, wings = ends[first], np.stack([sides[first, 2], sides[last, 2]], axis=1)
    origin = mesh.vertices[ends[:, :1]]
    across = _unit(np.cross(mesh.vertices[ends[:, 1:]] - origin, mesh.vertices[wings] - origin))
    bends = np.arccos(np.clip(-(across[:, 0] * across[:, 1]).sum(1), -1, 1))
    return MeshEdges(ends, wings, bends)


@kernel
def _blend_normals(
    normals: np.ndarray, areas: np.ndarray, corners: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    blended = np.zeros((len(corners), 3), np.float32)
    smooth = math.cos(CREASE_ANGLE)
    for vertex in range(len(starts) - 1):
        around = corners[starts[vertex] : starts[vertex + 1]]
        for corner in around:
            for other in around:
                face, neighbour = corner // 3, other // 3
                agreement = 0.0
                for axis in range(3):
                    agreement += normals[face, axis] * normals[neighbour, axis]
                if abs(agreement) > smooth:
                    weight = math.copysign(areas[neighbour], agreement)
                    for axis in range(3):
                        blended[corner, axis] += weight * normals[neighbour, axis]
    return blended


def corner_normals(mesh: Mesh) -> np.ndarray:
    """(F, 3, 3) float32 unit normals: smooth over curved surfaces and sharp at creases."""
    vertices = _welded_faces(mesh).ravel()
    corners = np.argsort(vertices, kind="stable")
    starts = np.searchsorted(vertices[corners], np.arange(len(mesh.vertices) + 1))
    normals = area_vectors(mesh.vertices, mesh.faces)
    areas = np.linalg.norm(normals, axis=1)
    blended = _blend_normals(_unit(normals), areas / areas.max(), corners, starts)
    return _unit(blended).astype(np.float32).reshape(-1, 3, 3)
