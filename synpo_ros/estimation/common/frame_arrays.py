"""A frame as kernels read it."""

from typing import NamedTuple

import numpy as np

from synpo_ros.geometry.vectors import Triple
from synpo_ros.jit import helper, kernel


class FrameArrays(NamedTuple):
    """Undistorted, with square pixels. `depth` is 0 without a reading; empty without a sensor."""

    rgb: np.ndarray
    depth: np.ndarray
    fx: float
    fy: float
    cx: float
    cy: float


@kernel
def shifted(pictures: FrameArrays, offset: np.ndarray) -> FrameArrays:
    """In which every point appears `offset` pixels from where it did."""
    rgb, depth, fx, fy, cx, cy = pictures
    return FrameArrays(rgb, depth, fx, fy, cx + offset[0], cy + offset[1])


@helper
def project(pictures: FrameArrays, point: Triple) -> tuple[float, float]:
    inverse_depth = 1 / max(point[2], 1e-6)
    x, y = point[0] * inverse_depth, point[1] * inverse_depth
    return pictures.fx * x + pictures.cx, pictures.fy * y + pictures.cy


@helper
def is_inside(rgb: np.ndarray, x: float, y: float) -> bool:
    return (x >= 0) & (x < rgb.shape[1] - 1) & (y >= 0) & (y < rgb.shape[0] - 1)


@helper
def depth_at(depth: np.ndarray, x: float, y: float) -> float:
    """At the nearest pixel; 0 outside the picture."""
    x, y = x + 0.5, y + 0.5
    if (x >= 0) & (x < depth.shape[1]) & (y >= 0) & (y < depth.shape[0]):
        return float(depth[np.uint32(y), np.uint32(x)])
    return 0.0


@helper
def _blend(rgb: np.ndarray, x: float, y: float, channel: int) -> float:
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = np.uint32(left + 1), np.uint32(top + 1)
    x, y = x - left, y - top
    upper = (1 - x) * rgb[top, left, channel] + x * rgb[top, right, channel]
    lower = (1 - x) * rgb[bottom, left, channel] + x * rgb[bottom, right, channel]
    return (1 - y) * upper + y * lower


@helper
def colour_at(rgb: np.ndarray, x: float, y: float) -> Triple:
    """Interpolated; beyond the picture, its border's."""
    x, y = min(max(x, 0.0), rgb.shape[1] - 1.001), min(max(y, 0.0), rgb.shape[0] - 1.001)
    return _blend(rgb, x, y, 0), _blend(rgb, x, y, 1), _blend(rgb, x, y, 2)


@kernel
def depth_tolerance(pictures: FrameArrays, distance: float, diameter: float) -> float:
    """How far a good reading may be from the mesh: the sensor's error and the mesh's own."""
    return np.hypot(2 * distance / pictures.fx, 0.015 * diameter)
