"""Rotations as regression targets."""

import numpy as np
from scipy.spatial.transform import Rotation

from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import make_pose, rotation_vector


def turn_from(reference: np.ndarray, pose: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """The so(3) vector v for which `rotation_from_vector(v) @ reference` looks like `pose`.

    Symmetric poses must share one target, or a network learns their mean. The target is the one
    that is nearest to the 3x3 `reference`.
    """
    nearest = symmetry.nearest(pose, make_pose(reference, 0))
    return rotation_vector(nearest[:3, :3] @ reference.T)


def to_wxyz(rotations: Rotation) -> np.ndarray:
    """(..., 4) quaternions in the networks' order, with the real part first."""
    return rotations.as_quat()[..., [3, 0, 1, 2]]


def from_wxyz(quaternions: np.ndarray) -> Rotation:
    """The inverse of `to_wxyz`. The quaternions may have any length above 0."""
    return Rotation.from_quat(quaternions[..., [1, 2, 3, 0]])
