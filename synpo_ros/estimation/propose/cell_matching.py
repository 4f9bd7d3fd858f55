"""Which point of the object a cell shows at a given pose."""

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.geometry.vectors import Triple, minus, move_back, row, times, unit
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.region_table import RegionTable, look_up

# In diameters.
ON_SURFACE, _HIT = 0.05, 0.017


@helper
def _trace(table: RegionTable, eye: Triple, ray: Triple, diameter: float) -> Triple:
    """Where a ray first meets the surface or, if it misses, comes nearest to it."""
    box, shape = table.box, table.gaps.shape
    enter, leave = 0.0, np.inf
    for axis in range(3):
        low = (box[axis] - eye[axis]) / ray[axis]
        high = (box[axis] + shape[axis] * box[3] - eye[axis]) / ray[axis]
        enter, leave = max(enter, min(low, high)), min(leave, max(low, high))
    along, nearest, best = enter + 0.07 * diameter, 1.0, eye
    while along < leave and nearest > _HIT:
        point = minus(eye, times(ray, -along))
        gap = look_up(table, point)[1]
        if gap < nearest:
            nearest, best = gap, point
        along += max(gap, _HIT) * diameter
    return best


@helper
def locate(table: RegionTable, pose: np.ndarray, point: Triple, traced: float) -> Triple:
    """A cell's point in the mesh's frame.

    Args:
        traced: 0 if the point was measured. If only its ray was, the object's diameter.
    """
    here = move_back(pose, point)
    if not traced:
        return here
    eye = move_back(pose, (0.0, 0.0, 0.0))
    return _trace(table, eye, unit(minus(here, eye)), traced)


@kernel
def match_cells(table: RegionTable, cells: Cells, pose: np.ndarray, traced: float) -> np.ndarray:
    """For each cell, the network's chance of the region that the pose puts there; -1 if none."""
    chances = np.full(len(cells.points), -1.0)
    for i in range(len(chances)):
        region, gap = look_up(table, locate(table, pose, row(cells.points, i), traced))
        if gap < ON_SURFACE:
            chances[i] = cells.regions[i, region]
    return chances
