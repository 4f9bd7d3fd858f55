"""Labels a frame that has depth: each part of it at the one scale that its depth suits."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.cells import (
    SMALLEST_SPAN,
    Cells,
    farthest_distance,
    joined,
    padded,
    read_cells,
    run_network,
)
from synpo_ros.estimation.common.frame import LEVEL_RATIO, Frame, Level
from synpo_ros.estimation.common.frame_arrays import back_project, depth_at
from synpo_ros.geometry.camera import Camera
from synpo_ros.jit import kernel
from synpo_ros.networks.model import Model
from synpo_ros.networks.region_table import REGIONS
from synpo_ros.networks.runtime import make_runner
from synpo_ros.networks.scales import CELL, REGIONS_SPANS
from synpo_ros.settings import Settings
from synpo_ros.threads import side_by_side, thread_count

# A depth belongs to the level at which the object's diameter there is from this many pixels to
# LEVEL_RATIO times as many: the middle of what the network was trained on.
_SPAN = math.sqrt(math.prod(REGIONS_SPANS) / LEVEL_RATIO)
# Depth is first looked at in this many places across the smaller side of the frame.
_PROBES = 60
_CONTEXT = 12
_LEAST_PIXELS = 0.1 * _SPAN**2  # of a level, to be worth labelling
_CELLS_WORTH_SHARING = 2000


@kernel
def _level_of(depth: float, span_at_one_metre: float) -> int:
    if not 0 < depth <= span_at_one_metre / SMALLEST_SPAN:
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
            point = back_project(intrinsics, x, y, np.float64(z))
            for axis in range(3):
                points[row, column, axis] = point[axis]
    return levels, points


def _boxes(wanted: np.ndarray, scale: float, camera: Camera) -> Iterator[tuple[int, ...]]:
    """Left, top, right and bottom in a level, around the wanted probes, `scale` pixels apart."""
    gap = max(round(2 * _CONTEXT / scale), 1)
    joined = cv2.dilate(wanted.view(np.uint8), np.ones((gap, gap), np.uint8))
    groups = cv2.connectedComponents(joined)[1]
    for group in np.flatnonzero(np.bincount(groups[wanted]) * scale**2 >= _LEAST_PIXELS):
        members = wanted & (groups == group)
        x, y, width, height = cv2.boundingRect(members.view(np.uint8))
        left, top = (max(int(start * scale) - _CONTEXT, 0) for start in (x, y))
        right = min(int((x + width) * scale) + _CONTEXT, camera.width)
        bottom = min(int((y + height) * scale) + _CONTEXT, camera.height)
        yield left - left % CELL, top - top % CELL, right, bottom


@kernel
def _cell_depths(depth: np.ndarray) -> np.ndarray:
    """Each cell's reading or, since much of a metal part has none, the nearest one around it."""
    cells = depth[::CELL, ::CELL].copy()
    for row, column in np.ndindex(cells.shape):
        reach = 1
        while cells[row, column] == 0 and reach <= CELL:
            nearest = np.inf
            for down, across in np.ndindex(3, 3):
                x, y = column * CELL + (across - 1) * reach, row * CELL + (down - 1) * reach
                reading = depth_at(depth, x, y)
                nearest = min(nearest, reading) if reading > 0 else nearest
            cells[row, column], reach = nearest if nearest < np.inf else 0.0, 2 * reach
    return cells


class _Window(NamedTuple):
    """A box in a level, and the depth of each of its cells that suits the level, or else 0."""

    level: Level
    box: tuple[int, ...]
    depth: np.ndarray


class DepthLabeller:
    def __init__(self, model: Model, settings: Settings, diameter: float) -> None:
        self._network = make_runner(model.networks["regions"], settings.device, settings.threads)
        self._name, self._diameter = model.name, diameter
        self._threads = thread_count(settings.threads)

    def label(self, frame: Frame) -> Cells:
        if not frame.has_depth:
            raise SynpoError(
                f"the model {self._name} needs depth, and the frame has none: give it depth, "
                "or train with --sensor rgb"
            )
        windows = sorted(self._windows(frame), key=lambda each: -each.depth.size)
        # Little work, or one window that outweighs the rest, is better done by all cores in turn.
        sizes = [each.depth.size for each in windows]
        is_even = sum(sizes) > _CELLS_WORTH_SHARING and sizes[0] < 0.75 * sum(sizes)
        work = partial(self._label_window, frame)
        cells = joined(side_by_side(work, windows, self._threads if is_even else 1))
        kept = np.flatnonzero(frame.in_reach(cells.points, self._diameter / 2))
        return cells.select(kept[np.argsort(cells.points[kept, 0])])

    def _windows(self, frame: Frame) -> Iterator[_Window]:
        camera, diameter = frame.camera, self._diameter
        stride = max(min(camera.width, camera.height) // _PROBES, 1)
        levels, probes = _probe(frame.arrays.depth, stride, camera.intrinsics, diameter)
        levels[~frame.in_reach(probes, diameter / 2)] = -1
        counts = np.bincount(levels.ravel() + 1)[1:]
        pixels = counts * (stride / LEVEL_RATIO ** np.arange(len(counts))) ** 2
        for index in np.flatnonzero(pixels >= _LEAST_PIXELS).tolist():
            level = frame.level(index)
            far = camera.fx * diameter / _SPAN / LEVEL_RATIO**index
            near, far = far / LEVEL_RATIO, far if index else farthest_distance(diameter, camera)
            depth = _cell_depths(level.depth)
            depth = depth * ((depth > near) & (depth <= far))
            scale = stride * level.camera.width / camera.width
            for box in _boxes(levels == index, scale, level.camera):
                left, top, right, bottom = box
                own = depth[top // CELL : -(-bottom // CELL), left // CELL : -(-right // CELL)]
                yield _Window(level, box, own.copy())
                own[:] = 0  # windows may overlap

    def _label_window(self, frame: Frame, window: _Window) -> Cells:
        level, box, depth = window
        logits = run_network(self._network, padded(level.channels_in(*box)), 1 + REGIONS, CELL)[0]
        intrinsics = level.camera.intrinsics - (0, 0, *box[:2])
        return read_cells(frame, logits, intrinsics, depth, self._diameter)
