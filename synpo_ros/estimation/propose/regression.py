"""Proposals from a network that regresses the pose: what `synponet` and `edges` share."""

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

# Shifts and magnifications of a box. The network's errors differ between them, and partly cancel.
_LOOKS = (
    (0, 0, 1),
    (0.04, 0.04, 1.05),
    (-0.04, 0.04, 0.95),
    (0.04, -0.04, 0.95),
    (-0.04, -0.04, 1.05),
)
_STARTS = 3
_ALIKE = 0.15  # diameters


class Regressor(Protocol):
    @property
    def side(self) -> int:
        """Of the square zoom that the network sees, unless it sees whole frames."""

    @property
    def frame_camera(self) -> Camera | None:
        """The camera of the whole frames that it was trained on, or None."""

    def regress(
        self, rgb: np.ndarray, camera: Camera, zooms: list[Zoom], sighting: InstanceMask | None
    ) -> list[np.ndarray]:
        """The pose, in the optical frame, that the network sees through each zoom."""


class RegressionProposer:
    def __init__(
        self, model: Model, regressor: Regressor, surface: Surface, pose_metric: PoseMetric
    ) -> None:
        self.regressor, self._symmetry, self._pose_metric = regressor, model.symmetry, pose_metric
        self._hull, self._usual_area = surface.rough, surface.usual_area

    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        for poses in self.regressed(frame, cells):
            yield [slide_onto_depth(frame, self._hull, pose) for pose in poses]

    def regressed(self, frame: Frame, cells: Cells | None) -> Iterator[list[np.ndarray]]:
        """The network's own poses for each instance, the likeliest first. It reads no depth."""
        hull, rgb, camera = self._hull, frame.rgb, frame.camera
        sightings: Iterator[InstanceMask | None] = iter([None])
        if cells is not None:
            sightings = find_instance_masks(cells, frame, hull.diameter, self._usual_area)
        for sighting in sightings:
            if (whole := self.regressor.frame_camera) is not None:
                poses = self.regressor.regress(rgb, camera, covering_zooms(whole, camera), sighting)
                yield from ([pose] for pose in poses if is_ahead(self._hull, pose))
            elif sighting and (poses := self.look(frame, sighting)):
                yield poses

    def look(self, frame: Frame, sighting: InstanceMask) -> list[np.ndarray]:
        """Regress on the sighting's box, then again on the box of that pose, which is truer."""
        side = self.regressor.side
        first = self._around(frame, sighting.zoom(frame.camera, side), sighting)
        if not first:
            return []
        points = transform_points(self._consensus(first), self._hull.vertices)
        second = self._around(frame, Zoom.around(points, side), sighting) or first
        distinct = [self._consensus(second)]
        for pose in second + first:
            if len(distinct) < _STARTS and min(self._gaps(pose, distinct)) > _ALIKE:
                distinct.append(pose)
        return distinct

    def _around(self, frame: Frame, zoom: Zoom, sighting: InstanceMask) -> list[np.ndarray]:
        zooms = [zoom.moved(*look) for look in _LOOKS]
        poses = self.regressor.regress(frame.rgb, frame.camera, zooms, sighting)
        return [pose for pose in poses if is_ahead(self._hull, pose)]

    def _gaps(self, pose: np.ndarray, others: list[np.ndarray]) -> list[float]:
        """Distance along the ray is left out: it is the least sure, and depth corrects it."""
        centre = self._hull.centre
        centred = [make_pose(p[:3, :3], -p[:3, :3] @ centre) for p in (pose, *others)]
        return [self._pose_metric.distance(other, centred[0]) for other in centred[1:]]

    def _consensus(self, poses: list[np.ndarray]) -> np.ndarray:
        """The mean of the poses that are like the most typical one."""
        gaps = np.array([self._gaps(pose, poses) for pose in poses])
        typical = int(gaps.sum(1).argmin())
        alike = np.flatnonzero(gaps[typical] < _ALIKE)
        mean = np.mean([self._symmetry.nearest(poses[i], poses[typical]) for i in alike], axis=0)
        rotation, centre = nearest_rotation(mean), self._hull.centre
        return make_pose(rotation, transform_points(mean, centre) - rotation @ centre)


def is_ahead(hull: ProxyMesh, pose: np.ndarray) -> bool:
    """A network answers something for any picture, even a pose around the camera."""
    return bool(transform_points(pose, hull.centre)[2] > 0.7 * hull.diameter)


def slide_onto_depth(frame: Frame, hull: ProxyMesh, pose: np.ndarray) -> np.ndarray:
    """One picture tells distance poorly, often worse than ICP can mend."""
    if frame.depth is None:
        return pose
    points = take_view(hull, pose, 100, False).points
    ratios = np.sort(_depth_ratios(frame.pictures, points, pose))
    if not len(ratios):
        return pose
    # Points that miss the object mostly read something behind it, so take a near reading.
    shift = (ratios[len(ratios) * 2 // 5] - 1) * transform_points(pose, hull.centre)
    return make_pose(pose[:3, :3], pose[:3, 3] + shift)


@kernel
def _depth_ratios(pictures: FrameArrays, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The sensor's depth over each point's own, where there is a reading."""
    ratios = np.empty(len(points))
    for i in range(len(points)):
        point = move(pose, points[i, 0], points[i, 1], points[i, 2])
        x, y = project(pictures, point)
        ratios[i] = depth_at(pictures.depth, x, y) / point[2]
    return ratios[ratios > 0]
