"""From labelled cells to poses: three-point RANSAC around one seed cell, with or without depth."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.cell_matching import ON_SURFACE, SCALE_RANGE, locate
from synpo_ros.estimation.cells import Cells
from synpo_ros.estimation.least_squares import add_wish, damped_system, take_step
from synpo_ros.estimation.triangles import align, lift
from synpo_ros.estimation.triples import cross, dot, length, minus, row, times, unit
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.region_table import RegionTable, look_up
from synpo_ros.rendering.raster import move

_DRAWS, _HYPOTHESES, _JUDGES, _KEPT = 2500, 160, 96, 10
_MODES = 4
# Drawing stops early once a pose has this share of all the votes, or if none is near to enough.
_LANDSLIDE, _EARLY_HYPOTHESES, _EARLY_DRAWS = 0.55, 40, 800
# In diameters: how well two distances must agree, and how far apart three points must be.
_AGREEMENT, _SEPARATION = 0.06, 0.1


class _Jury(NamedTuple):
    """A sample of the cells around the seed, nearest first.

    Attributes:
        votes: (N, regions), what a pose gains by putting each region on the cell.
        modes, odds: (N, _MODES), the likeliest regions and their chances.
        near_seed: How many of the cells are probably on the seed's instance.
        traced: See `locate`.
    """

    points: np.ndarray
    votes: np.ndarray
    modes: np.ndarray
    odds: np.ndarray
    near_seed: int
    diameter: float
    traced: float


@kernel
def _summon(
    cells: Cells, nearby: np.ndarray, near_seed: int, diameter: float, traced: float
) -> _Jury:
    stride = max(len(nearby) / _JUDGES, 1.0)
    count = int(len(nearby) / stride)
    points, votes = np.empty((count, 3)), np.empty((count, cells.regions.shape[1]), np.float32)
    modes, odds = np.zeros((count, _MODES), np.int64), np.zeros((count, _MODES))
    for i in range(count):
        cell = nearby[int(i * stride)]
        points[i, 0], points[i, 1], points[i, 2] = row(cells.points, cell)
        weight = cells.areas[cell] * cells.objectness[cell] * stride
        for region in range(votes.shape[1]):
            chance, place = cells.regions[cell, region], _MODES
            votes[i, region] = weight * math.sqrt(chance)
            while place > 0 and chance > odds[i, place - 1]:
                if place < _MODES:
                    modes[i, place], odds[i, place] = modes[i, place - 1], odds[i, place - 1]
                place -= 1
            if place < _MODES:
                modes[i, place], odds[i, place] = region, chance
    return _Jury(points, votes, modes, odds, max(int(near_seed / stride), 1), diameter, traced)


@helper
def _support(table: RegionTable, jury: _Jury, pose: np.ndarray, stride: int) -> float:
    total = 0.0
    for i in range(0, len(jury.points), stride):
        region, gap = look_up(table, locate(table, pose, row(jury.points, i), jury.traced))
        total += jury.votes[i, region] * min(max(1.5 - gap / ON_SURFACE / 1.2, 0.0), 1.0)
    return total * stride


@kernel
def _refit(table: RegionTable, jury: _Jury, pose: np.ndarray) -> None:
    """Move the pose to suit all the cells whose labels roughly agree with it."""
    anchors, centre = table.anchors, row(jury.points, 0)
    for _ in range(3 if jury.traced else 2):
        system = damped_system(jury.diameter)
        for i in range(len(jury.points)):
            seen = row(jury.points, i)
            here, total, mean = locate(table, pose, seen, jury.traced), 0.0, (0.0, 0.0, 0.0)
            for mode in range(_MODES):
                region, nearest, best = jury.modes[i, mode], np.inf, here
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
                    jury.odds[i, mode] * max(1 - nearest / (0.25 * jury.diameter) ** 2, 0.0) ** 2
                )
                mean, total = minus(mean, times(best, -weight)), total + weight
            if total > 0:
                placed = move(pose, mean[0] / total, mean[1] / total, mean[2] / total)
                if jury.traced:
                    # An error in the image. One in metres would shrink as the object came nearer.
                    seen = times(unit(seen), length(placed))
                ray, arm, error = unit(placed), minus(placed, centre), minus(seen, placed)
                across, weight = unit((ray[2], 0.0, -ray[0])), total / (0.05 * jury.diameter) ** 2
                add_wish(system, arm, across, dot(error, across), weight)
                add_wish(system, arm, cross(ray, across), dot(error, cross(ray, across)), weight)
                if not jury.traced:
                    add_wish(system, arm, ray, dot(error, ray), weight)
        take_step(system, pose, centre)


@helper
def _draw(state: np.ndarray) -> float:
    """From 0 to 1, by a generator of our own, so that the same frame gives the same answer."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(40)) / 2**24


