"""Views of an object alone, from which the pose regressors learn."""

import math

import cv2
import numpy as np

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.geometry.zoom import Zoom, pixel_rays
from synpo_ros.rendering.scene import Body, Lighting, Material, Scene, render
from synpo_ros.synthesis.scenes import look_at
from synpo_ros.synthesis.subject import Subject, any_rotation

# The distance of the object's centre, in diameters.
ZOOM_DISTANCES = 1.8, 14.0
FRAME_DISTANCES = 2.0, 8.0
# Deviations of a box's middle, in sides of the zoom: from a second look's to a poor detection's.
_BOX_SHIFTS = 0.02, 0.1
_FORWARD = np.array([0.0, 0.0, 1.0])


def random_pose(
    rng: np.random.Generator, subject: Subject, ray: np.ndarray, distances: tuple[float, float]
) -> np.ndarray:
    """The object somewhere on `ray`: any way round or, if upright, seen by a level camera."""
    distance = subject.diameter * math.exp(rng.uniform(*np.log(distances)))
    centre = ray * distance / np.linalg.norm(ray)
    if subject.upright:
        elevation, roll = math.asin(rng.uniform(0, 1)), rng.normal(0, 0.3)
        rotation = look_at(np.zeros(3), centre, elevation, roll)[:3, :3] @ subject.rotation(rng, 0)
    else:
        rotation = any_rotation(rng)
    return make_pose(rotation, centre - rotation @ subject.centre)


def middle_rotation(subject: Subject) -> np.ndarray:
    """3x3, a rotation amid those that `random_pose` gives."""
    if not subject.upright:
        return np.eye(3)
    standing = subject.rotation(np.random.default_rng(0), 0)
    return look_at(np.zeros(3), _FORWARD, math.asin(0.5), 0)[:3, :3] @ standing


def zoomed_view(rng: np.random.Generator, subject: Subject, side: int) -> tuple[Zoom, np.ndarray]:
    """A zoom on a slightly wrong box of the object, and the object's pose in that zoom's frame."""
    pose = random_pose(rng, subject, _FORWARD, ZOOM_DISTANCES)
    points = (subject.contact_points + subject.centre) @ pose[:3, :3].T + pose[:3, 3]
    across, down, growth = rng.normal(0, rng.uniform(*_BOX_SHIFTS), 3)
    zoom = Zoom.around(points, side).moved(across, down, math.exp(1.7 * growth))
    return zoom, zoom.from_optical(pose)


def frame_view(rng: np.random.Generator, subject: Subject, camera: Camera) -> np.ndarray:
    """A pose anywhere in a whole frame."""
    pixel = rng.uniform(0.1, 0.9, (1, 2)) * (camera.width, camera.height)
    return random_pose(rng, subject, pixel_rays(pixel, camera)[0], FRAME_DISTANCES)


def render_over(
    background: np.ndarray,
    subject: Subject,
    pose: np.ndarray,
    camera: Camera,
    material: Material,
    lighting: Lighting,
) -> np.ndarray:
    """The object drawn with smooth edges over a uint8 RGB picture of the camera's size."""
    size = camera.width, camera.height
    fine = camera.resized(2 * size[0], 2 * size[1])
    picture = render(Scene([Body(subject.shape, pose, material)], lighting), fine)
    bare = cv2.compare(picture.body_ids, 0, cv2.CMP_LT)  # type: ignore[call-overload]
    bare = cv2.cvtColor(cv2.resize(bare, size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)
    front = cv2.resize(picture.rgb, size, interpolation=cv2.INTER_AREA)
    return cv2.add(front, cv2.multiply(background, bare, scale=1 / 255))
