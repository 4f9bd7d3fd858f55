"""Runs the `regions` network on a frame, at the scales at which the object could be in it."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.domain.channels import CHANNELS, COLOUR_CHANNELS, network_input
from synpo_ros.errors import SynpoError
from synpo_ros.estimation.frame import LEVEL_RATIO, Frame
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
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
_ZOOM_SIDE, _ZOOM_SPAN = 96, 62.0


class Cells(NamedTuple):
    """The cells in which the network sees the object.

    Attributes:
        pixels: (N, 2) columns and rows in the frame.
        points: (N, 3) in the optical frame. Without depth, at the distance that the scale implies.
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

    def widths(self, focal: float, diameter: float) -> np.ndarray:
        """(N,) in pixels of a frame with that focal length."""
        return np.sqrt(self.areas) * diameter * focal / self.points[:, 2]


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
    groups = cv2.connectedComponents(joined)[1]
    for group in np.flatnonzero(np.bincount(groups[wanted]) * scale**2 >= 0.1 * _SPAN**2):
        members = wanted & (groups == group)
        x, y, width, height = cv2.boundingRect(members.view(np.uint8))
        left, top = (max(int(start * scale) - _CONTEXT, 0) for start in (x, y))
        right = min(int((x + width) * scale) + _CONTEXT, camera.width)
        bottom = min(int((y + height) * scale) + _CONTEXT, camera.height)
        yield left - left % CELL, top - top % CELL, right, bottom


@kernel
def _read_cells(logits: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3): the column, row and objectness of each cell on the object; and its regions."""
    threshold = math.log(_MIN_OBJECTNESS / (1 - _MIN_OBJECTNESS))
    found, count = np.empty((allowed.size, 3)), 0
    for row in range(allowed.shape[0]):
        for column in range(allowed.shape[1]):
            if allowed[row, column] and logits[0, row, column] > threshold:
                found[count, 0], found[count, 1] = column, row
                found[count, 2] = 1 / (1 + math.exp(-logits[0, row, column]))
                count += 1
    chances = np.empty((count, REGIONS), np.float32)
    for i in range(count):
        total = 0.0
        for region in range(REGIONS):
            logit = logits[1 + region, int(found[i, 1]), int(found[i, 0])]
            chances[i, region] = math.exp(min(max(logit, np.float32(-40)), np.float32(40)))
            total += chances[i, region]
        for region in range(REGIONS):
            chances[i, region] /= total
    return found[:count], chances


def _label(
    frame: Frame,
    network: Runner,
    diameter: float,
    channels: np.ndarray,
    intrinsics: np.ndarray,
    depth: np.ndarray,
) -> Cells:
    """Label a picture with these intrinsics, in the cells whose `depth` is not 0."""
    height, width = (-(-side // BLOCK) * BLOCK for side in channels.shape[1:])
    batch = np.zeros((1, CHANNELS, height, width), np.float32)
    batch[0, : len(channels), : channels.shape[1], : channels.shape[2]] = channels
    logits = network(batch)
    if logits.shape != (1, 1 + REGIONS, height // CELL, width // CELL):
        raise SynpoError("the model's network was altered: copy or train it again")
    found, chances = _read_cells(logits[0], depth > 0)
    columns, rows = found[:, :2].T.astype(int)
    rays, z = (found[:, :2] * CELL - intrinsics[2:]) / intrinsics[:2], depth[rows, columns, None]
    pixels = rays * frame.camera.intrinsics[:2] + frame.camera.intrinsics[2:]
    areas = (CELL / intrinsics[0] / diameter * z[:, 0].astype(np.float64)) ** 2
    return Cells(pixels, np.hstack([rays * z, z]), areas, found[:, 2].copy(), chances)


def _label_evenly(
    frame: Frame,
    network: Runner,
    diameter: float,
    channels: np.ndarray,
    camera: Camera,
    span: float,
) -> Cells:
    """From colour alone, with every cell put where the object's diameter is `span` pixels."""
    depth = np.full(channels[0, ::CELL, ::CELL].shape, camera.fx * diameter / span)
    return _label(frame, network, diameter, channels[:COLOUR_CHANNELS], camera.intrinsics, depth)


def _joined(parts: list[Cells]) -> Cells:
    return Cells(*(np.concatenate(column) for column in zip(NO_CELLS, *parts, strict=True)))


def label_by_depth(frame: Frame, network: Runner, diameter: float) -> Cells:
    """Each part of the frame at the one scale that its depth suits."""
    camera, parts = frame.camera, []
    stride = max(min(camera.width, camera.height) // _PROBES, 1)
    levels, probes = _probe(frame.pictures.depth, stride, camera.intrinsics, diameter)
    levels[~frame.in_reach(probes, diameter / 2)] = -1
    for index in np.flatnonzero(np.bincount(levels.ravel() + 1)[1:]).tolist():
        level = frame.level(index)
        small = level.camera
        far = camera.fx * diameter / _SPAN / LEVEL_RATIO**index
        near, far = far / LEVEL_RATIO, far if index else farthest_distance(diameter, camera)
        depth = level.depth[::CELL, ::CELL]
        depth = depth * ((depth > near) & (depth <= far))
        scale = stride * small.width / camera.width
        for left, top, right, bottom in _windows(levels == index, scale, small):
            own = depth[top // CELL : -(-bottom // CELL), left // CELL : -(-right // CELL)]
            window = level.channels_in(left, top, right, bottom)
            intrinsics = small.intrinsics - (0, 0, left, top)
            parts.append(_label(frame, network, diameter, window, intrinsics, own))
            own[:] = 0  # windows may overlap
    cells = _joined(parts)
    return cells.select(frame.in_reach(cells.points, diameter / 2))


def label_all_scales(frame: Frame, network: Runner, diameter: float) -> Cells:
    """The whole frame, from colour alone, at each octave of the sizes the object could have."""
    parts, span = [], math.sqrt(SMALLEST * LARGEST)
    least = frame.camera.fx * diameter / frame.settings.max_distance / _SMALLEST_SPAN
    for index in itertools.count(int(math.log(max(least, 1), LEVEL_RATIO)), 2):
        if min(frame.rgb.shape[:2]) / LEVEL_RATIO**index < SMALLEST:
            break
        level = frame.level(index)
        parts.append(_label_evenly(frame, network, diameter, level.channels, level.camera, span))
    return _joined(parts)


def label_around(frame: Frame, network: Runner, diameter: float, centre: np.ndarray) -> Cells:
    """From colour alone, a zoom on an object whose centre is known."""
    if centre[2] < diameter:
        return NO_CELLS
    focal, middle = _ZOOM_SPAN * centre[2] / diameter, _ZOOM_SIDE / 2
    cx, cy = middle - focal * centre[:2] / centre[2]
    zoom = Camera(intrinsic_matrix(focal, focal, cx, cy), _ZOOM_SIDE, _ZOOM_SIDE)
    channels = network_input(frame.seen_by(zoom), None, focal)
    return _label_evenly(frame, network, diameter, channels, zoom, _ZOOM_SPAN)
