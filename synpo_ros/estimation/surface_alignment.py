"""Proposals from shape alone, where the network sees the object but cannot name its regions.

That is so of rare views, such as a sheet seen nearly edge-on. One measured point and its normal fix
a pose but for which point of the mesh it is and a turn about the normal, and all are tried.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from synpo_ros.estimation.common.cells import Cells, cells_near, density
from synpo_ros.estimation.common.frame_arrays import FrameArrays, back_project, depth_at, project
from synpo_ros.estimation.common.pose_metric import PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.common.view import take_view
from synpo_ros.estimation.propose.cell_matching import match_cells
from synpo_ros.estimation.refine.refinement import NEAR_STAGES, refine
from synpo_ros.geometry.mesh import sphere_directions
from synpo_ros.geometry.symmetry.group import Symmetry, about_point, turns_about
from synpo_ros.geometry.transforms import make_pose, rotation_between
from synpo_ros.geometry.vectors import compose, move, move_back, row
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.region_table import RegionTable, look_up

_TURNS = 24
# In diameters: between the points of the mesh that are tried, and the radius of a measured plane.
_SPACING, _PLANE_RADIUS = 0.08, 0.06
# In diameters: cells within these distances of a seed are probably on its instance, and may be.
_SEED_RADIUS, _REACH = 0.3, 0.7
# A cell counts if its objectness is above this. Such cells must cover this share of the usual
# silhouette around a seed.
_OBJECTNESS, _LEAST_AREA = 0.4, 0.12
# How many cells and points of the mesh score a pose, and how far off they may be in diameters:
# first for every pose, then for the best few after refinement.
_ROUGH, _FINE = (14, 0.08), (150, 0.04)
_RANKED, _REFINED, _STARTS = 40, 7, 2
_SEEDS_PER_RANKING = 2000  # more than these are not ranked anew for each proposal
_CONTENDER = 0.7  # of the best score so far
_SEEN_THROUGH = 2.5  # usual silhouettes that a pose loses if all of it would be seen through
_UP, _ODD = np.array([0.0, 0.0, 1.0]), np.array([0.31, 0.53, 0.79])


@helper
def _agreement(
    table: RegionTable,
    arrays: FrameArrays,
    pose: np.ndarray,
    cells: np.ndarray,
    probes: np.ndarray,
    limits: tuple[float, float, float],
    least: float,
) -> float:
    """The area of the cells that lie on the mesh, less a cost for its points in free space.

    Args:
        cells: (N, 4), the point and area of each.
        limits: The tolerance in diameters and in metres, and the cost of all the `probes`.
        least: The work stops once the result is sure to be below this.
    """
    total = 0.0
    for i in range(len(cells)):
        total += cells[i, 3]
    for i in range(len(cells)):
        gap = look_up(table, move_back(pose, row(cells, i)))[1]
        total -= cells[i, 3] * min((gap / limits[0]) ** 2, 1.0)
        if total < least:
            return -np.inf
    for i in range(len(probes)):
        point = move(pose, *row(probes, i))
        u, v = project(arrays, point)
        total -= (depth_at(arrays.depth, u, v) > point[2] + limits[1]) * limits[2] / len(probes)
        if total < least:
            return -np.inf
    return total


@kernel
def _agreements(
    table: RegionTable,
    arrays: FrameArrays,
    placements: np.ndarray,
    to_point: np.ndarray,
    cells: np.ndarray,
    probes: np.ndarray,
    limits: tuple[float, float, float],
) -> np.ndarray:
    """Of each pose `placements[i] @ to_point[j]`."""
    totals, pose = np.empty((len(placements), len(to_point))), np.eye(4)
    best = 0.0
    for i in range(len(placements)):
        for j in range(len(to_point)):
            compose(placements[i], to_point[j], pose)
            totals[i, j] = _agreement(table, arrays, pose, cells, probes, limits, _CONTENDER * best)
            best = max(best, totals[i, j])
    return totals


@kernel
def _plane_at(arrays: FrameArrays, seed: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """The readings around a point as (N, 3), and the share of the places that gave one."""
    x, y = project(arrays, (seed[0], seed[1], seed[2]))
    step, points, count = max(radius * arrays.fx / seed[2] / 3, 1.0), np.empty((49, 3)), 0
    for down, across in np.ndindex(7, 7):
        u, v = np.rint(x + (across - 3) * step), np.rint(y + (down - 3) * step)
        z = depth_at(arrays.depth, u, v)
        if abs(z - seed[2]) < 3 * radius:
            point = back_project((arrays.fx, arrays.fy, arrays.cx, arrays.cy), u, v, z)
            points[count, 0], points[count, 1], points[count, 2] = point
            count += 1
    return points[:count], count / 49


def _flattest(arrays: FrameArrays, seeds: np.ndarray, radius: float) -> np.ndarray | None:
    """A frame on the flattest surface at any of the seeds, whose z axis faces the camera."""
    best, least = None, np.inf
    for seed in seeds:
        points, share = _plane_at(arrays, seed, radius)
        if share > 0.3:
            spreads, axes = np.linalg.eigh(np.cov(points.T))
            if (roughness := (spreads[0] / (spreads[1] + 1e-20) + 0.01) / share**2) < least:
                normal = -math.copysign(1, axes[:, 0] @ seed) * axes[:, 0]
                best, least = make_pose(rotation_between(_UP, normal), points.mean(0)), roughness
    return best


class SurfaceAligner:
    """For one object, whose labels have the `symmetry`."""

    def __init__(self, surface: Surface, table: RegionTable, symmetry: Symmetry) -> None:
        self._surface, self._table, self._symmetry = surface, table, symmetry
        self._diameter = surface.fine.diameter
        self._metric = PoseMetric(surface.rough.vertices, self._diameter, symmetry)
        self._turns = about_point(turns_about(_UP, _TURNS), np.zeros(3))

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Points in a random order, and for each the transform to a frame with z as its normal.

        They come from views, since a mesh's winding need not tell its outside.
        """
        mesh, found = self._surface.rough, []
        for direction in sphere_directions(20):
            rotation = rotation_between(direction, _UP)
            pose = make_pose(rotation, 9 * self._diameter * _UP - rotation @ mesh.centre)
            view = take_view(mesh, pose, 250, False)
            outward = view.normals * np.where(view.normals @ direction > 0, -1, 1)[:, None]
            found.append(np.column_stack([view.points, outward]))
        every = np.random.default_rng(0).permutation(np.concatenate(found))
        # Of the points that look alike, only the one farthest in some odd direction is needed.
        images = self._symmetry.transforms()
        chosen = images[
            (every[:, :3] @ (_ODD @ images[:, :3, :3]).T + images[:, :3, 3] @ _ODD).argmax(1)
        ]
        folded = (every.reshape(-1, 2, 3) @ chosen[:, :3, :3].swapaxes(1, 2)).reshape(-1, 6)
        folded[:, :3] += chosen[:, :3, 3]
        keys = np.rint(folded / np.repeat([_SPACING * self._diameter, 1.4], 3)).astype(int)
        kept = folded[np.sort(np.unique(keys @ 64 ** np.arange(6), return_index=True)[1])]
        turns = [rotation_between(normal, _UP) for normal in kept[:, 3:]]
        to_point = [make_pose(turn, -turn @ point) for turn, point in zip(turns, kept[:, :3])]
        return every[:, :3].copy(), np.array(to_point)

    def candidates(
        self, arrays: FrameArrays, cells: Cells, explained: Sequence[np.ndarray]
    ) -> Iterator[list[np.ndarray]]:
        """Like `Proposer.candidates`, for the cells that no `explained` pose accounts for."""
        cells = cells.select(cells.objectness > _OBJECTNESS)
        worth, left = cells.areas * cells.objectness, np.ones(len(cells.areas), bool)
        tried, crowds, taken_out = ~left, np.zeros(len(left)), 0
        for number in itertools.count():
            for pose in explained[taken_out:]:
                left &= match_cells(self._table, cells, pose, self._diameter, False) < 0
            taken_out, seeds = len(explained), np.flatnonzero(left & ~tried)
            if worth[seeds].sum() < _LEAST_AREA * self._surface.usual_area:
                return
            if number % (1 + len(seeds) // _SEEDS_PER_RANKING) == 0:
                crowds[seeds] = density(cells.points[seeds], worth[seeds], self._diameter)
            seed = cells.points[seeds[crowds[seeds].argmax()]]
            nearby, gaps = cells_near(cells.points, left, seed, _REACH, self._diameter)
            if worth[nearby].sum() < _LEAST_AREA * self._surface.usual_area:
                return
            tried[nearby[gaps < _SEED_RADIUS]] = True
            yield self.align(arrays, cells.points[nearby], worth[nearby], seed)

    def align(
        self,
        arrays: FrameArrays,
        points: np.ndarray,
        areas: np.ndarray,
        seed: np.ndarray,
        most: int = _STARTS,
    ) -> list[np.ndarray]:
        """The few poses that pass near the seed and best explain the (N, 3) points."""
        gaps = np.linalg.norm(points - seed, axis=1) / self._diameter
        cells = np.column_stack([points, areas])[np.argsort(gaps)]
        nearest = cells[: np.count_nonzero(gaps < _SEED_RADIUS / 2), :3]
        frame = _flattest(arrays, nearest[:: len(nearest) // 6 + 1], _PLANE_RADIUS * self._diameter)
        if frame is None:
            return []
        placements, to_point = frame @ self._turns, self._samples[1]
        totals = self._score(arrays, placements, to_point, cells, *_ROUGH).ravel()
        ranked = np.flatnonzero(totals > 0)
        if not len(ranked):
            return []
        turns, points = np.divmod(ranked[np.argsort(-totals[ranked])[:_RANKED]], len(to_point))
        metric = self._metric
        rough = metric.distinct(placements[turns] @ to_point[points], _REFINED)
        poses = np.array([refine(arrays, self._surface, x, NEAR_STAGES).pose for x in rough])
        totals = self._score(arrays, poses, np.eye(4)[None], cells, *_FINE).ravel()
        return metric.distinct(poses[np.argsort(-totals)[: np.count_nonzero(totals > 0)]], most)

    def _score(
        self,
        arrays: FrameArrays,
        placements: np.ndarray,
        to_point: np.ndarray,
        cells: np.ndarray,
        count: int,
        tolerance: float,
    ) -> np.ndarray:
        stride = len(cells) // (count + 1) + 1
        limits = tolerance, tolerance * self._diameter, _SEEN_THROUGH * self._surface.usual_area
        some, probes = cells[::stride] * (1, 1, 1, stride), self._samples[0][:count]
        return _agreements(self._table, arrays, placements, to_point, some, probes, limits)
