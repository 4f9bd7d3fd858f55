"""Tells nearly equal poses apart, by comparing the frame only in the pixels where they differ.

A keyway or a bolt's head is too small a share of the part to sway the verifier much.
"""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import (
    FrameArrays,
    back_project,
    colour_at,
    contrast_between,
    depth_at,
    depth_tolerance,
    project,
)
from synpo_ros.estimation.common.surface import ProxyMesh
from synpo_ros.geometry.vectors import move
from synpo_ros.jit import helper, kernel
from synpo_ros.rendering.raster import place_vertices, rasterise

_MOST_SPAN = 112.0  # pixels to a diameter; a smaller part is drawn at the frame's own resolution
_EMPTY = np.float32(1e9)
# What a pixel costs a turn, against 1 if the camera sees through its surface: a surface that only
# another turn has, which might be a neighbour's; and no reading, as in a recess's shadow.
_WEIGHTS = np.array([1, 0.6, 0.25])
_NATS_PER_DEVIATION, _LEAST_VARIANCE = 1.5, 9.0  # the second in squared pixels
_LITTLE_COVERED = 0.05
# A step of the first share of the diameter is an edge, and a reading the second in front covers it.
_STEP, _COVERING = 0.04, 0.08
# The contrast at which an edge half shows, the share of showing that speaks neither way,
# and the log odds that one pixel of an edge can give.
_HALF_SHOWN, _USUALLY_SHOWN, _NATS_PER_EDGE_PIXEL = 0.07, 0.3, 0.3


class Renders(NamedTuple):
    """Several poses of one instance, on one square grid.

    Attributes:
        drawn: (N, side, side), the depth of each pose, and `_EMPTY` beyond its silhouette.
        lens: The grid's intrinsics.
        distance, diameter, noise: Of the object and of a good reading, in metres.
    """

    drawn: np.ndarray
    readings: np.ndarray
    lens: np.ndarray
    distance: float
    diameter: float
    noise: float


@kernel
def _draw(arrays: FrameArrays, mesh: ProxyMesh, poses: np.ndarray, radius: float) -> Renders:
    x, y, distance = move(poses[0], mesh.centre[0], mesh.centre[1], mesh.centre[2])
    focal = min(_MOST_SPAN * distance / mesh.diameter, arrays.fx)
    stretch = math.sqrt(1 + (x * x + y * y) / distance**2)
    half = int(min(stretch * radius * focal / max(distance - radius / 2, 1e-6), _MOST_SPAN)) + 2
    lens = np.array([focal, focal, half - focal * x / distance, half - focal * y / distance])
    side = 2 * half + 1
    drawn, face_ids = (
        np.zeros((len(poses), side, side), np.float32),
        np.empty((side, side), np.int32),
    )
    for k in range(len(poses)):
        placed = place_vertices(mesh.vertices, poses[k], lens)
        rasterise(placed, mesh.faces, lens, drawn[k], face_ids, 0)
    flat, readings = drawn.ravel(), np.empty((side, side), np.float32)
    for i in range(len(flat)):
        flat[i] = np.float32(1) / max(flat[i], np.float32(1) / _EMPTY)
    for row, column in np.ndindex(side, side):
        u, v = project(arrays, back_project(lens, column, row, 1.0))
        readings[row, column] = depth_at(arrays.depth, u, v)
    return Renders(
        drawn,
        readings,
        lens,
        distance,
        mesh.diameter,
        depth_tolerance(arrays, distance, mesh.diameter),
    )


