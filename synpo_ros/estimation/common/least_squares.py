"""Gauss-Newton steps on a pose.

A step has six parts: a shift, then a turn about a centre, both in the optical frame. A `system`
is (6, 7): the information matrix, then the gradient.
"""

import math

import numpy as np

from synpo_ros.geometry.vectors import Triple
from synpo_ros.jit import helper, kernel


@kernel
def damped_system(size: float) -> np.ndarray:
    """A system that only says: do not move by much more than half the size, or half a radian."""
    system = np.zeros((6, 7))
    for i in range(3):
        system[i, i], system[i + 3, i + 3] = 4 / size**2, 4.0
    return system


@helper
def add_residual(
    system: np.ndarray, arm: Triple, along: Triple, amount: float, weight: float
) -> None:
    """Ask that the point at `arm` from the centre moves by `amount` along a direction."""
    row = (
        along[0],
        along[1],
        along[2],
        arm[1] * along[2] - arm[2] * along[1],
        arm[2] * along[0] - arm[0] * along[2],
        arm[0] * along[1] - arm[1] * along[0],
    )
    for i in range(6):
        weighted = weight * row[i]
        for j in range(6):
            system[i, j] += weighted * row[j]
        system[i, 6] += weighted * amount


@kernel
def marginalise_offset(system: np.ndarray, slack: float) -> tuple[float, float]:
    """Let all of a system's wishes be off by one shift in x and y, usually `slack` metres.

    The shift is eliminated from the system in place. Returns its likeliest value.
    """
    a, b, c = system[0, 0] + slack**-2, system[0, 1], system[1, 1] + slack**-2
    solved, columns = np.empty((2, 7)), system[:, :2].copy()
    for j in range(7):
        solved[0, j] = (c * system[0, j] - b * system[1, j]) / (a * c - b * b)
        solved[1, j] = (a * system[1, j] - b * system[0, j]) / (a * c - b * b)
    for i in range(6):
        for j in range(7):
            system[i, j] -= columns[i, 0] * solved[0, j] + columns[i, 1] * solved[1, j]
    return solved[0, 6], solved[1, 6]


@kernel
def _solve(system: np.ndarray) -> np.ndarray:
    # numba's own solver would load SciPy's LAPACK, which takes longer than many frames.
    rows = system.copy()
    for pivot in range(6):
        for i in range(6):
            if i != pivot:
                factor = rows[i, pivot] / rows[pivot, pivot]
                for j in range(pivot, 7):
                    rows[i, j] -= factor * rows[pivot, j]
    for i in range(6):
        rows[i, 6] /= rows[i, i]
    return rows[:, 6]


@kernel
def take_step(system: np.ndarray, pose: np.ndarray, centre: Triple) -> float:
    """Move `pose` in place to what the system asks for. Returns the step in standard deviations."""
    step = _solve(system)
    angle = math.sqrt(step[3] ** 2 + step[4] ** 2 + step[5] ** 2) + 1e-30
    x, y, z = step[3] / angle, step[4] / angle, step[5] / angle
    cos, sin = math.cos(angle), math.sin(angle)
    for i in range(3):
        pose[i, 3] -= centre[i]
    for column in range(4):
        a, b, c = pose[0, column], pose[1, column], pose[2, column]
        along = (x * a + y * b + z * c) * (1 - cos)
        pose[0, column] = a * cos + (y * c - z * b) * sin + x * along
        pose[1, column] = b * cos + (z * a - x * c) * sin + y * along
        pose[2, column] = c * cos + (x * b - y * a) * sin + z * along
    gain = 0.0
    for i in range(3):
        pose[i, 3] += centre[i] + step[i]
        gain += step[i] * system[i, 6] + step[i + 3] * system[i + 3, 6]
    return math.sqrt(abs(gain))
