"""Training material from the labelled frames of a BOP data set."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.datasets.bop import BopDataset, BopFrame
from synpo_ros.datasets.identify import identify, object_to_mesh
from synpo_ros.errors import SynpoError
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import invert, transform_points
from synpo_ros.geometry.zoom import Zoom, pixel_rays
from synpo_ros.rendering.raster import render_depth
from synpo_ros.rendering.scene import Body, Scene, Shape, render
from synpo_ros.synthesis.tiles import Framing, Tile

_MIN_VISIBILITY = 0.5
_COVERED = 0.15  # diameters: a reading this far in front of the object is something else
_KEPT_FRAMES = 32


class Instance(NamedTuple):
    """One copy of the object in a frame, and `all_poses`, those of every copy there."""

    frame: BopFrame
    pose: np.ndarray
    all_poses: list[np.ndarray]

    def read(self) -> tuple[np.ndarray, Camera, np.ndarray | None]:
        return _read(self.frame)

    def mask(self, mesh: Mesh) -> np.ndarray:
        """uint8, 255 where this copy is seen; without depth, where it would be."""
        _, camera, depth = self.read()
        expected = render_depth(mesh, self.pose, camera)
        seen = expected > 0 if depth is None else _uncovered(expected, depth, mesh.diameter)
        if not (expected > 0).any():
            raise SynpoError(
                f"a label of image {self.frame.image_id} in {self.frame.folder} is out of view"
            )
        return 255 * (seen if seen.any() else expected > 0).view(np.uint8)


@lru_cache(_KEPT_FRAMES)
def _read(frame: BopFrame) -> tuple[np.ndarray, Camera, np.ndarray | None]:
    return frame.read()


def _uncovered(expected: np.ndarray, depth: np.ndarray, diameter: float) -> np.ndarray:
    return (expected > 0) & ~((depth > 0) & (depth < expected - _COVERED * diameter))


def find_instances(
    dataset: BopDataset, name: str, mesh: Mesh, object_id: int | None = None
) -> list[Instance]:
    """The copies that are at least half visible, in the order of the frames.

    Args:
        object_id: By default, the object of that name or of the mesh's size.
    """
    object_id = identify(name, mesh, dataset) if object_id is None else object_id
    instances = []
    if object_id in dataset.object_ids:
        to_object = invert(object_to_mesh(name, mesh, dataset.objects[object_id]))
        for frame in dataset.frames:
            labels = [label for label in frame.labels if label.object_id == object_id]
            poses = [label.pose @ to_object for label in labels]
            for label, pose in zip(labels, poses, strict=True):
                in_front = transform_points(pose, mesh.centre)[2] > mesh.diameter / 2
                if label.visibility >= _MIN_VISIBILITY and in_front:
                    instances.append(Instance(frame, pose, poses))
    if not instances:
        raise SynpoError(f"no frame of {dataset.root} shows at least half of object {object_id}")
    return instances


def suit_sensor(instances: Sequence[Instance], sensor: str) -> bool:
    """Whether the frames have all that the `regions` network of such a model reads."""
    folders = {instance.frame.folder for instance in instances}
    return sensor == "rgb" or all((folder / "depth").is_dir() for folder in folders)


class StoredTiles:
    """A `TileSource` that cuts tiles from frames."""

    def __init__(
        self, mesh: Mesh, instances: Sequence[Instance], framing: Framing, sensor: str = "rgbd"
    ) -> None:
        if not suit_sensor(instances, sensor):
            raise SynpoError(
                f"{instances[0].frame.folder} has no depth images, and the model learns from "
                "depth: label the photos with --depth, or train with --sensor rgb"
            )
        self._mesh, self._shape, self._instances = mesh, Shape(mesh), instances
        self._framing = framing

    def __call__(self, rng: np.random.Generator) -> Tile:
        mesh, framing, side = self._mesh, self._framing, self._framing.side
        instance = self._instances[int(rng.integers(len(self._instances)))]
        rgb, camera, depth = instance.read()
        depth = np.zeros(rgb.shape[:2], np.float32) if depth is None else depth
        centre, span = transform_points(instance.pose, mesh.centre), framing.any_span(rng)
        focal, ray = centre[2] / mesh.diameter * span, centre[:2] / centre[2]
        if rng.random() < framing.absent:  # cut from anywhere
            pixel = rng.random(2) * (camera.width, camera.height)
            ray = pixel_rays(pixel[None], camera)[0, :2]
        place = side * rng.uniform(*framing.places, 2)
        tile = Camera(intrinsic_matrix(focal, focal, *(place - focal * ray)), side, side)
        to_tile = (tile.K @ np.linalg.inv(camera.K))[:2]
        depth = cv2.warpAffine(depth, to_tile, (side, side), flags=cv2.INTER_NEAREST)
        labels = render(Scene([Body(self._shape, pose) for pose in instance.all_poses]), tile)
        whole = np.ones(rgb.shape[:2], np.uint8)
        in_frame = cv2.warpAffine(whole, to_tile, depth.shape, flags=cv2.INTER_NEAREST) > 0
        seen = _uncovered(labels.depth, depth, mesh.diameter) & in_frame
        return Tile(
            Zoom(np.eye(3), tile).warp(rgb, camera),
            depth,
            tile,
            np.where(seen, labels.body_ids, -1),
            labels.coordinates,
            instance.all_poses,
            np.append(place, span),
        )
