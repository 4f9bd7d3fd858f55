"""Edge images (Moteki and Saito): line segments and a mask, drawn alike for renders and photos."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.zoom import Zoom, pixel_rays
from synpo_ros.jit import kernel

_LSD_SCALE = 0.8  # OpenCV's default


class Condition(NamedTuple):
    """How an edge image is drawn. Lengths are in its own pixels; a line width of 0 draws none."""

    mask: bool
    line_width: int
    averaging: int


CONDITIONS = {"S0": Condition(True, 0, 1)} | {
    f"S{number}": Condition(*choice)
    for number, choice in enumerate(product((False, True), (1, 2), (1, 3, 5)), start=1)
}


@dataclass(frozen=True, eq=False)
class EdgeView:
    """The line segments and the mask of one object, in the image of a pinhole camera.

    Attributes:
        segments: (N, 2, 2), the ends of each line in pixels.
        mask: uint8, 255 on the object.
    """

    camera: Camera
    segments: np.ndarray
    mask: np.ndarray

    def through(self, zoom: Zoom) -> "EdgeView":
        """The view of a camera that is turned and zoomed from this one."""
        rays = pixel_rays(self.segments.reshape(-1, 2), self.camera) @ zoom.rotation
        pixels = (rays / np.maximum(rays[:, 2:], 1e-3)) @ zoom.camera.K[:2].T
        mask = zoom.warp(self.mask, self.camera, repeat_border=False)
        return EdgeView(zoom.camera, pixels.reshape(-1, 2, 2), mask)


def outline_rays(mask: np.ndarray, camera: Camera) -> np.ndarray:
    """(N, 3) rays through the convex hull of a uint8 mask that is not empty."""
    pixels = cv2.findNonZero((mask > mask.max() // 2).view(np.uint8))
    corners = cv2.convexHull(pixels).reshape(-1, 1, 2) + np.array([[-0.5, -0.5], [0.5, 0.5]])
    return pixel_rays(corners.reshape(-1, 2), camera)


def round_mask(view: EdgeView) -> EdgeView:
    """Smooth a mask that is made of a network's square cells, to remove corners and pinholes."""
    sigma = np.count_nonzero(view.mask) ** 0.5 / 16 + 0.5
    blurred = cv2.GaussianBlur(view.mask, (0, 0), sigma)
    return replace(view, mask=255 * (blurred > 127).view(np.uint8))


def photo_view(rgb: np.ndarray, camera: Camera, mask: np.ndarray) -> EdgeView:
    """Detect the line segments of a photo, or of a render that imitates one."""
    return EdgeView(camera, detect_segments(rgb), mask)


def detect_segments(rgb: np.ndarray) -> np.ndarray:
    """(N, 2, 2) by the line segment detector (LSD), with OpenCV's default parameters."""
    found = cv2.createLineSegmentDetector().detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))[0]
    if found is None:
        return np.zeros((0, 2, 2))
    # LSD shrinks the image, and scales its results back about the first pixel's centre.
    return found.reshape(-1, 2, 2).astype(float) + (0.5 / _LSD_SCALE - 0.5)


@kernel
def _draw_lines(image: np.ndarray, segments: np.ndarray, width: float) -> None:
    """Draw anti-aliased black lines of exactly that width. OpenCV draws a width of 2 as 3."""
    reach = (width + 1) / 2
    for line in range(len(segments)):
        x, y = segments[line, 0, 0], segments[line, 0, 1]
        dx, dy = segments[line, 1, 0] - x, segments[line, 1, 1] - y
        per_length = 1 / (dx * dx + dy * dy + 1e-9)
        left, top = int(max(x + min(dx, 0) - reach, 0)), int(max(y + min(dy, 0) - reach, 0))
        right = int(min(x + max(dx, 0) + reach + 1, image.shape[1]))
        for row in range(top, int(min(y + max(dy, 0) + reach + 1, image.shape[0]))):
            for column in range(left, right):
                share = min(max(((column - x) * dx + (row - y) * dy) * per_length, 0.0), 1.0)
                gap = ((column - x - share * dx) ** 2 + (row - y - share * dy) ** 2) ** 0.5
                image[row, column] = min(image[row, column], 255 * max(gap + 1 - reach, 0.0))


def draw_edge_image(view: EdgeView, condition: Condition, masked_level: int = 0) -> np.ndarray:
    """uint8: black lines on white, with all but the object darkened to `masked_level`."""
    image: np.ndarray = np.full((view.camera.height, view.camera.width), 255, np.uint8)
    if condition.line_width:
        _draw_lines(image, np.ascontiguousarray(view.segments, float), float(condition.line_width))
    if condition.mask:
        levels = cv2.convertScaleAbs(view.mask, alpha=1 - masked_level / 255, beta=masked_level)
        image = cv2.multiply(image, levels, scale=1 / 255)
    if condition.averaging > 1:
        image = cv2.blur(image, (condition.averaging,) * 2)
    return image
