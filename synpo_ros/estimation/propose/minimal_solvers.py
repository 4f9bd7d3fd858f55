"""Poses from three points: RANSAC's minimal solvers."""

import math

import numpy as np

from synpo_ros.geometry.vectors import Triple, cross, dot, length, minus, row, times, unit
from synpo_ros.jit import helper


@helper
def _axes(corners: np.ndarray) -> tuple[Triple, Triple, Triple]:
    """An orthonormal frame that moves with a triangle."""
    x = unit(minus(row(corners, 1), row(corners, 0)))
    # Corners in line leave the turn about that line open. A slight skew picks one, or the frame
    # would collapse.
    third = minus(row(corners, 2), row(corners, 0))
    z = unit(cross(x, minus(third, times((0.31, 0.53, 0.79), 1e-7 * length(third)))))
    return x, cross(z, x), z


@helper
def align(model: np.ndarray, seen: np.ndarray, pose: np.ndarray) -> None:
    """Fill in the pose that lays the triangle `model` on the triangle `seen`."""
    start, end = _axes(model), _axes(seen)
    for i in range(3):
        pose[i, 3] = (seen[0, i] + seen[1, i] + seen[2, i]) / 3
        for j in range(3):
            pose[i, j] = end[0][i] * start[0][j] + end[1][i] * start[1][j] + end[2][i] * start[2][j]
            pose[i, 3] -= pose[i, j] * (model[0, j] + model[1, j] + model[2, j]) / 3


@helper
def weak_perspective_p3p(model: np.ndarray, seen: np.ndarray, side: float) -> float:
    """Slide the corners of `seen` along their rays until it has the shape of `model`.

    This is P3P under weak perspective. Its two answers are mirror images in depth, and the sign of
    `side` picks one. Returns the first corner's distance.
    """
    rays = unit(row(seen, 0)), unit(row(seen, 1)), unit(row(seen, 2))
    a, b = minus(rays[1], rays[0]), minus(rays[2], rays[0])
    p, q = minus(row(model, 1), row(model, 0)), minus(row(model, 2), row(model, 0))
    aa, bb, ab, pp, qq, pq = dot(a, a), dot(b, b), dot(a, b), dot(p, p), dot(q, q), dot(p, q)
    # A quadratic in the squared distance; the larger root would stretch the triangle.
    half = (pp * bb + qq * aa) / 2 - pq * ab
    constant = pp * qq - pq * pq
    squared = constant / (half + math.sqrt(abs(half**2 - constant * (aa * bb - ab * ab))) + 1e-30)
    first = math.copysign(math.sqrt(abs(pp - squared * aa)), side)
    second = math.copysign(math.sqrt(abs(qq - squared * bb)), side * (pq - squared * ab))
    distance = math.sqrt(abs(squared))
    for corner, farther in enumerate((0.0, first, second)):
        for axis in range(3):
            seen[corner, axis] = rays[corner][axis] * (distance + farther - (first + second) / 3)
    return distance
