"""Rigid transforms as 4x4 float64 matrices."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from synpo_ros.errors import SynpoError


def make_pose(rotation: ArrayLike, translation: ArrayLike) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = rotation
    pose[:3, 3] = translation
    return pose


def invert(pose: np.ndarray) -> np.ndarray:
    rotation = pose[:3, :3].T
    return make_pose(rotation, -rotation @ pose[:3, 3])


def transform_points(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def rotation_from_vector(vector: ArrayLike) -> np.ndarray:
    """The rotation by |vector| radians about `vector`."""
    return cv2.Rodrigues(np.asarray(vector, np.float64))[0]


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """The inverse of `rotation_from_vector`."""
    return cv2.Rodrigues(rotation)[0].ravel()


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The 3x3 rotation that is most like a matrix, or like a pose's."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    return (left * (1, 1, np.sign(np.linalg.det(left @ right)))) @ right


def named_axis(name: str) -> np.ndarray:
    """The unit vector for a name such as "z" or "-y"."""
    return np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)


def rotation_angle(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Radians between the rotations of two poses or matrices; stacks of either broadcast."""
    trace = (first[..., :3, :3] * second[..., :3, :3]).sum((-2, -1))
    return np.arccos(np.clip((trace - 1) / 2, -1, 1))


def random_rotations(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, 3, 3), uniform over all orientations."""
    from scipy.spatial.transform import Rotation  # slow to import, and estimation does without it

    return Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()


def rotation_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The smallest rotation that turns the direction `start` into the direction `end`."""
    start, end = start / np.linalg.norm(start), end / np.linalg.norm(end)
    (a, b, c), (x, y, z) = start.tolist(), end.tolist()
    axis = np.array([b * z - c * y, c * x - a * z, a * y - b * x])  # np.cross is ten times slower
    angle = np.arctan2(np.linalg.norm(axis), start @ end)
    if np.linalg.norm(axis) < 1e-9:
        axis = np.cross(start, np.eye(3)[np.argmin(np.abs(start))])
    return rotation_from_vector(axis / np.linalg.norm(axis) * angle)


def checked_pose(given: ArrayLike, name: str) -> np.ndarray:
    """A caller's 4x4 rigid transform as float64, with rounding taken out of its rotation."""
    try:
        pose = np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise SynpoError(f"{name} must be a 4x4 matrix of numbers") from error
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        raise SynpoError(f"{name} must be a 4x4 matrix of finite numbers")
    rigid = make_pose(nearest_rotation(pose), pose[:3, 3])
    if np.abs(rigid - pose).max() > 0.01:
        raise SynpoError(
            f"{name} must be a rotation and a translation, with 0 0 0 1 as its last row"
        )
    return rigid
