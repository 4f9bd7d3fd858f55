"""Three-vectors as tuples, which kernels keep in registers."""

import math

import numpy as np

from synpo_ros.jit import helper, kernel

Triple = tuple[float, float, float]


@helper
def row(rows: np.ndarray, i: int) -> Triple:
    return rows[i, 0], rows[i, 1], rows[i, 2]


@kernel
def minus(a: Triple, b: Triple) -> Triple:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def times(a: Triple, factor: float) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def length(a: Triple) -> float:
    return math.sqrt(dot(a, a))


@kernel
def unit(a: Triple) -> Triple:
    return times(a, 1 / (length(a) + 1e-30))
