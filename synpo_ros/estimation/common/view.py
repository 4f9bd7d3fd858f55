"""What of an object faces the camera at one pose: surface points, outline and ridgelines."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.surface import ProxyMesh
from synpo_ros.geometry.vectors import move, move_back
from synpo_ros.jit import helper, kernel
from synpo_ros.rendering.raster import place_vertices, rasterise

# The z-buffer has this many pixels to a diameter, whatever the camera.
_RESOLUTION = 56.0
_MAX_SIDE = 160
_EDGE_SPACING = 2.5
_MAX_EDGE_POINTS = 400


class View(NamedTuple):
    """Samples of what is visible.

    Attributes:
        points: (N, 6), evenly spread over the silhouette: position and normal in the mesh's frame.
        edges: (M, 6): position in the mesh's frame, the unit normal in the image (outwards on the
            outline), and 1 on the outline or 0 inside it.
        area: Of the silhouette, in squared diameters.
    """

    points: np.ndarray
    edges: np.ndarray
    area: float


@kernel
def _sample_points(
    hull: ProxyMesh,
    pose: np.ndarray,
    intrinsics: np.ndarray,
    inverse_depth: np.ndarray,
    face_ids: np.ndarray,
    stride: float,
    wanted: int,
) -> np.ndarray:
    points, count, due = np.empty((wanted + 2, 6)), 0, 0.0
    for row in range(inverse_depth.shape[0]):
        for column in range(inverse_depth.shape[1]):
            if face_ids[row, column] < 0:
                continue
            due -= 1
            if due >= 0 or count == len(points):
                continue
            due += stride
            z = 1 / inverse_depth[row, column]
            x, y = (column - intrinsics[2]) / intrinsics[0], (row - intrinsics[3]) / intrinsics[1]
            point = move_back(pose, (x * z, y * z, z))
            for axis in range(3):
                points[count, axis] = point[axis]
                points[count, 3 + axis] = hull.normals[face_ids[row, column], axis]
            count += 1
    return points[:count]


@helper
def _inverse_depth_at(inverse_depth: np.ndarray, x: float, y: float) -> float:
    if 0 <= x < inverse_depth.shape[1] and 0 <= y < inverse_depth.shape[0]:
        return inverse_depth[np.uint32(y), np.uint32(x)]
    return 0.0


@kernel
def _sample_edges(hull: ProxyMesh, placed: np.ndarray, inverse_depth: np.ndarray) -> np.ndarray:
    found, count, due = np.empty((8 * _MAX_EDGE_POINTS, 6)), 0, _EDGE_SPACING / 2
    edges, slack = hull.edges, 0.5 * hull.diameter / _RESOLUTION
    for edge in range(len(edges)):
        a, b = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        one, other = np.uint32(edges[edge, 2]), np.uint32(edges[edge, 3])
        ax, ay = placed[a, 3], placed[a, 4]
        dx, dy = placed[b, 3] - ax, placed[b, 4] - ay
        side = (placed[one, 3] - ax) * dy - (placed[one, 4] - ay) * dx
        # The surface folds away from the camera where both faces lie on one side of the edge.
        folds = side * ((placed[other, 3] - ax) * dy - (placed[other, 4] - ay) * dx) > 0
        if not (folds | (edges[edge, 4] == 1)):
            continue
        length = math.sqrt(dx * dx + dy * dy)
        if length > 2 * _MAX_SIDE:
            continue
        while due < length and count < len(found):
            share = due / length
            due += _EDGE_SPACING
            nx, ny = dy / math.copysign(length, -side), -dx / math.copysign(length, -side)
            x, y = ax + share * dx + 0.5, ay + share * dy + 0.5
            near = (1 - share) / placed[a, 2] + share / placed[b, 2]
            outside = _inverse_depth_at(inverse_depth, x + 0.75 * nx, y + 0.75 * ny)
            inside = _inverse_depth_at(inverse_depth, x - 0.75 * nx, y - 0.75 * ny)
            if min(outside, inside) * (1 / near - slack) > 1 and (
                folds or (outside + inside) / 2 * (1 / near - 2 * slack) > 1
            ):
                continue
            if not folds and min(outside, inside) == 0:
                continue
            share = share / placed[b, 2] / near
            for axis in range(3):
                start = hull.vertices[a, axis]
                found[count, axis] = start + share * (hull.vertices[b, axis] - start)
            found[count, 3], found[count, 4], found[count, 5] = nx, ny, outside == 0
            count += 1
        due -= length
    return found[: count : count // _MAX_EDGE_POINTS + 1].copy()


@kernel
def take_view(hull: ProxyMesh, pose: np.ndarray, wanted: int, with_edges: bool) -> View:
    """About `wanted` visible points. An object that reaches behind the camera has none."""
    distance = move(pose, hull.centre[0], hull.centre[1], hull.centre[2])[2]
    focal = _RESOLUTION * distance / hull.diameter
    intrinsics = np.array([focal, focal, 0.0, 0.0])
    placed = place_vertices(hull.vertices, pose, intrinsics)
    left, right, top, bottom, nearest = np.inf, -np.inf, np.inf, -np.inf, np.inf
    for i in range(len(placed)):
        left, right = min(left, placed[i, 3]), max(right, placed[i, 3])
        top, bottom = min(top, placed[i, 4]), max(bottom, placed[i, 4])
        nearest = min(nearest, placed[i, 2])
    if not (nearest > 0.01 * hull.diameter and max(right - left, bottom - top) < 10 * _MAX_SIDE):
        return View(np.empty((0, 6)), np.empty((0, 6)), 0.0)
    shrink = min(_MAX_SIDE / max(right - left, bottom - top), 1.0)
    for i in range(len(placed)):
        placed[i, 3], placed[i, 4] = (placed[i, 3] - left) * shrink, (placed[i, 4] - top) * shrink
    intrinsics[:2] *= shrink
    intrinsics[2], intrinsics[3] = -left * shrink, -top * shrink
    shape = int((bottom - top) * shrink) + 2, int((right - left) * shrink) + 2
    inverse_depth, face_ids = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
    rasterise(placed, hull.faces, intrinsics, inverse_depth, face_ids, 0)
    covered = 0
    for face in face_ids.ravel():
        covered += int(face >= 0)
    stride = max(covered / wanted, 1.0)
    points = _sample_points(hull, pose, intrinsics, inverse_depth, face_ids, stride, wanted)
    edges = _sample_edges(hull, placed, inverse_depth) if with_edges else np.empty((0, 6))
    return View(points, edges, covered / (_RESOLUTION * shrink) ** 2)
