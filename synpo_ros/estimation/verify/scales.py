"""The units in which the verifier's features are given, so that they suit any object and camera."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays
from synpo_ros.estimation.common.z_buffer import ZBuffer
from synpo_ros.geometry.vectors import Triple
from synpo_ros.jit import helper, kernel

_LEVELS, _HUES = 9, 5
TONE_BINS = _LEVELS * _HUES**2


class Scales(NamedTuple):
    """Of one object at one pose.

    Attributes:
        distance: Of its centre, in metres.
        span: Its diameter in pixels of the frame.
        fine, coarse: The units of small and of large differences in depth, in metres.
        zoom, left, top: A pixel of the z-buffer is at `zoom` times its column and row plus these.
        cosine, sine: The direction of the silhouette's longer principal axis in the image.
        middle, halves: The centre of its box, in pixels along and across that direction, and half
            of its sides.
    """

    distance: float
    span: float
    fine: float
    coarse: float
    zoom: float
    left: float
    top: float
    cosine: float
    sine: float
    middle: tuple[float, float]
    halves: tuple[float, float]


@kernel
def scales_of(
    arrays: FrameArrays, z_buffer: ZBuffer, covered: np.ndarray, distance: float, diameter: float
) -> Scales:
    zoom = arrays.fx / z_buffer.intrinsics[0]
    left, top = arrays.cx - zoom * z_buffer.intrinsics[2], arrays.cy - zoom * z_buffer.intrinsics[3]
    x_sum = y_sum = xx = xy = yy = 0.0
    for i in range(len(covered)):
        x, y = float(covered[i, 0]), float(covered[i, 1])
        x_sum, y_sum, xx, xy, yy = x_sum + x, y_sum + y, xx + x * x, xy + x * y, yy + y * y
    count = len(covered)
    angle = math.atan2(2 * (count * xy - x_sum * y_sum), count * (xx - yy) - x_sum**2 + y_sum**2)
    cosine, sine = math.cos(angle / 2), math.sin(angle / 2)
    first, last, upper, lower = np.inf, -np.inf, np.inf, -np.inf
    for i in range(count):
        x, y = left + zoom * covered[i, 0], top + zoom * covered[i, 1]
        along, across = cosine * x + sine * y, cosine * y - sine * x
        first, last = min(first, along), max(last, along)
        upper, lower = min(upper, across), max(lower, across)
    return Scales(
        distance,
        arrays.fx * diameter / distance,
        2 * math.hypot(1.2 * distance / arrays.fx, 0.008 * diameter),
        0.15 * diameter,
        zoom,
        left,
        top,
        cosine,
        sine,
        ((first + last) / 2, (upper + lower) / 2),
        ((last - first + zoom) / 2, (lower - upper + zoom) / 2),
    )


@helper
def along_box(scales: Scales, x: float, y: float) -> tuple[float, float]:
    """A vector in the image, along the silhouette's box and across it."""
    return scales.cosine * x + scales.sine * y, scales.cosine * y - scales.sine * x


@helper
def place_in_box(scales: Scales, x: float, y: float) -> tuple[float, float]:
    along, across = along_box(scales, x, y)
    middle, halves = scales.middle, scales.halves
    return (along - middle[0]) / halves[0], (across - middle[1]) / halves[1]


@helper
def squash(value: float) -> float:
    """From -2 to 2, and nearly twice the value while that is small."""
    return 2 * value / (1 + abs(value))


@helper
def tone_of(colour: Triple) -> Triple:
    """Brightness, and two hues that shading does not change."""
    red, green, blue = colour
    level = red + green + blue + 60
    return level, (red - green) * (4 / level), ((red + green) / 2 - blue) * (4 / level)


@helper
def relative_tone(tone: Triple, mean: Triple) -> Triple:
    return 3 * (tone[0] - mean[0]) / (tone[0] + mean[0]), tone[1] - mean[1], tone[2] - mean[2]


@helper
def tone_bin(relative: Triple) -> int:
    """In a histogram of `TONE_BINS` relative tones."""
    level = int(min(max(4 * relative[0] + _LEVELS / 2, 0.0), _LEVELS - 1.0))
    warmth = int(min(max(5 * relative[1] + _HUES / 2, 0.0), _HUES - 1.0))
    yellowness = int(min(max(5 * relative[2] + _HUES / 2, 0.0), _HUES - 1.0))
    return (level * _HUES + warmth) * _HUES + yellowness
