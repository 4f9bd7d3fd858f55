"""What of an object faces the camera at one pose: surface points, outline and ridgelines."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import back_project
from synpo_ros.estimation.common.surface import ProxyMesh
from synpo_ros.geometry.vectors import move, move_back
from synpo_ros.jit import helper, kernel
from synpo_ros.rendering.raster import place_vertices, rasterise

# The z-buffer has this many pixels to a diameter, whatever the camera.
_RESOLUTION = 56.0
_MAX_SIDE = 160
_EDGE_SPACING = 2.5  # pixels of the z-buffer
_MAX_EDGE_POINTS = 400
_DEPTH, _COLUMN, _ROW = 2, 3, 4  # the columns of `place_vertices`


class EdgePoints(NamedTuple):
    """Points along the visible outline and ridgelines.

    Attributes:
        points: (M, 3) in the mesh's frame.
        normals: (M, 2), unit vectors across the edge in the image, outwards on the outline.
        on_outline: (M,), False for an edge inside the silhouette.
    """

    points: np.ndarray
    normals: np.ndarray
    on_outline: np.ndarray


class View(NamedTuple):
    """Samples of the surface that is visible at one pose.

    Attributes:
        points, normals: (N, 3) in the mesh's frame, evenly spread over the silhouette.
        area: Of the silhouette, in squared diameters.
    """

    points: np.ndarray
    normals: np.ndarray
    edges: EdgePoints
    area: float


class ShownPoints(NamedTuple):
    """The points of a view that a frame shows.

    Attributes:
        indices: (K,) into `View.points`.
        pixels: (K, 2), their columns and rows.
    """

    indices: np.ndarray
    pixels: np.ndarray


@kernel
def _blank_edges(count: int) -> EdgePoints:
    return EdgePoints(np.empty((count, 3)), np.empty((count, 2)), np.empty(count, np.bool_))


@kernel
def _sample_points(
    proxy: ProxyMesh,
    pose: np.ndarray,
    intrinsics: np.ndarray,
    inverse_depth: np.ndarray,
    face_ids: np.ndarray,
    stride: float,
    wanted: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The point and the normal at every `stride`-th covered pixel of the z-buffer."""
    points, normals, count, due = np.empty((wanted + 2, 3)), np.empty((wanted + 2, 3)), 0, 0.0
    for row in range(inverse_depth.shape[0]):
        for column in range(inverse_depth.shape[1]):
            if face_ids[row, column] < 0:
                continue
            due -= 1
            if due >= 0 or count == len(points):
                continue
            due += stride
            z = 1 / inverse_depth[row, column]
            point = move_back(pose, back_project(intrinsics, column, row, z))
            for axis in range(3):
                points[count, axis] = point[axis]
                normals[count, axis] = proxy.normals[face_ids[row, column], axis]
            count += 1
    return points[:count], normals[:count]


@helper
def _inverse_depth_at(inverse_depth: np.ndarray, x: float, y: float) -> float:
    if 0 <= x < inverse_depth.shape[1] and 0 <= y < inverse_depth.shape[0]:
        return inverse_depth[np.uint32(y), np.uint32(x)]
    return 0.0


