"""The errors of one pose against one label, as the BOP benchmark defines them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import nearest_rotation, rotation_angle, transform_points
from synpo_ros.geometry.vectors import move
from synpo_ros.jit import kernel
from synpo_ros.rendering.overlay import image_window
from synpo_ros.rendering.raster import render_depth

STEPS = np.arange(1, 11) * 0.05  # BOP's tolerances and thresholds
VSD_SLACK = 0.015  # metres that a surface may lie behind the sensor's reading and be visible


@dataclass(frozen=True)
class PoseErrors:
    """How far a pose is from a label.

    Attributes:
        add, adds, mssd: In diameters. ADD-S is infinite once the poses are a diameter apart.
        mspd: In pixels of an image 640 wide.
        vsd: For each tolerance of `STEPS`; None without depth.
        metres, degrees: From the label's symmetric twin that is nearest by MSSD.
    """

    add: float
    adds: float
    mssd: float
    mspd: float
    vsd: tuple[float, ...] | None
    metres: float
    degrees: float


class Gauge:
    """Measures poses of one object.

    Args:
        symmetries: (S, 4, 4), the identity among them.
    """

    def __init__(
        self, mesh: Mesh, diameter: float, symmetries: np.ndarray, vsd_slack: float = VSD_SLACK
    ) -> None:
        self.mesh, self.diameter = mesh, diameter
        self._symmetries, self._vsd_slack = symmetries, vsd_slack
        # Shuffled, a few points are enough to rule out most symmetric twins.
        self._points = np.random.default_rng(0).permutation(mesh.vertices)

    def measure(
        self, estimate: np.ndarray, truth: np.ndarray, camera: Camera, depth: np.ndarray | None
    ) -> PoseErrors:
        twins = truth @ self._symmetries
        mssd, twin = _least_worst(self._points, estimate, twins, False)
        mspd, _ = _least_worst(self._points, camera.K @ estimate[:3], camera.K @ twins[:, :3], True)
        apart = np.linalg.norm(transform_points(estimate - truth, self.mesh.centre))
        adds = adds_error(self._points, estimate, truth) if apart < self.diameter else math.inf
        # Some data sets' labels are not quite rotations, and would be degrees off themselves.
        angle = rotation_angle(nearest_rotation(estimate), nearest_rotation(twins[twin]))
        return PoseErrors(
            add=add_error(self._points, estimate, truth) / self.diameter,
            adds=adds / self.diameter,
            mssd=mssd / self.diameter,
            mspd=mspd * 640 / camera.width,
            vsd=None if depth is None else self._vsd(estimate, truth, camera, depth),
            metres=float(np.linalg.norm(estimate[:3, 3] - twins[twin, :3, 3])),
            degrees=math.degrees(angle),
        )

    def _vsd(
        self, estimate: np.ndarray, truth: np.ndarray, camera: Camera, depth: np.ndarray
    ) -> tuple[float, ...]:
        x, y, width, height = image_window(self.mesh, [estimate, truth], camera) or (0, 0, 1, 1)
        view = camera.cropped(x, y, width, height)
        rows, columns = np.ogrid[:height, :width]
        rays = np.sqrt(1 + ((columns - view.cx) / view.fx) ** 2 + ((rows - view.cy) / view.fy) ** 2)
        sensed = depth[y : y + height, x : x + width] * rays
        found, true = (render_depth(self.mesh, pose, view) * rays for pose in (estimate, truth))
        limit = np.where(sensed > 0, sensed + self._vsd_slack, np.inf)
        true_seen = (true > 0) & (true <= limit)
        found_seen = (found > 0) & ((found <= limit) | true_seen)
        gaps = np.abs(found - true)[true_seen & found_seen] / self.diameter
        union = max(int(np.count_nonzero(true_seen | found_seen)), 1)
        return tuple(1 - int(np.count_nonzero(gaps < step)) / union for step in STEPS)


def add_error(points: np.ndarray, estimate: np.ndarray, truth: np.ndarray) -> float:
    """ADD: the mean distance, in metres, between each point's two places."""
    return float(np.linalg.norm(transform_points(estimate - truth, points), axis=1).mean())


def adds_error(points: np.ndarray, estimate: np.ndarray, truth: np.ndarray) -> float:
    """ADD-S: the mean distance, in metres, from each true point to the nearest estimated one."""
    tree = cKDTree(transform_points(estimate, points), balanced_tree=False)
    return float(tree.query(transform_points(truth, points))[0].mean())


@kernel
def _least_worst(
    points: np.ndarray, estimate: np.ndarray, twins: np.ndarray, projected: bool
) -> tuple[float, int]:
    """Over the twins, the least of the largest distances between a point's two places."""
    least, nearest = math.inf, 0
    for twin in range(len(twins)):
        worst, matrix = 0.0, twins[twin]
        for i in range(len(points)):
            x, y, z = move(estimate, points[i, 0], points[i, 1], points[i, 2])
            u, v, w = move(matrix, points[i, 0], points[i, 1], points[i, 2])
            if projected:
                square = (x / z - u / w) ** 2 + (y / z - v / w) ** 2
            else:
                square = (x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2
            worst = math.inf if math.isnan(square) else max(worst, square)
            if worst >= least:
                break
        if worst < least:
            least, nearest = worst, twin
    return math.sqrt(least), nearest
