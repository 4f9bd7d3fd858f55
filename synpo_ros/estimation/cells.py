"""Runs the `regions` network on the parts of a frame whose depth suits each scale."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.estimation.frame import LEVEL_RATIO, Frame, Level
from synpo_ros.geometry.camera import Camera
from synpo_ros.jit import kernel
from synpo_ros.networks.region_table import BLOCK, CELL, LARGEST, REGIONS, SMALLEST
from synpo_ros.networks.runtime import Runner

# A depth belongs to the level at which the object's diameter there is from this many pixels to
# LEVEL_RATIO times as many: the middle of what the network was trained on.
_SPAN = math.sqrt(SMALLEST * LARGEST / LEVEL_RATIO)
_SMALLEST_SPAN = 34.0
_MIN_OBJECTNESS = 0.15
# Depth is first looked at in this many places across the smaller side of the frame.
_PROBES = 60
_CONTEXT = 12


class Cells(NamedTuple):
    """The cells in which the network sees the object.

    Attributes:
        pixels: (N, 2) columns and rows in the frame.
        points: (N, 3) in the optical frame.
        areas: (N,) how much of a surface that faces the camera each covers, in squared diameters.
        objectness: (N,) from 0 to 1.
        regions: (N, REGIONS) float32, the chance of each region.
    """

    pixels: np.ndarray
    points: np.ndarray
    areas: np.ndarray
    objectness: np.ndarray
    regions: np.ndarray

    def select(self, which: np.ndarray) -> "Cells":
        return Cells(*(column[which] for column in self))


NO_CELLS = Cells(
    np.zeros((0, 2)), np.zeros((0, 3)), np.zeros(0), np.zeros(0), np.zeros((0, REGIONS), np.float32)
)


def farthest_distance(diameter: float, camera: Camera) -> float:
    """Beyond this depth, in metres, the object is too small in the image to be found."""
    return min(camera.fx, camera.fy) * diameter / _SMALLEST_SPAN


@kernel
def _level_of(depth: float, span_at_one_metre: float) -> int:
    if not 0 < depth <= span_at_one_metre / _SMALLEST_SPAN:
        return -1
    return max(int(math.log(span_at_one_metre / depth / _SPAN) / math.log(LEVEL_RATIO)), 0)


@kernel
def _probe(
    depth: np.ndarray, stride: int, intrinsics: np.ndarray, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """The level, or -1, and the point at every `stride`-th pixel."""
    shape = depth.shape[0] // stride, depth.shape[1] // stride
    levels, points = np.empty(shape, np.int32), np.empty((*shape, 3))
    for row in range(shape[0]):
        for column in range(shape[1]):
            x, y = column * stride + stride // 2, row * stride + stride // 2
            z = depth[y, x]
            levels[row, column] = _level_of(z, intrinsics[0] * diameter) if z > diameter / 4 else -1
            points[row, column, 0] = (x - intrinsics[2]) / intrinsics[0] * z
            points[row, column, 1] = (y - intrinsics[3]) / intrinsics[1] * z
            points[row, column, 2] = z
    return levels, points


def _windows(wanted: np.ndarray, scale: float, camera: Camera) -> Iterator[tuple[int, ...]]:
    """Left, top, right and bottom in a level, around the wanted probes, `scale` pixels apart."""
    gap = max(round(2 * _CONTEXT / scale), 1)
    joined = cv2.dilate(wanted.view(np.uint8), np.ones((gap, gap), np.uint8))
    count, groups = cv2.connectedComponents(joined)
    for group in range(1, count):
        members = wanted & (groups == group)
        if np.count_nonzero(members) * scale**2 < 0.05 * _SPAN**2:
            continue
        x, y, width, height = cv2.boundingRect(members.view(np.uint8))
        left, top = (max(int(start * scale) - _CONTEXT, 0) for start in (x, y))
        right = min(int((x + width) * scale) + _CONTEXT, camera.width)
        bottom = min(int((y + height) * scale) + _CONTEXT, camera.height)
        yield left - left % CELL, top - top % CELL, right, bottom


@kernel
def _read_cells(
    logits: np.ndarray, depth: np.ndarray, free: np.ndarray, index: int, span_at_one_metre: float
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4): column, row, depth and objectness; and the regions' chances. Marks cells as taken."""
    threshold = math.log(_MIN_OBJECTNESS / (1 - _MIN_OBJECTNESS))
    found, count = np.empty((free.size, 4)), 0
    for row in range(free.shape[0]):
        for column in range(free.shape[1]):
            logit, z = logits[0, row, column], depth[row, column]
            if logit > threshold and free[row, column] and _level_of(z, span_at_one_metre) == index:
                free[row, column] = False
                found[count, 0], found[count, 1] = column, row
                found[count, 2], found[count, 3] = z, 1 / (1 + math.exp(-logit))
                count += 1
    chances = np.empty((count, REGIONS), np.float32)
    for i in range(count):
        total = 0.0
        for region in range(REGIONS):
            logit = logits[1 + region, int(found[i, 1]), int(found[i, 0])]
            chances[i, region] = math.exp(min(max(logit, -40.0), 40.0))
            total += chances[i, region]
        for region in range(REGIONS):
            chances[i, region] /= total
    return found[:count], chances


def _run(network: Runner, level: Level, window: tuple[int, ...]) -> np.ndarray:
    left, top, right, bottom = window
    height, width = (-(-side // BLOCK) * BLOCK for side in (bottom - top, right - left))
    piece = level.channels[:, top : top + height, left : left + width]
    batch = np.zeros((1, len(piece), height, width), np.float32)
    batch[0, :, : piece.shape[1], : piece.shape[2]] = piece
    return network(batch)[0]


def label_cells(frame: Frame, network: Runner, diameter: float) -> Cells:
    camera, parts = frame.camera, [NO_CELLS]
    stride = max(min(camera.width, camera.height) // _PROBES, 1)
    levels, probes = _probe(frame.pictures.depth, stride, camera.intrinsics, diameter)
    levels[~frame.in_reach(probes, diameter / 2)] = -1
    for index in np.flatnonzero(np.bincount(levels.ravel() + 1)[1:]).tolist():
        level = frame.level(index)
        small, scale = level.camera, level.camera.width / camera.width
        depth = level.depth[::CELL, ::CELL]
        free = np.ones(depth.shape, bool)
        for window in _windows(levels == index, stride * scale, small):
            left, top, right, bottom = (-(-side // CELL) for side in window)
            part = slice(top, bottom), slice(left, right)
            logits = _run(network, level, window)
            found, chances = _read_cells(
                logits, depth[part].copy(), np.asarray(free[part]), index, camera.fx * diameter
            )
            centred = (found[:, :2] + (left, top)) * CELL - (small.cx, small.cy)
            rays, z = centred / (small.fx, small.fy), found[:, 2:3]
            pixels = rays * (camera.fx, camera.fy) + (camera.cx, camera.cy)
            areas = (CELL * z[:, 0] / small.fx / diameter) ** 2
            parts.append(Cells(pixels, np.hstack([rays * z, z]), areas, found[:, 3], chances))
    cells = Cells(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    return cells.select(frame.in_reach(cells.points, diameter / 2))
