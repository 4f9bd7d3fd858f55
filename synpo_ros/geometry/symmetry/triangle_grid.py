"""Finds the triangle nearest to a point, for a mesh of diameter 1 around the origin."""

from typing import NamedTuple

import numpy as np

from synpo_ros.jit import kernel

REACH = 0.025  # the farthest that a triangle is looked up
SPAN = 1.0  # no point is farther from the origin
_CELLS = 50  # along each side


class TriangleGrid(NamedTuple):
    """Each cell's triangles are `members[starts[cell] : starts[cell + 1]]`."""

    corners: np.ndarray
    normals: np.ndarray
    starts: np.ndarray
    members: np.ndarray


def make_grid(corners: np.ndarray, normals: np.ndarray) -> TriangleGrid:
    starts = np.zeros(_CELLS**3 + 1, np.int64)
    _fill_cells(corners, normals, starts, np.zeros(0, np.int32))
    starts = np.cumsum(starts)
    members = np.zeros(starts[-1], np.int32)
    _fill_cells(corners, normals, starts, members)
    return TriangleGrid(corners, normals, starts, members)


@kernel
def _fill_cells(
    corners: np.ndarray, normals: np.ndarray, starts: np.ndarray, members: np.ndarray
) -> None:
    """Count the triangles within reach of each cell; given room in `members`, list them."""
    size = 2 * SPAN / _CELLS
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for face in range(len(corners)):
        a, b, c, n = corners[face, 0], corners[face, 1], corners[face, 2], normals[face]
        for k in range(3):
            low[k] = max(int((min(a[k], b[k], c[k]) - REACH + SPAN) / size), 0)
            high[k] = min(int((max(a[k], b[k], c[k]) + REACH + SPAN) / size) + 1, _CELLS)
        for i in range(low[0], high[0]):
            for j in range(low[1], high[1]):
                for k in range(low[2], high[2]):
                    x, y, z = (i + 0.5) * size, (j + 0.5) * size, (k + 0.5) * size
                    if _distance(x - SPAN, y - SPAN, z - SPAN, corners, n, face) > (
                        REACH + 0.87 * size
                    ):
                        continue
                    cell = (i * _CELLS + j) * _CELLS + k
                    if len(members):
                        starts[cell] -= 1
                        members[starts[cell]] = face
                    else:
                        starts[cell] += 1


@kernel
def _distance(x: float, y: float, z: float, corners: np.ndarray, n: np.ndarray, face: int) -> float:
    """From a point to a triangle whose corners run anticlockwise about the unit normal `n`."""
    inside, nearest, height = True, np.inf, 0.0
    for side in range(3):
        a, b = corners[face, side], corners[face, (side + 1) % 3]
        ex, ey, ez = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        px, py, pz = x - a[0], y - a[1], z - a[2]
        height = abs(px * n[0] + py * n[1] + pz * n[2])
        if (ey * pz - ez * py) * n[0] + (ez * px - ex * pz) * n[1] + (ex * py - ey * px) * n[2] < 0:
            inside = False
            t = min(max((px * ex + py * ey + pz * ez) / (ex * ex + ey * ey + ez * ez), 0.0), 1.0)
            nearest = min(nearest, (px - t * ex) ** 2 + (py - t * ey) ** 2 + (pz - t * ez) ** 2)
    return height if inside else np.sqrt(nearest)


@kernel
def nearest_faces(
    points: np.ndarray,
    directions: np.ndarray,
    grid: TriangleGrid,
    reach: np.ndarray,
    cosine: float,
    enough: float,
    allowed: int,
) -> np.ndarray:
    """For each point the nearest triangle within its `reach` that faces like it, or -1.

    Any triangle nearer than `enough` will do. Gives up, with the results so far, after `allowed`
    misses.
    """
    corners, normals, starts, members = grid
    found = np.full(len(points), -1, np.int64)
    for index in range(len(points)):
        p, d, cell, best = points[index], directions[index], 0, reach[index]
        for k in range(3):
            cell = cell * _CELLS + min(max(int((p[k] / SPAN + 1) * _CELLS / 2), 0), _CELLS - 1)
        for slot in range(starts[cell], starts[cell + 1]):
            face = members[slot]
            n = normals[face]
            if abs(n[0] * d[0] + n[1] * d[1] + n[2] * d[2]) >= cosine:
                distance = _distance(p[0], p[1], p[2], corners, n, face)
                if distance < best:
                    best, found[index] = distance, face
                    if best < enough:
                        break
        if found[index] < 0:
            allowed -= 1
            if allowed < 0:
                return found[: index + 1]
    return found
