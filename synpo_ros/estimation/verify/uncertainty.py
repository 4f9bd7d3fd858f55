"""The covariance of a refined pose."""

import numpy as np

from synpo_ros.estimation.hypothesis_groups import HypothesisGroup
from synpo_ros.estimation.refine.refinement import Fit

# Errors that no fit can see, such as depth that is slightly misregistered: in pixels at the
# object's distance, for a shift and for a turn of its rim.
_UNSEEN_SHIFT, _UNSEEN_TURN = 0.7, 0.3
# Without depth, nothing offsets a calibration or a mesh that is slightly off. The first two are
# shares of the distance, across the line of sight and along it; the last is in radians.
_UNSEEN_DRIFT, _UNSEEN_SCALE, _UNSEEN_TILT = 0.005, 0.015, 0.06
_FREE_TURN = np.pi**2 / 3


def moved_covariance(covariance: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The 6x6 covariance of the body's point that lies `offset` from the one described."""
    x, y, z = offset.tolist()
    lever = np.eye(6)
    lever[:3, 3:] = [[0, z, -y], [-z, 0, x], [y, -x, 0]]
    moved = lever @ covariance @ lever.T
    return (moved + moved.T) / 2


def pose_covariance(group: HypothesisGroup, pose: np.ndarray, focal: float) -> np.ndarray:
    """The 6x6 covariance for a `Detection`. `pose` is the winner's, or symmetric to it."""
    candidate = group.winner
    model, pixel = candidate.obj.model, candidate.centre[2] / focal
    shift, turn = _UNSEEN_SHIFT * pixel, _UNSEEN_TURN * pixel * 2 / candidate.obj.diameter
    covariance = np.linalg.inv(candidate.fit.equations.information) + np.diag(
        [shift**2] * 3 + [turn**2] * 3
    )
    covariance *= candidate.obj.covariance_scales[candidate.means]
    if not candidate.has_depth:
        covariance[:3, :3] += _UNSEEN_SCALE**2 * np.outer(candidate.centre, candidate.centre)
        covariance[:3, :3] += (_UNSEEN_DRIFT * candidate.centre[2]) ** 2 * np.eye(3)
        covariance[3:, 3:] += _UNSEEN_TILT**2 * np.eye(3)
    # A mesh's facets seem to hold a turn that the round part leaves free.
    for axis in model.symmetry.axes @ pose[:3, :3].T:
        covariance[3:, 3:] += _FREE_TURN * np.outer(axis, axis)
    if spin := candidate.obj.spin:
        axis = pose[:3, :3] @ spin.axes[0]
        covariance[3:, 3:] += group.spin_variance * np.outer(axis, axis)
    return moved_covariance(covariance, pose[:3, 3] - candidate.centre)


def fit_covariance(
    fit: Fit, centre: np.ndarray, diameter: float, focal: float, with_depth: bool
) -> np.ndarray:
    """6x6 about the object's `centre`, before the verifier scales it."""
    pixel = centre[2] / focal
    shift, turn = _UNSEEN_SHIFT * pixel, _UNSEEN_TURN * pixel * 2 / diameter
    covariance = np.linalg.inv(fit.equations.information) + np.diag([shift**2] * 3 + [turn**2] * 3)
    if not with_depth:
        covariance[:3, :3] += _UNSEEN_SCALE**2 * np.outer(centre, centre)
    return covariance