@helper
def _draw_triangle(
    anchors: np.ndarray, jury: _Jury, state: np.ndarray, model: np.ndarray, seen: np.ndarray
) -> bool:
    """Try for three cells, and anchors of their regions that could be where the cells are."""
    odds, tolerance = jury.odds, _AGREEMENT * jury.diameter
    for corner in range(3):
        cell = int(_draw(state) * (len(jury.points) if corner else jury.near_seed))
        luck, mode = (
            _draw(state) * (odds[cell, 0] + odds[cell, 1] + odds[cell, 2] + odds[cell, 3]),
            0,
        )
        while mode < _MODES - 1 and luck > odds[cell, mode]:
            luck -= odds[cell, mode]
            mode += 1
        seen[corner, 0], seen[corner, 1], seen[corner, 2] = row(jury.points, cell)
        region, images = jury.modes[cell, mode], anchors.shape[1] if corner else 1
        first, least = int(_draw(state) * images), tolerance
        for turn in range(images):
            image, misfit = (first + turn) % images, 0.0
            anchor = anchors[region, image, 0], anchors[region, image, 1], anchors[region, image, 2]
            for other in range(corner):
                side = length(minus(row(seen, corner), row(seen, other)))
                if side < _SEPARATION * jury.diameter:
                    return False
                longer = length(minus(anchor, row(model, other))) - side
                # In a picture, a side may be foreshortened by any amount.
                misfit = max(misfit, -longer - 0.3 * side if jury.traced else abs(longer))
            if misfit < least:
                least = misfit
                model[corner, 0], model[corner, 1], model[corner, 2] = anchor
                if misfit < tolerance / 2:
                    break
        if least == tolerance:
            return False
    if not jury.traced:
        return True
    expected = length(row(seen, 0))
    return 1 / SCALE_RANGE < lift(model, seen, _draw(state) - 0.5) / expected < SCALE_RANGE


@kernel
def hypothesise(
    table: RegionTable,
    cells: Cells,
    nearby: np.ndarray,
    near_seed: int,
    diameter: float,
    traced: float,
    enough: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The best few poses, and the support of each in squared diameters.

    Args:
        nearby: The cells that could be on one object with the seed, nearest to it first.
        near_seed: How many of them probably are.
        traced: See `locate`.
        enough: The least support that is of use.
    """
    jury = _summon(cells, nearby, near_seed, diameter, traced)
    poses, supports = np.zeros((_KEPT, 4, 4)), np.zeros(_KEPT)
    pose, model, seen, state = np.eye(4), np.empty((3, 3)), np.empty((3, 3)), np.ones(1, np.uint64)
    tried, stride = 0, 1 + len(jury.points) // (32 if traced else 64)
    landslide, best = 0.0, 0.0
    for i in range(len(jury.points)):
        landslide += _LANDSLIDE * jury.votes[i, jury.modes[i, 0]]
    for draw in range(_DRAWS):
        if draw == _EARLY_DRAWS and best < 0.7 * enough:
            return poses, supports
        if not _draw_triangle(table.anchors, jury, state, model, seen):
            continue
        align(model, seen, pose)
        support, place = _support(table, jury, pose, stride), 0
        for kept in range(_KEPT):
            # A pose competes only with its near twin, if it has one, so that variety survives.
            likeness = 0.0
            for i in range(9):
                likeness += pose[i // 3, i % 3] * poses[kept, i // 3, i % 3]
            if likeness > 2.75:
                place = kept
                break
            if supports[kept] < supports[place]:
                place = kept
        if support > supports[place]:
            supports[place] = support
            for i in range(16):
                poses[place, i // 4, i % 4] = pose[i // 4, i % 4]
        tried, best = tried + 1, max(best, support)
        if tried == _HYPOTHESES or (tried >= _EARLY_HYPOTHESES and best > landslide):
            break
    for kept in range(_KEPT):
        if supports[kept] > 0.6 * best:
            _refit(table, jury, poses[kept])
            supports[kept] = _support(table, jury, poses[kept], 1)
    return poses, supports
