"""How far apart two poses of one object are, up to its symmetry."""

from collections.abc import Iterable

import numpy as np

from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.vectors import dot, length, minus, move, times, unit
from synpo_ros.jit import kernel

# Poses nearer than this, in diameters, count as the same; a pose this near the truth is right.
SAME_POSE = 0.1
_DISTINCT = 0.12


@kernel
def _mean_shift(probes: np.ndarray, first: np.ndarray, second: np.ndarray, slack: float) -> float:
    total = 0.0
    for i in range(len(probes)):
        a = move(first, probes[i, 0], probes[i, 1], probes[i, 2])
        b = move(second, probes[i, 0], probes[i, 1], probes[i, 2])
        shift, ray = minus(a, b), unit(b)
        total += length(minus(shift, times(ray, slack * dot(shift, ray))))
    return total / len(probes)


class PoseMetric:
    """With `by_colour`, a move along the line of sight, which hardly shows, counts a third."""

    def __init__(
        self, vertices: np.ndarray, diameter: float, symmetry: Symmetry, by_colour: bool = False
    ) -> None:
        self._slack = 2 / 3 if by_colour else 0.0
        self.diameter, self._symmetry = diameter, symmetry
        self._probes = np.random.default_rng(0).permutation(vertices)[:64].copy()

    def distance(self, pose: np.ndarray, other: np.ndarray) -> float:
        """The mean distance that the surface moves between the two, in diameters."""
        pose = self._symmetry.nearest(pose, other)
        return _mean_shift(self._probes, pose, other, self._slack) / self.diameter

    def distinct(self, poses: Iterable[np.ndarray], most: int) -> list[np.ndarray]:
        """The first few that are not like an earlier one."""
        kept: list[np.ndarray] = []
        for pose in poses:
            if all(self.distance(pose, each) > _DISTINCT for each in kept):
                kept.append(pose)
            if len(kept) == most:
                break
        return kept
