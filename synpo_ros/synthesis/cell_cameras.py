"""What the cameras of robot cells do beyond `sensor`: to metal, in shadows, and without colour."""

import math

import cv2
import numpy as np

from synpo_ros.jit import kernel
from synpo_ros.synthesis.sensor import noise_field, sense_depth, simulate_camera
from synpo_ros.synthesis.tiles import Tile

# The share of pictures with each.
_METAL_LOST, _SHADOWED, _FILLED, _PRECISE, _GREY = 0.7, 0.4, 0.12, 0.25, 0.12


def _without_dark_metal(
    rng: np.random.Generator, depth: np.ndarray, rgb: np.ndarray, metal: np.ndarray
) -> np.ndarray:
    """Metal sends a projector's light back only where it shines, and then sometimes too much."""
    shine = np.log(rgb[..., 1] + np.float32(10)) + 0.15 * noise_field(rng, depth.shape, 1, 5)
    low, high = np.quantile(shine[metal], [rng.uniform(0.1, 0.85), min(rng.uniform(0.9, 1.2), 1)])
    return depth * ~(metal & ((shine < low) | (shine > high)))


@kernel
def _lit_by_projector(depth: np.ndarray, disparity: float) -> np.ndarray:
    """Which pixels a projector to the left reaches. `disparity` is in pixels at a depth of 1."""
    lit = np.zeros(depth.shape, np.bool_)
    for row in range(depth.shape[0]):
        reached = -np.inf
        for column in range(depth.shape[1]):
            if depth[row, column] > 0:
                projected = column + disparity / depth[row, column]
                lit[row, column] = projected > reached - 0.5
                reached = max(reached, projected)
    return lit


def _filled(depth: np.ndarray, sigma: float) -> np.ndarray:
    """Smoothed across steps and holes, as some drivers deliver it."""
    weights = cv2.GaussianBlur((depth > 0).astype(np.float32), (0, 0), sigma)
    return cv2.GaussianBlur(depth, (0, 0), sigma) / np.maximum(weights, 1e-6) * (weights > 0.02)


def sense_tile_depth(rng: np.random.Generator, tile: Tile, coarseness: float) -> np.ndarray:
    """The tile's depth from any kind of camera. See `sense_depth` for `coarseness`."""
    depth, focal = tile.depth, tile.camera.fx
    if rng.random() < _SHADOWED:
        turns, disparity = int(rng.integers(4)), rng.uniform(0.04, 0.3) * focal * depth.max()
        disparity *= min(float(np.median(depth[::4, ::4])) / max(depth.max(), 1e-9), 1.0)
        lit = _lit_by_projector(np.ascontiguousarray(np.rot90(depth, turns)), disparity)
        depth = depth * np.rot90(lit, -turns)
    if tile.metal is not None and tile.metal.any() and rng.random() < _METAL_LOST:
        depth = _without_dark_metal(rng, depth, tile.rgb, tile.metal)
    if rng.random() < _PRECISE:
        return sense_depth(rng, depth, focal, 0.25 * coarseness, stereo=False)
    depth = sense_depth(rng, depth, focal, coarseness)
    if rng.random() < _FILLED:
        return _filled(depth, coarseness * math.exp(rng.uniform(0.3, 1.5)))
    return depth


def sense_image(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """uint8 RGB from a colour camera or, now and then, a grey one."""
    rgb = simulate_camera(rng, rgb)
    if rng.random() < _GREY:
        return cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return rgb
