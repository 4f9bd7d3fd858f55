"""The run-length, variable-length depth code of `compressedDepth rvl`."""

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.jit import kernel


def decode_rvl(stream: np.ndarray, width: int, height: int) -> np.ndarray:
    """(height, width) uint16 from the stream's bytes."""
    words = stream[: len(stream) // 4 * 4].copy().view("<u4")
    pixels = np.zeros(width * height, np.uint16)
    if not _expand_runs(_read_numbers(words), pixels):
        raise SynpoError(
            f"the RVL depth image is damaged: it does not make {width}x{height} pixels"
        )
    return pixels.reshape(height, width)


@kernel
def _read_numbers(words: np.ndarray) -> np.ndarray:
    """Each nibble gives three bits, the lowest first, and its top bit says that more follow."""
    numbers = np.empty(8 * len(words), np.uint32)
    count = value = shift = 0
    for word in words:
        for position in range(28, -1, -4):
            nibble = (int(word) >> position) & 15
            value |= (nibble & 7) << min(shift, 30)
            shift += 3
            if nibble < 8:
                numbers[count] = value
                count, value, shift = count + 1, 0, 0
    return numbers[:count]


@kernel
def _expand_runs(numbers: np.ndarray, pixels: np.ndarray) -> bool:
    """A run is a count of holes, a count of readings, then each reading's zigzag-coded change."""
    read = written = depth = 0
    while written < len(pixels):
        if read + 2 > len(numbers):
            return False
        written += int(numbers[read])
        readings = int(numbers[read + 1])
        read += 2
        if written + readings > len(pixels) or read + readings > len(numbers):
            return False
        for index in range(readings):
            zigzag = int(numbers[read + index])
            depth += (zigzag >> 1) ^ -(zigzag & 1)
            pixels[written + index] = depth
        read, written = read + readings, written + readings
    return True
