"""A least-squares term that pulls the regions' centres to the cells that are labelled with them.

As with the surface fragments of EPOS, a cell has several candidate regions.
"""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.least_squares import NormalEquations, add_residual
from synpo_ros.estimation.propose.cell_matching import locate
from synpo_ros.geometry.vectors import Triple, cross, dot, length, minus, move, row, times, unit
from synpo_ros.jit import kernel
from synpo_ros.networks.region_table import RegionTable

MODES = 4  # candidate regions for each cell
_MAX_CORRESPONDENCES = 96  # enough to rank poses, and RANSAC's time grows with them
# In diameters: a region's centre has no weight beyond the first distance from its cell, and is
# usually the second away.
_INLIER_DISTANCE, _LABEL_NOISE = 0.25, 0.05


class Correspondences(NamedTuple):
    """A sample of the cells around the seed, nearest first.

    Attributes:
        votes: (N, regions), what a pose gains by putting each region on the cell.
        modes, odds: (N, MODES), the likeliest regions and their chances.
        near_seed: How many of the cells are probably on the seed's instance.
        rays_only: See `locate`.
    """

    points: np.ndarray
    votes: np.ndarray
    modes: np.ndarray
    odds: np.ndarray
    near_seed: int
    diameter: float
    rays_only: bool


@kernel
def sample_correspondences(
    cells: Cells, nearby: np.ndarray, near_seed: int, diameter: float, rays_only: bool
) -> Correspondences:
    stride = max(len(nearby) / _MAX_CORRESPONDENCES, 1.0)
    count = int(len(nearby) / stride)
    points, votes = np.empty((count, 3)), np.empty((count, cells.regions.shape[1]), np.float32)
    modes, odds = np.zeros((count, MODES), np.int64), np.zeros((count, MODES))
    for i in range(count):
        cell = nearby[int(i * stride)]
        points[i, 0], points[i, 1], points[i, 2] = row(cells.points, cell)
        weight = cells.areas[cell] * cells.objectness[cell] * stride
        for region in range(votes.shape[1]):
            chance, place = cells.regions[cell, region], MODES
            votes[i, region] = weight * math.sqrt(chance)
            while place > 0 and chance > odds[i, place - 1]:
                if place < MODES:
                    modes[i, place], odds[i, place] = modes[i, place - 1], odds[i, place - 1]
                place -= 1
            if place < MODES:
                modes[i, place], odds[i, place] = region, chance
    return Correspondences(
        points, votes, modes, odds, max(int(near_seed / stride), 1), diameter, rays_only
    )


@kernel
def add_label_term(
    equations: NormalEquations,
    table: RegionTable,
    correspondences: Correspondences,
    pose: np.ndarray,
    centre: Triple,
) -> None:
    """Add the residuals of the cells whose labels roughly agree with the pose."""
    anchors, diameter, rays_only = (
        table.anchors,
        correspondences.diameter,
        correspondences.rays_only,
    )
    for i in range(len(correspondences.points)):
        seen = row(correspondences.points, i)
        here, total, mean = locate(table, pose, seen, diameter, rays_only), 0.0, (0.0, 0.0, 0.0)
        for mode in range(MODES):
            region, nearest, best = correspondences.modes[i, mode], np.inf, here
            for image in range(anchors.shape[1]):
                anchor = (
                    anchors[region, image, 0],
                    anchors[region, image, 1],
                    anchors[region, image, 2],
                )
                gap = dot(minus(anchor, here), minus(anchor, here))
                if gap < nearest:
                    nearest, best = gap, anchor
            weight = (
                correspondences.odds[i, mode]
                * max(1 - nearest / (_INLIER_DISTANCE * diameter) ** 2, 0.0) ** 2
            )
            mean, total = minus(mean, times(best, -weight)), total + weight
        if total > 0:
            placed = move(pose, mean[0] / total, mean[1] / total, mean[2] / total)
            if rays_only:
                # Measure the error in the image: in metres, it would shrink as the object neared.
                seen = times(unit(seen), length(placed))
            ray, arm, error = unit(placed), minus(placed, centre), minus(seen, placed)
            across, weight = unit((ray[2], 0.0, -ray[0])), total / (_LABEL_NOISE * diameter) ** 2
            add_residual(equations, arm, across, dot(error, across), weight)
            add_residual(equations, arm, cross(ray, across), dot(error, cross(ray, across)), weight)
            if not rays_only:
                add_residual(equations, arm, ray, dot(error, ray), weight)
