"""Which point of the object a cell shows at a given pose."""

import numpy as np

from synpo_ros.estimation.common.cells import Cells, within_x
from synpo_ros.geometry.vectors import Triple, minus, move_back, row, times, unit
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.region_table import RegionTable, look_up

# In diameters: how near a point must be to count as on the surface, and to end a ray's march.
ON_SURFACE, _HIT = 0.05, 0.017
_GRID_MARGIN = 0.07  # diameters of empty space at the distance grid's border, which a ray skips


@helper
def _sphere_trace(table: RegionTable, eye: Triple, ray: Triple, diameter: float) -> Triple:
    """Where a ray first meets the surface or, if it misses, comes nearest to it.

    This is sphere tracing: each step is as long as the distance grid says is free.
    """
    box, shape = table.box, table.gaps.shape
    enter, leave = 0.0, np.inf
    for axis in range(3):
        low = (box[axis] - eye[axis]) / ray[axis]
        high = (box[axis] + shape[axis] * box[3] - eye[axis]) / ray[axis]
        enter, leave = max(enter, min(low, high)), min(leave, max(low, high))
    along, nearest, best = enter + _GRID_MARGIN * diameter, 1.0, eye
    while along < leave and nearest > _HIT:
        point = minus(eye, times(ray, -along))
        gap = look_up(table, point)[1]
        if gap < nearest:
            nearest, best = gap, point
        along += max(gap, _HIT) * diameter
    return best


@helper
def locate(
    table: RegionTable, pose: np.ndarray, point: Triple, diameter: float, rays_only: bool
) -> Triple:
    """A cell's point in the mesh's frame.

    Args:
        rays_only: Whether the point's depth is unknown, so that only its ray is used.
    """
    here = move_back(pose, point)
    if not rays_only:
        return here
    eye = move_back(pose, (0.0, 0.0, 0.0))
    return _sphere_trace(table, eye, unit(minus(here, eye)), diameter)


@kernel
def match_cells(
    table: RegionTable, cells: Cells, pose: np.ndarray, diameter: float, rays_only: bool
) -> np.ndarray:
    """For each cell, the network's chance of the region that the pose puts there; -1 if none."""
    chances, first, last = np.full(len(cells.points), -1.0, np.float32), 0, len(cells.points)
    if not rays_only:
        middle, reach = pose[0, 3], 0.0  # along x, of the distance grid's box
        for axis in range(3):
            half = table.gaps.shape[axis] * table.box[3] / 2
            middle += pose[0, axis] * (table.box[axis] + half)
            reach += abs(pose[0, axis]) * half
        first, last = within_x(cells.points, middle, reach)
    for i in range(first, last):
        region, gap = look_up(table, locate(table, pose, row(cells.points, i), diameter, rays_only))
        if gap < ON_SURFACE:
            chances[i] = cells.regions[i, region]
    return chances
