"""The cells in which a network sees the object, and the regions that it sees there.

A cell is a square of CELL by CELL pixels. A region is a surface fragment, as in EPOS.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.frame_arrays import back_project
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.vectors import dot, minus
from synpo_ros.jit import kernel
from synpo_ros.networks.region_table import REGIONS
from synpo_ros.networks.runtime import Runner
from synpo_ros.networks.scales import BLOCK, CELL

SMALLEST_SPAN = 34.0  # pixels across the object's diameter
_MIN_OBJECTNESS = 0.15
# The radius in diameters, and the most points summed over, lest the cost be quadratic.
_DENSITY_RADIUS, _DENSITY_SAMPLES = 0.4, 200


class Cells(NamedTuple):
    """One row for each cell. With depth they are sorted by x, so that near ones are quick to find.

    Attributes:
        pixels: (N, 2) columns and rows in the frame.
        points: (N, 3) in the optical frame. Without depth, at the distance that the scale implies.
        areas: (N,) how much of a surface that faces the camera each covers, in squared diameters.
        objectness: (N,) from 0 to 1.
        regions: (N, REGIONS) float32, the chance of each region.
        close_ups: (N,) which close-up each is from, 0 being the most promising; or -1.
    """

    pixels: np.ndarray
    points: np.ndarray
    areas: np.ndarray
    objectness: np.ndarray
    regions: np.ndarray
    close_ups: np.ndarray

    def select(self, which: np.ndarray) -> "Cells":
        return Cells(*(column[which] for column in self))

    def by_close_up(self) -> Iterator["Cells"]:
        return (self.select(self.close_ups == each) for each in np.unique(self.close_ups))

    @property
    def sureness(self) -> np.ndarray:
        """(N,) from 0 to 1, high where the network also knows which region it sees."""
        return self.objectness * np.sqrt(self.regions.max(1, initial=0))

    def widths(self, focal: float, diameter: float) -> np.ndarray:
        """(N,) in pixels of a frame with that focal length."""
        return np.sqrt(self.areas) * diameter * focal / self.points[:, 2]


NO_CELLS = Cells(
    np.zeros((0, 2)),
    np.zeros((0, 3)),
    np.zeros(0),
    np.zeros(0),
    np.zeros((0, REGIONS), np.float32),
    np.zeros(0, int),
)


def farthest_distance(diameter: float, camera: Camera) -> float:
    """Beyond this depth, in metres, the object is too small in the image to be found."""
    return min(camera.fx, camera.fy) * diameter / SMALLEST_SPAN


@kernel
def _on_object(
    logits: np.ndarray, depth: np.ndarray, own: np.ndarray, frames: np.ndarray, diameter: float
) -> tuple[np.ndarray, ...]:
    """The first five columns of `Cells`, given the intrinsics of the picture and of the frame."""
    fx, fy, cx, cy = frames
    threshold = math.log(_MIN_OBJECTNESS / (1 - _MIN_OBJECTNESS))
    found, count = np.empty((depth.size, 2), np.uint32), 0
    for row, column in np.ndindex(depth.shape):
        found[count, 0], found[count, 1] = row, column
        count += int((depth[row, column] > 0) & (logits[0, row, column] > threshold))
    pixels, points, areas = np.empty((count, 2)), np.empty((count, 3)), np.empty(count)
    objectness, chances = np.empty(count), np.empty((count, REGIONS), np.float32)
    for i in range(count):
        row, column = found[i, 0], found[i, 1]
        x, y, _ = back_project(own, column * CELL, row * CELL, 1.0)
        z = np.float64(depth[row, column])
        pixels[i, 0], pixels[i, 1] = x * fx + cx, y * fy + cy
        points[i, 0], points[i, 1], points[i, 2] = x * z, y * z, z
        areas[i] = (CELL / own[0] / diameter * z) ** 2
        objectness[i], total = 1 / (1 + math.exp(-logits[0, row, column])), 0.0
        for region in range(REGIONS):
            logit = logits[1 + region, row, column]
            chances[i, region] = math.exp(min(max(logit, np.float32(-40)), np.float32(40)))
            total += chances[i, region]
        for region in range(REGIONS):
            chances[i, region] /= total
    return pixels, points, areas, objectness, chances


@kernel
def within_x(points: np.ndarray, x: float, reach: float) -> tuple[int, int]:
    """The first of the sorted points that is that near to `x`, and the one after the last."""
    xs = points[:, 0]
    return int(np.searchsorted(xs, x - reach)), int(np.searchsorted(xs, x + reach))


@kernel
def density(points: np.ndarray, weights: np.ndarray, diameter: float) -> np.ndarray:
    """A weighted kernel density estimate at each sorted point, from a sample of the points."""
    totals = np.zeros(len(points))
    for i in range(len(points)):
        first, last = within_x(points, points[i, 0], _DENSITY_RADIUS * diameter)
        stride = 1 + (last - first) // _DENSITY_SAMPLES
        for j in range(first + i % stride, last, stride):
            gap = minus(
                (points[i, 0], points[i, 1], points[i, 2]),
                (points[j, 0], points[j, 1], points[j, 2]),
            )
            totals[i] += weights[j] * max((_DENSITY_RADIUS * diameter) ** 2 - dot(gap, gap), 0.0)
        totals[i] *= stride
    return totals


@kernel
def cells_near(
    points: np.ndarray, left: np.ndarray, seed: np.ndarray, reach: float, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those `left` within `reach` diameters of a seed, and their distances."""
    first, last = within_x(points, seed[0], reach * diameter)
    near, gaps, count = np.empty(last - first, np.int64), np.empty(last - first), 0
    for i in range(first, last):
        gap = minus((points[i, 0], points[i, 1], points[i, 2]), (seed[0], seed[1], seed[2]))
        if left[i] and dot(gap, gap) < (reach * diameter) ** 2:
            near[count], gaps[count] = i, math.sqrt(dot(gap, gap)) / diameter
            count += 1
    return near[:count], gaps[:count]


def padded(channels: np.ndarray) -> np.ndarray:
    """A batch of one picture, with sides that the networks accept."""
    count, height, width = channels.shape
    batch = np.zeros((1, count, height + -height % BLOCK, width + -width % BLOCK), np.float32)
    batch[0, :, :height, :width] = channels
    return batch


def read_cells(
    frame: Frame,
    logits: np.ndarray,
    intrinsics: np.ndarray,
    depth: np.ndarray,
    diameter: float,
) -> Cells:
    """Decode a network's output for an image with these intrinsics, where `depth` is not 0."""
    own, frames = np.array(intrinsics), np.array(frame.camera.intrinsics)
    depth = np.ascontiguousarray(depth, np.float32)
    pixels, points, areas, objectness, chances = _on_object(logits, depth, own, frames, diameter)
    return Cells(pixels, points, areas, objectness, chances, np.full(len(areas), -1))


def run_network(network: Runner, batch: np.ndarray, channels: int, cell: int) -> np.ndarray:
    """Run a network and check the shape of its output, because kernels check no bounds."""
    output, (count, _, height, width) = network(batch), batch.shape
    if output.shape != (count, channels, height // cell, width // cell):
        raise SynpoError("the model's network was altered: copy or train it again")
    return output


def joined(parts: list[Cells]) -> Cells:
    return Cells(*(np.concatenate(column) for column in zip(NO_CELLS, *parts, strict=True)))
