"""From labelled cells to poses: three-point RANSAC around one seed cell, with or without depth."""

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.least_squares import damped_equations, take_step
from synpo_ros.estimation.propose.cell_matching import ON_SURFACE, locate
from synpo_ros.estimation.propose.label_term import (
    MODES,
    Correspondences,
    add_label_term,
    sample_correspondences,
)
from synpo_ros.estimation.propose.minimal_solvers import align, weak_perspective_p3p
from synpo_ros.geometry.vectors import length, minus, row
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.region_table import RegionTable, look_up

# The most triangles drawn, the most poses scored, and how many of the best are kept.
_DRAWS, _HYPOTHESES, _KEPT = 2500, 160, 10
# Drawing stops once this many poses are scored, if the best has this share of all the votes.
_EARLY_HYPOTHESES, _EARLY_EXIT_SUPPORT = 40, 0.55
# It gives up after this many draws, unless the best has this share of the support that is needed.
_EARLY_DRAWS, _GIVE_UP_SUPPORT = 800, 0.7
# A pose with less than this share of the best support is not worth refitting or refining.
CONTENDER_SUPPORT = 0.6
# Poses are first scored on a subsample of about this size. Tracing a ray is slower than a lookup.
_SCORED_POINTS, _SCORED_RAYS = 64, 32
_REFIT_STEPS, _REFIT_STEPS_ON_RAYS = 2, 3  # rays constrain a pose less, so it converges slower
# A vote counts in full up to 0.6 ON_SURFACE from the surface, and fades to nothing at 1.8.
_VOTE_PEAK, _VOTE_FADE = 1.5, 1.2
_SIMILAR_ROTATION = 2.75  # the trace of the rotation between two poses: about 29 degrees
# In diameters: how well two distances must agree, and how far apart three points must be.
_AGREEMENT, _SEPARATION = 0.06, 0.1
# Without depth, a cell's distance is known from its scale to within this factor.
_SCALE_RANGE = 1.45
_SIDE_STRETCH = 0.3  # so a side may seem longer than it is by this share


@helper
def _support(
    table: RegionTable, correspondences: Correspondences, pose: np.ndarray, stride: int
) -> float:
    """The votes of every `stride`-th cell for the region that the pose puts there."""
    total, diameter, rays_only = 0.0, correspondences.diameter, correspondences.rays_only
    for i in range(0, len(correspondences.points), stride):
        region, gap = look_up(
            table, locate(table, pose, row(correspondences.points, i), diameter, rays_only)
        )
        share = min(max(_VOTE_PEAK - gap / ON_SURFACE / _VOTE_FADE, 0.0), 1.0)
        total += correspondences.votes[i, region] * share
    return total * stride


@kernel
def _refit(table: RegionTable, correspondences: Correspondences, pose: np.ndarray) -> None:
    """Move the pose to suit all the cells whose labels roughly agree with it."""
    centre = row(correspondences.points, 0)
    for _ in range(_REFIT_STEPS_ON_RAYS if correspondences.rays_only else _REFIT_STEPS):
        equations = damped_equations(correspondences.diameter)
        add_label_term(equations, table, correspondences, pose, centre)
        take_step(equations, pose, centre)