@kernel
def _sample_edges(proxy: ProxyMesh, placed: np.ndarray, inverse_depth: np.ndarray) -> EdgePoints:
    """Walk along the contour edges and ridgelines, and keep what the z-buffer does not hide."""
    points, normals, on_outline = _blank_edges(8 * _MAX_EDGE_POINTS)
    ends, wings, is_ridge = proxy.edges
    count, due, slack = 0, _EDGE_SPACING / 2, 0.5 * proxy.diameter / _RESOLUTION
    for edge in range(len(ends)):
        a, b = np.uint32(ends[edge, 0]), np.uint32(ends[edge, 1])
        one, other = np.uint32(wings[edge, 0]), np.uint32(wings[edge, 1])
        ax, ay = placed[a, _COLUMN], placed[a, _ROW]
        dx, dy = placed[b, _COLUMN] - ax, placed[b, _ROW] - ay
        side = (placed[one, _COLUMN] - ax) * dy - (placed[one, _ROW] - ay) * dx
        # The surface folds away from the camera where both faces lie on one side of the edge.
        folds = side * ((placed[other, _COLUMN] - ax) * dy - (placed[other, _ROW] - ay) * dx) > 0
        if not (folds | is_ridge[edge]):
            continue
        length = math.sqrt(dx * dx + dy * dy)
        if length > 2 * _MAX_SIDE:
            continue
        while due < length and count < len(points):
            share = due / length
            due += _EDGE_SPACING
            nx, ny = dy / math.copysign(length, -side), -dx / math.copysign(length, -side)
            x, y = ax + share * dx + 0.5, ay + share * dy + 0.5
            near = (1 - share) / placed[a, _DEPTH] + share / placed[b, _DEPTH]
            outside = _inverse_depth_at(inverse_depth, x + 0.75 * nx, y + 0.75 * ny)
            inside = _inverse_depth_at(inverse_depth, x - 0.75 * nx, y - 0.75 * ny)
            if min(outside, inside) * (1 / near - slack) > 1 and (
                folds or (outside + inside) / 2 * (1 / near - 2 * slack) > 1
            ):
                continue
            if not folds and min(outside, inside) == 0:
                continue
            share = share / placed[b, _DEPTH] / near
            for axis in range(3):
                start = proxy.vertices[a, axis]
                points[count, axis] = start + share * (proxy.vertices[b, axis] - start)
            normals[count, 0], normals[count, 1], on_outline[count] = nx, ny, outside == 0
            count += 1
        due -= length
    kept = slice(0, count, count // _MAX_EDGE_POINTS + 1)
    return EdgePoints(points[kept].copy(), normals[kept].copy(), on_outline[kept].copy())


@kernel
def take_view(proxy: ProxyMesh, pose: np.ndarray, wanted: int, with_edges: bool) -> View:
    """Sample about `wanted` visible points. An object that reaches behind the camera has none."""
    distance = move(pose, proxy.centre[0], proxy.centre[1], proxy.centre[2])[2]
    focal = _RESOLUTION * distance / proxy.diameter
    intrinsics = np.array([focal, focal, 0.0, 0.0])
    placed = place_vertices(proxy.vertices, pose, intrinsics)
    left, right, top, bottom, nearest = np.inf, -np.inf, np.inf, -np.inf, np.inf
    for i in range(len(placed)):
        left, right = min(left, placed[i, _COLUMN]), max(right, placed[i, _COLUMN])
        top, bottom = min(top, placed[i, _ROW]), max(bottom, placed[i, _ROW])
        nearest = min(nearest, placed[i, _DEPTH])
    if not (nearest > 0.01 * proxy.diameter and max(right - left, bottom - top) < 10 * _MAX_SIDE):
        return View(np.empty((0, 3)), np.empty((0, 3)), _blank_edges(0), 0.0)
    shrink = min(_MAX_SIDE / max(right - left, bottom - top), 1.0)
    for i in range(len(placed)):
        placed[i, _COLUMN], placed[i, _ROW] = (
            (placed[i, _COLUMN] - left) * shrink,
            (placed[i, _ROW] - top) * shrink,
        )
    intrinsics[:2] *= shrink
    intrinsics[2], intrinsics[3] = -left * shrink, -top * shrink
    shape = int((bottom - top) * shrink) + 2, int((right - left) * shrink) + 2
    inverse_depth, face_ids = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
    rasterise(placed, proxy.faces, intrinsics, inverse_depth, face_ids, 0)
    covered = 0
    for face in face_ids.ravel():
        covered += int(face >= 0)
    stride = max(covered / wanted, 1.0)
    points, normals = _sample_points(
        proxy, pose, intrinsics, inverse_depth, face_ids, stride, wanted
    )
    edges = _sample_edges(proxy, placed, inverse_depth) if with_edges else _blank_edges(0)
    return View(points, normals, edges, covered / (_RESOLUTION * shrink) ** 2)
