"""A frame as numba kernels read it, with their pinhole projection and pixel lookups."""

from typing import NamedTuple

import numpy as np

from synpo_ros.geometry.vectors import Triple
from synpo_ros.jit import helper, kernel

# fx, fy, cx and cy.
Intrinsics = np.ndarray | tuple[float, float, float, float]
# A good reading is within this many pixel widths of the surface, at the surface's distance.
_SENSOR_ERROR = 2
_MESH_ERROR = 0.015  # diameters: a proxy mesh is decimated, and no part matches its CAD exactly


class FrameArrays(NamedTuple):
    """An undistorted frame with square pixels.

    Attributes:
        depth: In metres, and 0 where there is no reading. It is empty unless `has_depth`.
    """

    rgb: np.ndarray
    depth: np.ndarray
    has_depth: bool
    fx: float
    fy: float
    cx: float
    cy: float


@kernel
def shifted(arrays: FrameArrays, offset: np.ndarray) -> FrameArrays:
    """The same images, with the principal point moved by `offset` pixels."""
    rgb, depth, has_depth, fx, fy, cx, cy = arrays
    return FrameArrays(rgb, depth, has_depth, fx, fy, cx + offset[0], cy + offset[1])


@helper
def back_project(intrinsics: Intrinsics, column: float, row: float, z: float) -> Triple:
    """The point at depth `z` that a pinhole camera shows at a pixel."""
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    return (column - cx) / fx * z, (row - cy) / fy * z, z


@helper
def project(arrays: FrameArrays, point: Triple) -> tuple[float, float]:
    inverse_depth = 1 / max(point[2], 1e-6)
    x, y = point[0] * inverse_depth, point[1] * inverse_depth
    return arrays.fx * x + arrays.cx, arrays.fy * y + arrays.cy


@helper
def is_inside(rgb: np.ndarray, x: float, y: float) -> bool:
    return (x >= 0) & (x < rgb.shape[1] - 1) & (y >= 0) & (y < rgb.shape[0] - 1)


@helper
def depth_at(depth: np.ndarray, x: float, y: float) -> float:
    """The reading, or a z-buffer's value, at the nearest pixel; 0 outside the image."""
    x, y = x + 0.5, y + 0.5
    if (x >= 0) & (x < depth.shape[1]) & (y >= 0) & (y < depth.shape[0]):
        return float(depth[np.uint32(y), np.uint32(x)])
    return 0.0


@helper
def bilinear(grid: np.ndarray, x: float, y: float, channel: tuple[int, ...]) -> float:
    """Interpolate a grid, repeating its border. `channel` is () if it has only two axes."""
    last_column, last_row = grid.shape[1] - 1, grid.shape[0] - 1
    x, y = min(max(x, 0.0), last_column), min(max(y, 0.0), last_row)
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = np.uint32(min(left + 1, last_column)), np.uint32(min(top + 1, last_row))
    x, y = x - left, y - top
    upper = (1 - x) * grid[(top, left) + channel] + x * grid[(top, right) + channel]
    lower = (1 - x) * grid[(bottom, left) + channel] + x * grid[(bottom, right) + channel]
    return (1 - y) * upper + y * lower


@helper
def colour_at(rgb: np.ndarray, x: float, y: float) -> Triple:
    return bilinear(rgb, x, y, (0,)), bilinear(rgb, x, y, (1,)), bilinear(rgb, x, y, (2,))


@kernel
def depth_tolerance(arrays: FrameArrays, distance: float, diameter: float) -> float:
    """How far a good reading may be from the mesh, in metres."""
    return np.hypot(_SENSOR_ERROR * distance / arrays.fx, _MESH_ERROR * diameter)


@helper
def contrast_between(first: Triple, second: Triple) -> float:
    """Relative to brightness, as in the pencil filter."""
    change = abs(first[0] - second[0]) + abs(first[1] - second[1]) + abs(first[2] - second[2])
    return change / (max(first[0] + first[1] + first[2], second[0] + second[1] + second[2]) + 60)