@helper
def _draw(state: np.ndarray) -> float:
    """A number from 0 to 1. A private linear congruential generator keeps results repeatable."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(40)) / 2**24


@helper
def _draw_triangle(
    anchors: np.ndarray,
    correspondences: Correspondences,
    state: np.ndarray,
    model: np.ndarray,
    seen: np.ndarray,
) -> bool:
    """Fill in three cells and their regions' centres. False if the two triangles disagree."""
    odds, tolerance = correspondences.odds, _AGREEMENT * correspondences.diameter
    for corner in range(3):
        cell = int(
            _draw(state) * (len(correspondences.points) if corner else correspondences.near_seed)
        )
        remainder, mode = (
            _draw(state) * (odds[cell, 0] + odds[cell, 1] + odds[cell, 2] + odds[cell, 3]),
            0,
        )
        while mode < MODES - 1 and remainder > odds[cell, mode]:
            remainder -= odds[cell, mode]
            mode += 1
        seen[corner, 0], seen[corner, 1], seen[corner, 2] = row(correspondences.points, cell)
        region, images = correspondences.modes[cell, mode], anchors.shape[1] if corner else 1
        first, least = int(_draw(state) * images), tolerance
        for turn in range(images):
            image, misfit = (first + turn) % images, 0.0
            anchor = anchors[region, image, 0], anchors[region, image, 1], anchors[region, image, 2]
            for other in range(corner):
                side = length(minus(row(seen, corner), row(seen, other)))
                if side < _SEPARATION * correspondences.diameter:
                    return False
                longer = length(minus(anchor, row(model, other))) - side
                # In a picture, a side may be foreshortened by any amount.
                misfit = max(
                    misfit,
                    -longer - _SIDE_STRETCH * side if correspondences.rays_only else abs(longer),
                )
            if misfit < least:
                least = misfit
                model[corner, 0], model[corner, 1], model[corner, 2] = anchor
                if misfit < tolerance / 2:
                    break
        if least == tolerance:
            return False
    if not correspondences.rays_only:
        return True
    expected = length(row(seen, 0))
    distance = weak_perspective_p3p(model, seen, _draw(state) - 0.5)
    return 1 / _SCALE_RANGE < distance / expected < _SCALE_RANGE


@kernel
def hypothesise(
    table: RegionTable,
    cells: Cells,
    nearby: np.ndarray,
    near_seed: int,
    diameter: float,
    rays_only: bool,
    enough: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The best few poses, and the support of each in squared diameters.

    Args:
        nearby: The cells that could be on one object with the seed, nearest to it first.
        near_seed: How many of them probably are.
        rays_only: See `locate`.
        enough: The least support that is of use.
    """
    correspondences = sample_correspondences(cells, nearby, near_seed, diameter, rays_only)
    poses, supports = np.zeros((_KEPT, 4, 4)), np.zeros(_KEPT)
    pose, model, seen, state = np.eye(4), np.empty((3, 3)), np.empty((3, 3)), np.ones(1, np.uint64)
    tried, stride = (
        0,
        1 + len(correspondences.points) // (_SCORED_RAYS if rays_only else _SCORED_POINTS),
    )
    early_exit_support, best = 0.0, 0.0
    for i in range(len(correspondences.points)):
        early_exit_support += (
            _EARLY_EXIT_SUPPORT * correspondences.votes[i, correspondences.modes[i, 0]]
        )
    for draw in range(_DRAWS):
        if draw == _EARLY_DRAWS and best < _GIVE_UP_SUPPORT * enough:
            return poses, supports
        if not _draw_triangle(table.anchors, correspondences, state, model, seen):
            continue
        align(model, seen, pose)
        support, place = _support(table, correspondences, pose, stride), 0
        for kept in range(_KEPT):
            # A pose competes with a similar one if there is one, so that variety survives.
            trace = 0.0
            for i in range(9):
                trace += pose[i // 3, i % 3] * poses[kept, i // 3, i % 3]
            if trace > _SIMILAR_ROTATION:
                place = kept
                break
            if supports[kept] < supports[place]:
                place = kept
        if support > supports[place]:
            supports[place] = support
            for i in range(16):
                poses[place, i // 4, i % 4] = pose[i // 4, i % 4]
        tried, best = tried + 1, max(best, support)
        if tried == _HYPOTHESES or (tried >= _EARLY_HYPOTHESES and best > early_exit_support):
            break
    for kept in range(_KEPT):
        if supports[kept] > CONTENDER_SUPPORT * best:
            _refit(table, correspondences, poses[kept])
            supports[kept] = _support(table, correspondences, poses[kept], 1)
    return poses, supports
