"""Perturbs poses and measures their errors, about the object's centre."""

import numpy as np

from synpo_ros.estimation.detection import Detection
from synpo_ros.estimation.verify.uncertainty import moved_covariance
from synpo_ros.geometry.transforms import (
    make_pose,
    rotation_angle,
    rotation_from_vector,
    rotation_vector,
    transform_points,
)
from synpo_ros.networks.model import Model

CHI_SQUARED_95 = 12.592  # for six degrees of freedom


def nudge(
    rng: np.random.Generator, pose: np.ndarray, centre: np.ndarray, angle: float, distance: float
) -> np.ndarray:
    """The pose turned by `angle` radians and shifted by `distance` metres, in random directions."""
    axis, direction = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    rotation = rotation_from_vector(axis * angle) @ pose[:3, :3]
    return make_pose(
        rotation, transform_points(pose, centre) + distance * direction - rotation @ centre
    )


def pose_error(model: Model, pose: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The error in metres at the object's centre and in radians, up to its symmetry."""
    pose, centre = model.symmetry.nearest(pose, truth), model.mesh.centre
    shift = transform_points(pose, centre) - transform_points(truth, centre)
    return float(np.linalg.norm(shift)), float(rotation_angle(pose, truth))


def squared_distance(detection: Detection, truth: np.ndarray, centre: np.ndarray) -> float:
    """The truth's squared Mahalanobis distance, under `CHI_SQUARED_95` in the 95% ellipsoid."""
    pose = detection.pose
    middle = transform_points(pose, centre)
    turn = rotation_vector(truth[:3, :3] @ pose[:3, :3].T)
    error = np.concatenate([transform_points(truth, centre) - middle, turn])
    covariance = moved_covariance(detection.covariance, middle - pose[:3, 3])
    return float(error @ np.linalg.solve(covariance, error))
