"""The pencil filter (Rambach et al.), which makes renders and photos look alike."""

from functools import cache

import cv2
import numpy as np

from synpo_ros.jit import kernel

# What the networks are trained with. Stored models depend on both values.
PENCIL_RADIUS, PENCIL_OFFSET = 1, 8
# For whole frames: the images that users are shown, and SynPo-Net's at the paper's size.
WHOLE_FRAME_RADIUS = 2


@cache
def _window(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


@kernel
def _divide(grey: np.ndarray, brightest: np.ndarray, offset: int) -> np.ndarray:
    # The small terms make 0 / 0 white, and keep exact quotients from rounding down.
    above, below = np.float32(255 * offset + 2.56e-4), np.float32(offset + 1e-6 * (offset == 0))
    out = np.empty_like(grey)
    for i in range(len(grey)):
        ratio = (np.float32(grey[i]) * np.float32(255) + above) / (np.float32(brightest[i]) + below)
        out[i] = np.int32(min(ratio + np.float32(1e-3), np.float32(255)))
    return out


def pencil(image: np.ndarray, radius: int = WHOLE_FRAME_RADIUS, offset: int = 0) -> np.ndarray:
    """Divide each grey value by the brightest near it: flat areas turn white, and edges dark.

    The window is in pixels, so always resize first and filter second.

    Args:
        image: uint8, RGB or grey.
        radius: The radius of the elliptical window.
        offset: Added to both terms, so that noise in dark areas does not pass for edges.

    Returns:
        (H, W) uint8: floor(255 (grey + offset) / (brightest + offset)), and 255 for 0 / 0.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    brightest = cv2.dilate(grey, _window(radius))
    return _divide(grey.flatten(), brightest.ravel(), offset).reshape(grey.shape)
