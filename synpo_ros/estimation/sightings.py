"""Boxes and masks from the objectness of the `regions` network. Its regions are not read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from synpo_ros.estimation.cells import Cells
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.zoom import Zoom, pixel_rays

_MIN_OBJECTNESS = 0.4
_MIN_AREA = 0.12  # of the object's usual silhouette
_MAX_CELLS = 2000
# In diameters: cells this near are neighbours, and no cell is farther from its object's middle.
_LINK, _REACH = 0.17, 0.62


@dataclass(frozen=True, eq=False)
class Sighting:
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


def find_sightings(
    cells: Cells, camera: Camera, diameter: float, usual_area: float
) -> Iterator[Sighting]:
    """Groups of cells that touch in space and are no larger than the object, the densest first."""
    surest = np.argsort(-cells.objectness, kind="stable")[:_MAX_CELLS]
    cells = cells.select(surest[cells.objectness[surest] > _MIN_OBJECTNESS])
    points, worth = cells.points / diameter, cells.objectness * cells.areas
    squares = (points**2).sum(1)
    gaps = squares[:, None] + squares - 2 * points @ points.T
    linked, near = gaps < _LINK**2, gaps < (_REACH / 2) ** 2
    sides = cells.widths(camera.fx, diameter)
    left, density = np.ones(len(points), bool), near @ worth
    while worth[left].sum() > _MIN_AREA * usual_area:
        members = _grow(int(np.argmax(np.where(left, density, -1))), left, points, linked)
        if worth[members].sum() > _MIN_AREA * usual_area:
            yield Sighting(cells.pixels[members], sides[members])
        left &= ~members
        density -= worth[members] @ near[members]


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
