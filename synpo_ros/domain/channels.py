"""What the `regions` network sees: the pencil image, colour, and the shape of the depth."""

import math

import numpy as np

from synpo_ros.domain.pencil import pencil
from synpo_ros.jit import kernel

CHANNELS = 8
PENCIL_RADIUS = 1
PENCIL_OFFSET = 8


@kernel
def _fill_colour(rgb: np.ndarray, lines: np.ndarray, out: np.ndarray) -> None:
    for row in range(rgb.shape[0]):
        for column in range(rgb.shape[1]):
            red = np.float32(rgb[row, column, 0])
            green = np.float32(rgb[row, column, 1])
            blue = np.float32(rgb[row, column, 2])
            total = red + green + blue
            # Dividing by the brightness leaves the hue of a surface the same in light and shade.
            scale = np.float32(5) / (total + np.float32(60))
            darkness = np.float32(255 - lines[row, column])
            out[0, row, column] = math.sqrt(darkness) * np.float32(1 / 6)
            out[1, row, column] = (red - green) * scale
            out[2, row, column] = (np.float32(0.5) * (red + green) - blue) * scale
            out[3, row, column] = math.sqrt(total) * np.float32(0.1) - np.float32(1.5)


@kernel
def _fill_shape(depth: np.ndarray, focal: float, out: np.ndarray) -> None:
    height, width = depth.shape
    zero, one, half = np.float32(0), np.float32(1), np.float32(0.5)
    for row in range(height):
        above, level, below = depth[max(row - 1, 0)], depth[row], depth[min(row + 1, height - 1)]
        out[4:, row, 0] = 0
        out[4:, row, width - 1] = 0
        for inner in range(width - 2):
            z = level[inner + 1]
            left, right, up, down = (
                level[inner],
                level[inner + 2],
                above[inner + 1],
                below[inner + 1],
            )
            left, right = left if left > zero else z, right if right > zero else z
            up, down = up if up > zero else z, down if down > zero else z
            # In widths of a pixel at that depth, so that neither distance nor lens matters.
            scale = np.float32(focal) / z if z > zero else zero
            across, along = (right - left) * scale * half, (down - up) * scale * half
            length = one / math.sqrt(across * across + along * along + one) if z > zero else zero
            bulge = (left + right + up + down - np.float32(4) * z) * scale
            out[4, row, inner + 1] = np.float32(2) * across * length
            out[5, row, inner + 1] = np.float32(2) * along * length
            out[6, row, inner + 1] = length + half if z > zero else -half
            out[7, row, inner + 1] = np.float32(2) * bulge / (abs(bulge) + np.float32(8))


def network_input(rgb: np.ndarray, depth: np.ndarray, focal: float) -> np.ndarray:
    """(CHANNELS, H, W) float32 from a picture and its depth, at a focal length in pixels."""
    out = np.empty((CHANNELS, *depth.shape), np.float32)
    rgb = np.ascontiguousarray(rgb)
    _fill_colour(rgb, pencil(rgb, PENCIL_RADIUS, PENCIL_OFFSET), out)
    _fill_shape(np.ascontiguousarray(depth), float(focal), out)
    return out
