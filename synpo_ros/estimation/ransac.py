"""From labelled cells to poses: three-point RANSAC around one seed cell."""

import math

import numpy as np

from synpo_ros.estimation.cells import Cells
from synpo_ros.estimation.least_squares import Triple, add_wish, damped_system, take_step
from synpo_ros.jit import kernel
from synpo_ros.networks.region_table import RegionTable, look_up
from synpo_ros.rendering.raster import move, move_back

_DRAWS, _HYPOTHESES, _JUDGES, _KEPT = 2500, 160, 96, 10
_MODES = 4
# In diameters: how well two distances must agree, and how far apart three points must be.
_AGREEMENT, _SEPARATION = 0.06, 0.1
ON_SURFACE = 0.05


@kernel
def _row(rows: np.ndarray, i: int) -> Triple:
    return rows[i, 0], rows[i, 1], rows[i, 2]


@kernel
def _minus(a: Triple, b: Triple) -> Triple:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _length(a: Triple) -> float:
    return math.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])


@kernel
def _axes(a: Triple, b: Triple, c: Triple) -> tuple[Triple, Triple, Triple]:
    """An orthonormal frame that moves with a triangle."""
    x = _minus(b, a)
    z = _cross(x, _minus(c, a))
    per_x, per_z = 1 / (_length(x) + 1e-30), 1 / (_length(z) + 1e-30)
    x, z = (x[0] * per_x, x[1] * per_x, x[2] * per_x), (z[0] * per_z, z[1] * per_z, z[2] * per_z)
    return x, _cross(z, x), z


@kernel
def _align(model: np.ndarray, seen: np.ndarray, pose: np.ndarray) -> None:
    """Fill in the pose that lays the triangle `model` on the triangle `seen`."""
    start = _axes(_row(model, 0), _row(model, 1), _row(model, 2))
    end = _axes(_row(seen, 0), _row(seen, 1), _row(seen, 2))
    for i in range(3):
        pose[i, 3] = (seen[0, i] + seen[1, i] + seen[2, i]) / 3
        for j in range(3):
            pose[i, j] = end[0][i] * start[0][j] + end[1][i] * start[1][j] + end[2][i] * start[2][j]
            pose[i, 3] -= pose[i, j] * (model[0, j] + model[1, j] + model[2, j]) / 3


@kernel
def match_cells(table: RegionTable, cells: Cells, pose: np.ndarray) -> np.ndarray:
    """For each cell, the network's chance of the region that the pose puts there; -1 if none."""
    chances = np.full(len(cells.points), -1.0)
    for i in range(len(chances)):
        region, gap = look_up(table, move_back(pose, _row(cells.points, i)))
        if gap < ON_SURFACE:
            chances[i] = cells.regions[i, region]
    return chances


@kernel
def _support(table: RegionTable, points: np.ndarray, votes: np.ndarray, pose: np.ndarray) -> float:
    total = 0.0
    for i in range(len(points)):
        region, gap = look_up(table, move_back(pose, _row(points, i)))
        total += votes[i, region] * min(max(1.5 - gap / ON_SURFACE / 1.2, 0.0), 1.0)
    return total


