"""Finds where a bar starts and ends. Gauss-Newton steps cannot: nothing pulls along its length."""

import math

import numpy as np

from synpo_ros.estimation.common.frame_arrays import (
    FrameArrays,
    colour_at,
    contrast_between,
    depth_at,
    is_inside,
    project,
)
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.common.view import View, take_view
from synpo_ros.estimation.propose.bars import Bar
from synpo_ros.geometry.symmetry.group import about_point
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, transform_points
from synpo_ros.geometry.vectors import cross, move, row
from synpo_ros.jit import kernel

_SHIFTS = np.linspace(-0.6, 0.6, 41)  # diameters
_POINTS = 90
_NUDGE_ACROSS, _NUDGE_ALONG = 0.6, 0.06  # radii, and diameters
_MARGIN = 0.15  # the other end first is tried too if it agrees within this
# What a point gains if it is seen through, and if the outline beside it lies on a clear edge,
# against 1 for a reading on it.
_SEEN_THROUGH, _ON_EDGE = -1.5, 1.5


@kernel
def _agreements(
    arrays: FrameArrays, view: View, pose: np.ndarray, shifts: np.ndarray, radius: float
) -> np.ndarray:
    """How well depth and image edges follow the view after each of (N, 3) shifts."""
    totals, (edges, normals, on_outline) = np.zeros(len(shifts)), view.edges
    for i in range(len(view.points)):
        x, y, z = move(pose, *row(view.points, i))
        for k in range(len(shifts)):
            point = x + shifts[k, 0], y + shifts[k, 1], z + shifts[k, 2]
            reading = depth_at(arrays.depth, *project(arrays, point))
            error = (reading - point[2]) / max(0.5 * radius, 2 * point[2] / arrays.fx)
            if reading > 0:
                gain = 1 / (1 + error * error) + _SEEN_THROUGH * min(max(error - 1, 0.0), 1.0)
                totals[k] += gain / len(view.points)
    for i in range(len(edges)):
        x, y, z = move(pose, *row(edges, i))
        reach = max(0.3 * radius * arrays.fx / z, 1.0)
        dx, dy = reach * normals[i, 0], reach * normals[i, 1]
        for k in range(len(shifts) * on_outline[i]):
            u, v = project(arrays, (x + shifts[k, 0], y + shifts[k, 1], z + shifts[k, 2]))
            a, b = colour_at(arrays.rgb, u - dx, v - dy), colour_at(arrays.rgb, u + dx, v + dy)
            shown = is_inside(arrays.rgb, u, v) * min(contrast_between(a, b) / 0.3, 1.0)
            totals[k] += _ON_EDGE * shown / len(edges)
    return totals


def slid_poses(
    arrays: FrameArrays, surface: Surface, bar: Bar, pose: np.ndarray
) -> list[np.ndarray]:
    """The best place along the pose's own axis, for each end that may come first."""
    end_over_end = about_point(rotation_from_vector(math.pi * bar.axes[:, 0]), bar.middle)
    shifts = np.outer(_SHIFTS * surface.fine.diameter, pose[:3, :3] @ bar.axes[:, 2])
    peaks = []
    for turned in pose, pose @ end_over_end:
        view = take_view(surface.rough, turned, _POINTS, True)
        totals = _agreements(arrays, view, turned, shifts, bar.radius)
        peaks.append((totals.max(), make_pose(np.eye(3), shifts[totals.argmax()]) @ turned))
    peaks.sort(key=lambda peak: -peak[0])
    return [slid for total, slid in peaks if total > peaks[0][0] - _MARGIN]


def nudged_poses(bar: Bar, pose: np.ndarray, diameter: float) -> list[np.ndarray]:
    """The pose moved a little each way along the bar, and across it in the image."""
    along = pose[:3, :3] @ bar.axes[:, 2]
    across = np.array(cross(tuple(along), tuple(transform_points(pose, bar.middle))))
    across *= _NUDGE_ACROSS * bar.radius / (np.linalg.norm(across) + 1e-12)
    along *= _NUDGE_ALONG * diameter
    return [make_pose(np.eye(3), shift) @ pose for shift in (across, -across, along, -along)]
