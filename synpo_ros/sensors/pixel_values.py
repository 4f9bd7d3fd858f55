"""What stored pixel values mean, in files and in messages alike."""

import numpy as np

_SATURATED = 65535  # how several drivers mark a depth that they could not measure


def to_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Reduce 16-bit pixels to their top 8 used bits. Cameras often fill only 10 or 12."""
    return (pixels >> max(int(pixels.max()).bit_length() - 8, 0)).astype(np.uint8)


def to_metres(stored: np.ndarray, scale: float | None) -> np.ndarray:
    """Convert to float32 metres, with 0 for no reading. By default integers are millimetres."""
    is_float = stored.dtype.kind == "f"
    with np.errstate(all="ignore"):
        depth = stored.astype(np.float32, order="C")
        depth *= np.float32(scale or (1.0 if is_float else 0.001))
        missing = ~np.isfinite(depth) if is_float else stored == _SATURATED
        if stored.dtype.kind != "u":
            missing |= depth < 0
    depth[missing] = 0
    return depth
