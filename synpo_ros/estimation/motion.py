"""Predicts and smooths the motion of one tracked object."""

import numpy as np

from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, rotation_vector

# The share of an innovation that is applied even when it is no larger than noise.
_LEAST_GAIN = 0.2
_LONGEST_PREDICTION = 0.2  # seconds


class Motion:
    """An alpha-beta filter whose gain rises with the innovation, to limit both jitter and lag.

    Attributes:
        pose: The smoothed pose at `stamp`.
        velocity: (6,) of the object's centre, then angular, per second.
    """

    def __init__(self, pose: np.ndarray, stamp: float, centre: np.ndarray, diameter: float) -> None:
        self.pose, self.stamp, self.velocity = pose, stamp, np.zeros(6)
        self._centre, self._arms = centre, np.repeat([1, diameter / 3], 3)
        self._last_innovation = np.zeros(6)

    def predict(self, stamp: float) -> np.ndarray:
        return self._moved(self.pose, self.velocity * min(stamp - self.stamp, _LONGEST_PREDICTION))

    def innovation(self, measured: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """(6,): the shift of the centre, and the turn, from one pose to the other."""
        change = measured[:3] - predicted[:3]
        turn = rotation_vector(measured[:3, :3] @ predicted[:3, :3].T)
        return np.concatenate([change[:, :3] @ self._centre + change[:, 3], turn])

    def correct(self, measured: np.ndarray, stamp: float, noise: float) -> None:
        """Take in a pose whose surface is usually `noise` metres off."""
        predicted, elapsed = self.predict(stamp), stamp - self.stamp
        innovation = self.innovation(measured, predicted)
        scaled = innovation * self._arms / (4 * noise)
        # Two innovations in one direction are motion, even when each is no larger than noise.
        size = max(scaled @ scaled, 2 * scaled @ self._last_innovation)
        gain, self._last_innovation = min(_LEAST_GAIN + size**2, 1.0), scaled
        self.pose, self.stamp = self._moved(predicted, gain * innovation), stamp
        if elapsed > _LONGEST_PREDICTION:
            self.velocity = np.zeros(6)
        elif elapsed > 1e-3:
            self.velocity = self.velocity + 0.7 * gain**2 / (2 - gain) * innovation / elapsed

    def _moved(self, pose: np.ndarray, step: np.ndarray) -> np.ndarray:
        rotation = rotation_from_vector(step[3:]) @ pose[:3, :3]
        return make_pose(
            rotation, pose[:3, 3] + step[:3] + (pose[:3, :3] - rotation) @ self._centre
        )
