"""A cheap comparison of a pose with the depth image, which spares the verifier hopeless poses."""

from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import (
    FrameArrays,
    depth_at,
    depth_tolerance,
    is_inside,
    project,
)
from synpo_ros.estimation.common.view import ShownPoints, View
from synpo_ros.geometry.vectors import move, row, turn
from synpo_ros.jit import kernel

_ON_SURFACE = 1.5  # depth tolerances
_LEAST_FACING = 0.3  # the cosine below which a surface's slant earns it no more tolerance
# The verifier learns only from poses that pass these, and is asked about no others.
_LEAST_POINTS, _LEAST_VISIBLE, _MOST_SEEN_THROUGH = 10, 0.15, 0.5


class DepthCheck(NamedTuple):
    """How the points of a view compare with the frame.

    Attributes:
        visible: The share that is in the frame, with nothing in front.
        seen_through: The share of readings that lie behind them, which the object would block.
        shown: Those with a reading on them or, without depth, all that are in the frame.
    """

    visible: float
    seen_through: float
    shown: ShownPoints

    @property
    def is_hopeless(self) -> bool:
        too_little = len(self.shown.indices) < _LEAST_POINTS or self.visible < _LEAST_VISIBLE
        return too_little or self.seen_through > _MOST_SEEN_THROUGH


@kernel
def check_depth(arrays: FrameArrays, view: View, pose: np.ndarray, diameter: float) -> DepthCheck:
    total = len(view.points)
    indices, pixels, count = np.empty(total, np.int64), np.empty((total, 2)), 0
    visible, read, through = 0, 0, 0.0
    for i in range(total):
        x, y, z = move(pose, *row(view.points, i))
        u, v = project(arrays, (x, y, z))
        if not is_inside(arrays.rgb, u, v):
            continue
        reading, error = depth_at(arrays.depth, u, v), 0.0
        if reading > 0:
            nx, ny, nz = turn(pose, *row(view.normals, i))
            # A surface seen aslant moves far along the ray for a small error across it.
            facing = max(abs(nx * x + ny * y + nz * z) / z, _LEAST_FACING)
            error = (reading - z) * facing / depth_tolerance(arrays, z, diameter)
            read, through = read + 1, through + min(max(error - _ON_SURFACE, 0.0), 1.0)
        visible += error > -_ON_SURFACE
        if abs(error) < _ON_SURFACE and (reading > 0 or not arrays.has_depth):
            indices[count], pixels[count, 0], pixels[count, 1] = i, u, v
            count += 1
    shown = ShownPoints(indices[:count], pixels[:count])
    return DepthCheck(visible / max(total, 1), through / max(read, 1), shown)
