"""Notices depth that is measured along each ray, as some simulators and sensors give it."""

import math

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays
from synpo_ros.jit import kernel

_PROBES = 24  # lines across the image, and as many down it, in each direction
# A line is straight if it bends by less than this share of the gap between the two readings of it.
_FLAT = 0.25
_LEAST_FLAT = 0.1  # of the lines that have readings


@kernel
def _count_flat(arrays: FrameArrays) -> tuple[int, int, int]:
    """Of lines across the image: those read, those straight if depth is z, and if it is range."""
    depth, read, as_z, as_range = arrays.depth, 0, 0, 0
    height, width = depth.shape
    reach = min(height, width) // 4
    for probe in range(2 * _PROBES**2):
        dx, dy = (reach, 0) if probe % 2 else (0, reach)
        x = dx + (probe // 2 % _PROBES) * (width - 2 * dx) // _PROBES
        y = dy + (probe // 2 // _PROBES) * (height - 2 * dy) // _PROBES
        # On a plane 1 / z is linear in the image, so its second difference is 0.
        bend, bend_of_range, nearest = 0.0, 0.0, np.inf
        for step, weight in (-1, 1.0), (0, -2.0), (1, 1.0):
            u, v = x + step * dx, y + step * dy
            reading = max(depth[v, u], 1e-12)
            squares = ((u - arrays.cx) / arrays.fx) ** 2 + ((v - arrays.cy) / arrays.fy) ** 2
            bend, nearest = bend + weight / reading, min(nearest, reading)
            bend_of_range += weight * math.sqrt(1 + squares) / reading
        if nearest > 1e-9:
            slack = _FLAT * abs(bend_of_range - bend)
            read, as_z = read + 1, as_z + (abs(bend) < slack)
            as_range += abs(bend_of_range) < slack
    return read, as_z, as_range


def holds_range(arrays: FrameArrays) -> bool:
    """Whether tables and walls are flat only if depth is read as the distance along each ray."""
    read, as_z, as_range = _count_flat(arrays)
    return as_range > 8 * as_z + _LEAST_FLAT * read + _PROBES
