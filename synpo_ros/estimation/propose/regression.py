"""Proposals from a network that regresses the pose: what `synponet` and `edges` share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.frame_arrays import FrameArrays, depth_at, project
from synpo_ros.estimation.common.pose_metric import PoseMetric
from synpo_ros.estimation.common.surface import ProxyMesh, Surface
from synpo_ros.estimation.common.view import take_view
from synpo_ros.estimation.detect.instance_masks import InstanceMask, find_instance_masks
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import make_pose, nearest_rotation, transform_points
from synpo_ros.geometry.vectors import move
from synpo_ros.geometry.zoom import Zoom, covering_zooms
from synpo_ros.jit import kernel
from synpo_ros.networks.model import Model

# Shifts, magnifications and rolls of a box. The network's errors differ between them, and partly
# cancel.
_JITTERS = (
    (0, 0, 1, 0),
    (0.04, 0.04, 1.05, 0.2),
    (-0.04, 0.04, 0.95, -0.2),
    (0.04, -0.04, 0.95, 0.1),
    (-0.04, -0.04, 1.05, -0.1),
)
_STARTS = 3  # the most poses proposed for one instance
_ALIKE = 0.15  # diameters: poses this near are averaged, as refinement would merge them anyway
_MIN_DISTANCE = 0.7  # diameters from the camera to the object's centre
_SLIDE_POINTS = 100
# Points that miss the object mostly read something behind it, so this is below the median.
_SLIDE_PERCENTILE = 40


class Regressor(Protocol):
    @property
    def side(self) -> int:
        """Of the square zoom that the network sees, unless it sees whole frames."""

    @property
    def frame_camera(self) -> Camera | None:
        """The camera of the whole frames that it was trained on, or None."""

    def regress(self, rgb: np.ndarray, camera: Camera, zooms: list[Zoom]) -> list[np.ndarray]:
        """The pose, in the optical frame, that the network sees through each zoom."""


class MaskProposer(ABC):
    """Asks a network for the poses of each instance mask, and moves them onto the depth."""

    patience = 20  # the order of the masks says little about which of them hold the object
    sees_whole_frame = False

    def __init__(self, surface: Surface, pose_metric: PoseMetric) -> None:
        self._proxy, self._usual_area = surface.rough, surface.usual_area
        self._pose_metric = pose_metric

    @abstractmethod
    def regress_instance(self, frame: Frame, instance: InstanceMask) -> list[np.ndarray]:
        """The network's own poses for one instance, the likeliest first. It reads no depth."""

    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        for poses in self.regressed(frame, cells):
            yield [slide_onto_depth(frame, self._proxy, pose) for pose in poses]

    def regressed(self, frame: Frame, cells: Cells | None) -> Iterator[list[np.ndarray]]:
        """The network's own poses for each instance."""
        for instance in self._instances(frame, cells) if cells is not None else ():
            if poses := self.regress_instance(frame, instance):
                yield poses

    def _instances(self, frame: Frame, cells: Cells) -> Iterator[InstanceMask]:
        return find_instance_masks(cells, frame, self._proxy.diameter, self._usual_area)

    def _is_ahead(self, pose: np.ndarray) -> bool:
        """A network gives a pose for any image, even one that would enclose the camera."""
        distance = transform_points(pose, self._proxy.centre)[2]
        return bool(distance > _MIN_DISTANCE * self._proxy.diameter)


class RegressionProposer(MaskProposer):
    """For a network that gives one pose for an image, as SynPo-Net does."""

    def __init__(
        self, model: Model, regressor: Regressor, surface: Surface, pose_metric: PoseMetric
    ) -> None:
        super().__init__(surface, pose_metric)
        self.regressor, self._symmetry = regressor, model.symmetry
        self.sees_whole_frame = regressor.frame_camera is not None

    def regressed(self, frame: Frame, cells: Cells | None) -> Iterator[list[np.ndarray]]:
        if (whole := self.regressor.frame_camera) is None:
            yield from super().regressed(frame, cells)
            return
        poses = self.regressor.regress(frame.rgb, frame.camera, covering_zooms(whole, frame.camera))
        yield from ([pose] for pose in poses if self._is_ahead(pose))

    def regress_instance(self, frame: Frame, instance: InstanceMask) -> list[np.ndarray]:
        """Regress on the mask's box, and then again on the box of that pose for the rotation.

        The network measures only a quarter of a box's error in size, and repeats the rest. A second
        look would add its own error in distance to the first's, so the first's distance is kept.
        """
        side = self.regressor.side
        first = self._around(frame, instance.zoom(frame.camera, side))
        if not first:
            return []
        rough, centre = self._consensus(first), self._proxy.centre
        points = transform_points(rough, self._proxy.vertices)
        second = self._around(frame, Zoom.around(points, side)) or first
        distinct = [best := self._consensus(second)]
        seen = transform_points(best, centre)
        best[:3, 3] += seen * (transform_points(rough, centre)[2] / seen[2] - 1)
        for pose in second + first:
            if len(distinct) < _STARTS and min(self._rotation_distances(pose, distinct)) > _ALIKE:
                distinct.append(pose)
        return distinct

    def _around(self, frame: Frame, zoom: Zoom) -> list[np.ndarray]:
        zooms = [zoom.moved(*jitter) for jitter in _JITTERS]
        poses = self.regressor.regress(frame.rgb, frame.camera, zooms)
        return [pose for pose in poses if self._is_ahead(pose)]

    def _rotation_distances(self, pose: np.ndarray, others: list[np.ndarray]) -> list[float]:
        """Distances by rotation alone. Position is the least sure, and depth corrects it."""
        centre = self._proxy.centre
        centred = [make_pose(p[:3, :3], -p[:3, :3] @ centre) for p in (pose, *others)]
        return [self._pose_metric.distance(other, centred[0]) for other in centred[1:]]

    def _consensus(self, poses: list[np.ndarray]) -> np.ndarray:
        """The mean of the poses that are near to the medoid."""
        gaps = np.array([self._rotation_distances(pose, poses) for pose in poses])
        typical = int(gaps.sum(1).argmin())
        alike = np.flatnonzero(gaps[typical] < _ALIKE)
        mean = np.mean([self._symmetry.nearest(poses[i], poses[typical]) for i in alike], axis=0)
        rotation, centre = nearest_rotation(mean), self._proxy.centre
        return make_pose(rotation, transform_points(mean, centre) - rotation @ centre)


def slide_onto_depth(frame: Frame, proxy: ProxyMesh, pose: np.ndarray) -> np.ndarray:
    """Move a pose along its line of sight to the measured depth.

    One image tells distance poorly, often by more than ICP can correct.
    """
    if not frame.has_depth:
        return pose
    points = take_view(proxy, pose, _SLIDE_POINTS, False).points
    ratios = np.sort(_depth_ratios(frame.arrays, points, pose))
    if not len(ratios):
        return pose
    shift = (ratios[len(ratios) * _SLIDE_PERCENTILE // 100] - 1) * transform_points(
        pose, proxy.centre
    )
    return make_pose(pose[:3, :3], pose[:3, 3] + shift)


@kernel
def _depth_ratios(arrays: FrameArrays, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The sensor's depth over each point's own, where there is a reading."""
    ratios = np.empty(len(points))
    for i in range(len(points)):
        point = move(pose, points[i, 0], points[i, 1], points[i, 2])
        x, y = project(arrays, point)
        ratios[i] = depth_at(arrays.depth, x, y) / point[2]
    return ratios[ratios > 0]