@kernel
def _likeliest(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The few likeliest regions of each cell, and their chances."""
    modes, odds = np.zeros((len(chances), _MODES), np.int64), np.zeros((len(chances), _MODES))
    for i in range(len(chances)):
        for region in range(chances.shape[1]):
            place = _MODES
            while place > 0 and chances[i, region] > odds[i, place - 1]:
                if place < _MODES:
                    modes[i, place], odds[i, place] = modes[i, place - 1], odds[i, place - 1]
                place -= 1
            if place < _MODES:
                modes[i, place], odds[i, place] = region, chances[i, region]
    return modes, odds


@kernel
def _refit(
    anchors: np.ndarray,
    points: np.ndarray,
    likeliest: tuple[np.ndarray, np.ndarray],
    pose: np.ndarray,
    diameter: float,
) -> None:
    """Move the pose to suit all the cells whose labels roughly agree with it."""
    modes, odds = likeliest
    centre = _row(points, 0)
    for _ in range(2):
        system = damped_system(diameter)
        for i in range(len(points)):
            seen = _row(points, i)
            here, total, x, y, z = move_back(pose, seen), 0.0, 0.0, 0.0, 0.0
            for mode in range(_MODES):
                region, nearest, best = modes[i, mode], np.inf, 0
                for image in range(anchors.shape[1]):
                    gap = 0.0
                    for axis in range(3):
                        gap += (anchors[region, image, axis] - here[axis]) ** 2
                    if gap < nearest:
                        nearest, best = gap, image
                weight = odds[i, mode] * max(1 - nearest / (0.25 * diameter) ** 2, 0.0) ** 2
                x += weight * anchors[region, best, 0]
                y += weight * anchors[region, best, 1]
                z += weight * anchors[region, best, 2]
                total += weight
            if total > 0:
                placed = move(pose, x / total, y / total, z / total)
                arm, error = _minus(placed, centre), _minus(seen, placed)
                weight = total / (0.05 * diameter) ** 2
                add_wish(system, arm, (1.0, 0.0, 0.0), error[0], weight)
                add_wish(system, arm, (0.0, 1.0, 0.0), error[1], weight)
                add_wish(system, arm, (0.0, 0.0, 1.0), error[2], weight)
        take_step(system, pose, centre)


@kernel
def _draw(state: np.ndarray) -> float:
    """From 0 to 1, by a generator of our own, so that the same frame gives the same answer."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(40)) / 2**24


@kernel
def _draw_triangle(
    anchors: np.ndarray,
    points: np.ndarray,
    likeliest: tuple[np.ndarray, np.ndarray],
    sizes: tuple[int, float],
    state: np.ndarray,
    triangles: np.ndarray,
) -> bool:
    """Try for three cells and anchors, `triangles[0]` and `[1]`, with sides of equal lengths."""
    modes, odds = likeliest
    near_seed, diameter = sizes
    model, seen = triangles[0], triangles[1]
    for corner in range(3):
        cell = int(_draw(state) * (len(points) if corner else near_seed))
        luck, mode = (
            _draw(state) * (odds[cell, 0] + odds[cell, 1] + odds[cell, 2] + odds[cell, 3]),
            0,
        )
        while mode < _MODES - 1 and luck > odds[cell, mode]:
            luck -= odds[cell, mode]
            mode += 1
        for axis in range(3):
            seen[corner, axis] = points[cell, axis]
        images = anchors.shape[1] if corner else 1
        first, least = int(_draw(state) * images), _AGREEMENT * diameter
        for turn in range(images):
            image, misfit = (first + turn) % images, 0.0
            anchor = _row(anchors[modes[cell, mode]], image)
            for other in range(corner):
                side = _length(_minus(_row(seen, corner), _row(seen, other)))
                if side < _SEPARATION * diameter:
                    return False
                misfit = max(misfit, abs(side - _length(_minus(anchor, _row(model, other)))))
            if misfit < least:
                least = misfit
                model[corner, 0], model[corner, 1], model[corner, 2] = anchor
                if misfit < _AGREEMENT * diameter / 2:
                    break
        if least == _AGREEMENT * diameter:
            return False
    return True


@kernel
def hypothesise(
    table: RegionTable, cells: Cells, nearby: np.ndarray, near_seed: int, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """The best few poses, and the support of each in squared diameters.

    Args:
        nearby: The cells that could be on one object with the seed, nearest to it first.
        near_seed: How many of them probably are.
    """
    stride = max(len(nearby) / _JUDGES, 1.0)
    count = int(len(nearby) / stride)
    points, chances = np.empty((count, 3)), np.empty((count, cells.regions.shape[1]), np.float32)
    votes = np.empty_like(chances)
    for i in range(count):
        cell = nearby[int(i * stride)]
        points[i, 0], points[i, 1], points[i, 2] = _row(cells.points, cell)
        weight = cells.areas[cell] * cells.objectness[cell] * stride
        for region in range(chances.shape[1]):
            chances[i, region] = cells.regions[cell, region]
            votes[i, region] = weight * math.sqrt(chances[i, region])
    likeliest, sizes = _likeliest(chances), (max(int(near_seed / stride), 1), diameter)

    poses, supports = np.zeros((_KEPT, 4, 4)), np.zeros(_KEPT)
    pose, triangles, state = np.eye(4), np.empty((2, 3, 3)), np.ones(1, np.uint64)
    tried = 0
    for _ in range(_DRAWS):
        if not _draw_triangle(table.anchors, points, likeliest, sizes, state, triangles):
            continue
        _align(triangles[0], triangles[1], pose)
        support, place = _support(table, points, votes, pose), 0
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
        tried += 1
        if tried == _HYPOTHESES:
            break
    for kept in range(_KEPT):
        if supports[kept] > 0.4 * supports.max():
            _refit(table.anchors, points, likeliest, poses[kept], diameter)
            supports[kept] = _support(table, points, votes, poses[kept])
    return poses, supports
