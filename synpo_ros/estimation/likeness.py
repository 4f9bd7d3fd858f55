"""How far apart two poses of one object are, up to its symmetry."""

import math

import numpy as np

from synpo_ros.geometry.symmetry import Symmetry
from synpo_ros.jit import kernel
from synpo_ros.rendering.raster import move

# Poses nearer than this, in diameters, count as the same; a pose this near the truth is right.
SAME_POSE = 0.1


@kernel
def _mean_shift(probes: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(probes)):
        a = move(first, probes[i, 0], probes[i, 1], probes[i, 2])
        b = move(second, probes[i, 0], probes[i, 1], probes[i, 2])
        total += math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)
    return total / len(probes)


class Likeness:
    def __init__(self, vertices: np.ndarray, diameter: float, symmetry: Symmetry) -> None:
        self.diameter, self._symmetry = diameter, symmetry
        self._probes = np.random.default_rng(0).permutation(vertices)[:64].copy()

    def gap(self, pose: np.ndarray, other: np.ndarray) -> float:
        """The mean distance that the surface moves between the two, in diameters."""
        return _mean_shift(self._probes, self._symmetry.nearest(pose, other), other) / self.diameter
