"""The errors of one pose against one label, as the BOP benchmark defines them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import nearest_rotation, rotation_angle, transform_points
from synpo_ros.geometry.vectors import move
from synpo_ros.geometry.zoom import pixel_rays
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
        metres, degrees: From the label's symmetric equivalent that is nearest by MSSD.
    """

    add: float
    adds: float
    mssd: float
    mspd: float
    vsd: tuple[float, ...] | None
    metres: float
    degrees: float


class Gauge:
    """Computes the errors of poses of one object.

    Args:
        symmetries: (S, 4, 4), the identity among them.
    """

    def __init__(
        self, mesh: Mesh, diameter: float, symmetries: np.ndarray, vsd_slack: float = VSD_SLACK
    ) -> None:
        self.mesh, self.diameter = mesh, diameter
        self._symmetries, self._vsd_slack = symmetries, vsd_slack
        # Shuffled, a few points are enough to rule out most symmetric equivalents.
        self._points = np.random.default_rng(0).permutation(mesh.vertices)

    def measure(
        self, estimate: np.ndarray, truth: np.ndarray, camera: Camera, depth: np.ndarray | None
    ) -> PoseErrors:
        equivalents = truth @ self._symmetries
        mssd, index = _min_max_distance(self._points, estimate, equivalents, False)
        mspd, _ = _min_max_distance(
            self._points, camera.K @ estimate[:3], camera.K @ equivalents[:, :3], True
        )
        apart = np.linalg.norm(transform_points(estimate - truth, self.mesh.centre))
        adds = adds_error(self._points, estimate, truth) if apart < self.diameter else math.inf
        # Some data sets' labels are not quite rotations, and would be degrees off themselves.
        angle = rotation_angle(nearest_rotation(estimate), nearest_rotation(equivalents[index]))
        return PoseErrors(
            add=add_error(self._points, estimate, truth) / self.diameter,
            adds=adds / self.diameter,
            mssd=mssd / self.diameter,
            mspd=mspd * 640 / camera.width,
            vsd=None if depth is None else self._vsd(estimate, truth, camera, depth),
            metres=float(np.linalg.norm(estimate[:3, 3] - equivalents[index, :3, 3])),
            degrees=math.degrees(angle),
        )

    def _vsd(
        self, estimate: np.ndarray, truth: np.ndarray, camera: Camera, depth: np.ndarray
    ) -> tuple[float, ...]:
        x, y, width, height = image_window(self.mesh, [estimate, truth], camera) or (0, 0, 1, 1)
        view = camera.cropped(x, y, width, height)
        # VSD compares distances along the rays, not depths.
        pixels = np.indices((width, height)).T.reshape(-1, 2)
        rays = np.linalg.norm(pixel_rays(pixels, view), axis=1).reshape(height, width)
        sensed = depth[y : y + height, x : x + width] * rays
        found, true = (render_depth(self.mesh, pose, view) * rays for pose in (estimate, truth))
        limit = np.where(sensed > 0, sensed + self._vsd_slack, np.inf)
        true_seen = (true > 0) & (true <= limit)
        found_seen = (found > 0) & ((found <= limit) | true_seen)
        gaps = np.abs(found - true)[true_seen & found_seen] / self.diameter
        union = max(int(np.count_nonzero(true_seen | found_seen)), 1)
        return tuple(1 - int(np.count_nonzero(gaps < step)) / union for step in STEPS)


def add_error(points: np.ndarray, estimate: np.ndarray, truth: np.ndarray) -> float:
    """ADD: the mean distance, in metres, between each point's estimated and true position."""
    return float(np.linalg.norm(transform_points(estimate - truth, points), axis=1).mean())


def adds_error(points: np.ndarray, estimate: np.ndarray, truth: np.ndarray) -> float:
    """ADD-S: the mean distance, in metres, from each true point to the nearest estimated one."""
    tree = cKDTree(transform_points(estimate, points), balanced_tree=False)
    return float(tree.query(transform_points(truth, points))[0].mean())


@kernel
def _min_max_distance(
    points: np.ndarray, estimate: np.ndarray, equivalents: np.ndarray, projected: bool
) -> tuple[float, int]:
    """MSSD or, if `projected`, MSPD; and the index of the equivalent pose that gives it."""
    least, nearest = math.inf, 0
    for index in range(len(equivalents)):
        worst, matrix = 0.0, equivalents[index]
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
            least, nearest = worst, index
    return math.sqrt(least), nearest
