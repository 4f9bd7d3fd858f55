"""Lowers bodies onto a table one after another, so that they touch and do not overlap."""

import numpy as np

from synpo_ros.geometry.vectors import turn
from synpo_ros.jit import helper, kernel


@helper
def _cell(heights: np.ndarray, side: float, x: float, y: float) -> tuple[int, int]:
    last = len(heights) - 1.0
    row, column = y / side + last / 2 + 0.5, x / side + last / 2 + 0.5
    return int(min(max(row, 0.0), last)), int(min(max(column, 0.0), last))


@kernel
def _lower(
    heights: np.ndarray, side: float, points: np.ndarray, shape: np.ndarray, spots: np.ndarray
) -> np.ndarray:
    turned = np.empty((len(points), 3))
    for i in range(len(points)):
        turned[i, 0], turned[i, 1], turned[i, 2] = turn(
            shape, points[i, 0], points[i, 1], points[i, 2]
        )
    best = np.full(3, np.inf)
    for spot in spots:
        lift = -np.inf
        for i in range(len(turned)):
            cell = _cell(heights, side, spot[0] + turned[i, 0], spot[1] + turned[i, 1])
            lift = max(lift, heights[cell] - turned[i, 2])
        if lift < best[2]:
            best[0], best[1], best[2] = spot[0], spot[1], lift
    for i in range(len(turned)):
        cell = _cell(heights, side, best[0] + turned[i, 0], best[1] + turned[i, 1])
        heights[cell] = max(heights[cell], best[2] + turned[i, 2])
    return best


class Pile:
    """A height map of all that lies within `radius` of the origin, on the plane z = 0."""

    def __init__(self, radius: float, cell: float) -> None:
        self._cell = cell
        self._heights = np.zeros((2 * int(radius / cell) + 1,) * 2)

    def drop(self, points: np.ndarray, shape: np.ndarray, spots: np.ndarray) -> np.ndarray:
        """Lower a body at whichever of the (N, 2) `spots` lets it sink deepest.

        Args:
            points: (P, 3) on the body's surface, about its centre, closer together than a cell.
            shape: 3x3, how the body is turned and stretched.

        Returns:
            Where its centre comes to rest.
        """
        return _lower(self._heights, self._cell, points, np.ascontiguousarray(shape), spots)
