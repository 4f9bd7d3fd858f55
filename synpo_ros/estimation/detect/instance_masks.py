"""Boxes and masks from the objectness of the `regions` network. Its regions are not read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.zoom import Zoom, pixel_rays

_MIN_OBJECTNESS = 0.4
_SAME_COLOUR = 0.2  # in logarithms of the channels, with brightness counting for less
_MIN_AREA, _MIN_PLAIN_AREA = 0.12, 0.4  # of the object's usual silhouette
_MAX_CELLS = 2000
# In diameters: cells this near are neighbours, and no cell is farther from its object's middle.
_LINK, _REACH = 0.17, 0.62


@dataclass(frozen=True, eq=False)
class InstanceMask:
    """The cells of what seems to be one instance.

    Attributes:
        pixels: (N, 2), their centres in the frame.
        sides: (N,), their widths in pixels.
    """

    pixels: np.ndarray
    sides: np.ndarray

    def zoom(self, camera: Camera, side: int) -> Zoom:
        corners = np.array([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]])
        pixels = self.pixels[:, None] + self.sides[:, None, None] * corners
        return Zoom.around(pixel_rays(pixels.reshape(-1, 2), camera), side)

    def mask(self, camera: Camera) -> np.ndarray:
        """uint8 of the frame's size: 255 in the cells and 0 elsewhere."""
        mask, half = np.zeros((camera.height, camera.width), np.uint8), self.sides[:, None] / 2
        boxes = np.hstack([self.pixels - half + 0.5, self.pixels + half + 1.5])
        for left, top, right, bottom in np.maximum(boxes, 0).astype(int).tolist():
            mask[top:bottom, left:right] = 255
        return mask


def find_instance_masks(
    cells: Cells, frame: Frame, diameter: float, usual_area: float
) -> Iterator[InstanceMask]:
    """Groups of cells that touch in space and are no larger than the object, the densest first.

    Such a group may spill onto a neighbour, so groups that are also of one colour follow.
    Without depth the cells come from close-ups, each of which is of one instance already.
    """
    if not frame.has_depth:
        for own in cells.select(cells.objectness > _MIN_OBJECTNESS).by_close_up():
            if own.objectness @ own.areas > _MIN_AREA * usual_area:
                yield InstanceMask(own.pixels, own.widths(frame.camera.fx, diameter))
        return
    surest = np.argsort(-cells.objectness, kind="stable")[:_MAX_CELLS]
    cells = cells.select(surest[cells.objectness[surest] > _MIN_OBJECTNESS])
    points, worth = cells.points / diameter, cells.objectness * cells.areas / usual_area
    sides, gaps = cells.widths(frame.camera.fx, diameter), _squared_gaps(points)
    linked, near = gaps < _LINK**2, gaps < (_REACH / 2) ** 2
    columns, rows = np.clip(cells.pixels, 0, np.array(frame.rgb.shape[1::-1]) - 1).astype(int).T
    shades = np.log(frame.rgb[rows, columns] + 30.0)
    alike = _squared_gaps(shades - 0.6 * shades.mean(1, keepdims=True)) < _SAME_COLOUR**2
    groups: list[np.ndarray] = []
    for links, least in (linked, _MIN_AREA), (linked & alike, _MIN_PLAIN_AREA):
        left, density = np.ones(len(points), bool), near @ worth
        while worth[left].sum() > least:
            members = _grow(int(np.argmax(np.where(left, density, -1))), left, points, links)
            if worth[members].sum() > least and all(
                (members & other).sum() < 0.85 * (members | other).sum() for other in groups
            ):
                groups.append(members)
                yield InstanceMask(cells.pixels[members], sides[members])
            left &= ~members
            density -= worth[members] @ near[members]


def _squared_gaps(points: np.ndarray) -> np.ndarray:
    squares = (points**2).sum(1)
    return squares[:, None] + squares - 2 * points @ points.T


def _grow(seed: int, left: np.ndarray, points: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Spread from the seed to neighbours, as far as one object can reach."""
    members = np.arange(len(points)) == seed
    while True:
        own = points[members]
        middle = (own.min(0) + own.max(0)) / 2
        added = linked[members].any(0) & left & ~members
        added[added] = np.linalg.norm(points[added] - middle, axis=1) < _REACH
        if not added.any():
            return members
        members |= added
