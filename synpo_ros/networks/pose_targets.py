"""Rotations as regression targets."""

import numpy as np

from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, rotation_vector


def turn_from(reference: np.ndarray, pose: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """The so(3) vector v for which `rotation_from_vector(v) @ reference` looks like `pose`.

    Poses that look the same must have one target, or a network learns their mean: of them, this
    takes the one nearest to the 3x3 `reference`.
    """
    nearest = symmetry.nearest(pose, make_pose(reference, 0))
    return rotation_vector(nearest[:3, :3] @ reference.T)


def quaternion_from_turn(turn: np.ndarray) -> np.ndarray:
    """w, x, y, z; w is not negative for a turn of up to half a circle."""
    half = np.linalg.norm(turn) / 2
    return np.append(np.cos(half), turn / 2 * np.sinc(half / np.pi))


def rotation_from_quaternion(quaternion: np.ndarray) -> np.ndarray:
    """From w, x, y, z of any length."""
    length = float(np.linalg.norm(quaternion[1:]))
    angle = 2 * np.arctan2(length, quaternion[0])
    return rotation_from_vector(quaternion[1:] * angle / max(length, 1e-12))
