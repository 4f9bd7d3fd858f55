"""Whole synthetic camera frames with their true poses."""

from typing import NamedTuple

import numpy as np

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.rendering.raster import render_depth
from synpo_ros.rendering.scene import render
from synpo_ros.synthesis.scenes import StagedScene
from synpo_ros.synthesis.sensor import sense_depth, simulate_camera


class SyntheticFrame(NamedTuple):
    """A frame and its labels.

    Attributes:
        rgb, depth: As a camera would report them.
        poses: Of each copy of the object.
        visibility: The share of each copy's silhouette in the frame that nothing covers.
        body_ids: (H, W), the index into `poses` where a copy is seen; any other value elsewhere.
    """

    rgb: np.ndarray
    depth: np.ndarray
    poses: list[np.ndarray]
    visibility: list[float]
    body_ids: np.ndarray


def plain_camera(width: int = 640, height: int = 480) -> Camera:
    """A pinhole with about the field of view of common depth cameras."""
    focal = 1.25 * height
    return Camera(intrinsic_matrix(focal, focal, (width - 1) / 2, (height - 1) / 2), width, height)


def capture(
    rng: np.random.Generator, staged: StagedScene, camera: Camera, stereo: bool | None = None
) -> SyntheticFrame:
    """Render a scene and pass it through a colour camera and a depth camera (see `sense_depth`)."""
    picture = render(staged.scene, camera)
    visibility = []
    for index, pose in enumerate(staged.poses):
        alone = render_depth(staged.scene.bodies[index].shape.mesh, pose, camera)
        seen = np.count_nonzero(picture.body_ids == index)
        visibility.append(int(seen) / max(int(np.count_nonzero(alone)), 1))
    rgb = simulate_camera(rng, picture.rgb)
    depth = sense_depth(rng, picture.depth, camera.fx, stereo=stereo)
    return SyntheticFrame(rgb, depth, staged.poses, visibility, picture.body_ids)