@helper
def _is_in_clear(lost: np.ndarray, row: int, column: int) -> bool:
    """Whether nothing around is `lost`. A gap in the readings is otherwise not a recess's own."""
    reach, last = max(len(lost) // 16, 2), len(lost) - 1
    for down in -reach, 0, reach:
        for across in -reach, 0, reach:
            if lost[min(max(row + down, 0), last), min(max(column + across, 0), last)]:
                return False
    return True


@kernel
def _costs(drawn: np.ndarray, readings: np.ndarray, noise: float) -> np.ndarray:
    """(3, N): how many differing pixels speak against each pose, in the ways of `_WEIGHTS`."""
    count, side = len(drawn), len(readings)
    fronts, backs, lost = drawn[0].copy(), drawn[0].copy(), np.empty((side, side), np.bool_)
    for k in range(1, count):
        for row in range(side):
            for column in range(side):
                fronts[row, column] = min(fronts[row, column], drawn[k, row, column])
                backs[row, column] = max(backs[row, column], drawn[k, row, column])
    for row, column in np.ndindex(side, side):
        front, back, reading = fronts[row, column], backs[row, column], readings[row, column]
        # Covered, or without a reading although every pose has the same surface there.
        is_shared = back - front < 1.5 * noise
        lost[row, column] = (
            front < _EMPTY / 2 and reading < front - 3 * noise and (reading > 0 or is_shared)
        )

    costs, covered, differing = np.zeros((3, count)), 0, 1
    for row in range(1, side - 1):
        for column in range(1, side - 1):
            front, back, reading = fronts[row, column], backs[row, column], readings[row, column]
            # Where the poses differ by much, noise need not count against any of them.
            tolerance = min(max(0.35 * (back - front), noise), 1.6 * noise)
            if back - front < 1.5 * noise:
                continue
            covered, differing = covered + lost[row, column], differing + 1
            if 0 < reading < front - tolerance:
                continue
            if reading == 0 and not _is_in_clear(lost, row, column):
                continue
            is_explained = False
            for k in range(count):
                is_explained |= abs(drawn[k, row, column] - reading) < tolerance
            for k in range(count):
                # An outline may be a pixel off, so each pose gets the benefit of its neighbours.
                least = most = drawn[k, row, column]
                for down, across in (0, 1), (0, -1), (1, 0), (-1, 0):
                    value = drawn[k, row + down, column + across]
                    least, most = min(least, value), max(most, value)
                if reading == 0:
                    costs[2, k] += most < front + tolerance
                elif reading > most + tolerance:
                    costs[0, k] += 1
                elif is_explained and reading < least - tolerance:
                    costs[1, k] += 1
    # Whatever covers a part of the place casts shadows there too.
    costs[2] *= covered < _LITTLE_COVERED * differing
    return costs


def draw_together(arrays: FrameArrays, mesh: ProxyMesh, poses: np.ndarray) -> Renders:
    centres = poses[:, :3, :3] @ mesh.centre + poses[:, :3, 3]
    radius = np.linalg.norm(mesh.vertices - mesh.centre, axis=1).max()
    return _draw(arrays, mesh, poses, radius + np.linalg.norm(centres - centres[0], axis=1).max())


def pixel_costs(renders: Renders) -> np.ndarray:
    """How many pixels of the depth image speak against each pose."""
    return _WEIGHTS @ _costs(renders.drawn, renders.readings, renders.noise)


@kernel
def edge_evidence(arrays: FrameArrays, renders: Renders, offset: np.ndarray) -> np.ndarray:
    """Log odds for each pose, by whether the image shows the edges that few of the others have.

    A keyway is sharp in the image where its depth is smeared or in shadow. `offset` is a `Fit`'s.
    """
    drawn, readings, lens, distance, diameter, _ = renders
    step, beyond = max(_STEP * diameter, 3 * distance / lens[0]), distance + diameter
    evidence, has_edge = np.zeros(len(drawn)), np.empty(len(drawn), np.bool_)
    for row, column, down in np.ndindex(len(readings) - 1, len(readings) - 1, 2):
        below, right, front, count = row + down, column + 1 - down, beyond, 0
        for k in range(len(drawn)):
            here = min(drawn[k, row, column], beyond)
            has_edge[k] = abs(here - min(drawn[k, below, right], beyond)) > step
            front, count = min(front, here), count + has_edge[k]
        is_covered = 0 < readings[row, column] < front - _COVERING * diameter
        if is_covered or not 0 < count <= len(drawn) / 2:
            continue
        x, y = project(arrays, back_project(lens, column, row, 1.0))
        u, v = project(arrays, back_project(lens, right, below, 1.0))
        one = colour_at(arrays.rgb, x + offset[0], y + offset[1])
        contrast = contrast_between(one, colour_at(arrays.rgb, u + offset[0], v + offset[1]))
        shown = contrast**2 / (contrast**2 + _HALF_SHOWN**2)
        for k in range(len(drawn)):
            evidence[k] += has_edge[k] * _NATS_PER_EDGE_PIXEL * (shown - _USUALLY_SHOWN)
    return evidence


def log_likelihoods(costs: np.ndarray, caution: float = 0.3) -> np.ndarray:
    """From `pixel_costs`, against that of the likeliest pose.

    What speaks against even the best pose shows how noisy the comparison is. Smeared depth errs in
    many pixels at once, so `caution` times that cost counts as one error.
    """
    least = costs.min()
    noise = math.sqrt(_LEAST_VARIANCE + least + (caution * least) ** 2)
    return _NATS_PER_DEVIATION * (least - costs) / noise
