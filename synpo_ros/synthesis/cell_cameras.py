"""What the cameras of robot cells do beyond `sensor`: to metal, in shadows, and without colour."""

import math

import cv2
import numpy as np

from synpo_ros.jit import kernel
from synpo_ros.synthesis.sensor import greyed, noise_field, sense_depth, simulate_camera
from synpo_ros.synthesis.tiles import Tile

# The share of pictures with each.
_METAL_LOST, _METAL_BENT, _SHADOWED, _SPECKLED = 0.6, 0.6, 0.4, 0.06
_PRECISE, _FILLED, _GREY, _NO_IMAGE = 0.35, 0.2, 0.12, 0.05


def _without_dark_metal(
    rng: np.random.Generator, depth: np.ndarray, rgb: np.ndarray, metal: np.ndarray
) -> np.ndarray:
    """Metal sends a projector's light back only where it shines, and then sometimes too much."""
    shine = np.log(rgb[..., 1] + np.float32(10)) + 0.15 * noise_field(rng, depth.shape, 1, 5)
    low, high = np.quantile(shine[metal], [rng.uniform(0.1, 0.85), min(rng.uniform(0.9, 1.2), 1)])
    return depth * ~(metal & ((shine < low) | (shine > high)))


def _bent_by_glare(rng: np.random.Generator, tile: Tile, metal: np.ndarray) -> np.ndarray:
    """A highlight outshines its surroundings, which then read its depth, so a pin looks flat.

    Triangulation also errs wherever brightness changes along the baseline, and where parts mirror
    each other.
    """
    depth, span = tile.depth, tile.aim[2]
    shine, sigma = tile.rgb[..., 1] * np.float32(1 / 255), span * rng.uniform(0.008, 0.04)
    weights = np.exp(np.float32(rng.uniform(1, 6)) * shine) * metal
    total = cv2.GaussianBlur(weights, (0, 0), sigma)
    spread = cv2.GaussianBlur(weights * depth, (0, 0), sigma) / np.maximum(total, 1e-6)
    diameter = np.float32(span * cv2.mean(depth, metal.view(np.uint8))[0] / tile.camera.fx)
    slope = np.gradient(cv2.GaussianBlur(shine, (0, 0), sigma), axis=int(rng.integers(2)))
    error = slope * np.float32(sigma * rng.normal(0, 0.06))
    error += noise_field(rng, depth.shape, 3, 14) * np.float32(0.012 * rng.random() ** 2)
    reached = (total > rng.uniform(0.4, 4)) | metal
    return np.where(reached & (np.abs(spread - depth) < diameter / 5), spread, depth) + (
        diameter * error * metal
    )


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


def _without_thin_things(depth: np.ndarray, side: int) -> np.ndarray:
    """A matching window takes the depth of what fills most of it."""
    return cv2.morphologyEx(depth, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))


def sense_tile_depth(rng: np.random.Generator, tile: Tile, coarseness: float) -> np.ndarray:
    """The tile's depth from any kind of camera. See `sense_depth` for `coarseness`."""
    depth, focal = tile.depth, tile.camera.fx
    metal = tile.metal if tile.metal is not None and tile.metal.any() else None
    if metal is not None and rng.random() < _METAL_BENT:
        depth = _bent_by_glare(rng, tile, metal)
    is_precise = rng.random() < _PRECISE
    if not is_precise and rng.random() < _FILLED:
        depth = _without_thin_things(depth, 1 + 2 * int(tile.aim[2] * 0.045 * rng.random()))
        depth = sense_depth(rng, depth, focal, coarseness)
        return _filled(depth, coarseness * math.exp(rng.uniform(0.3, 2.1)))
    if rng.random() < _SHADOWED:
        turns, disparity = int(rng.integers(4)), rng.uniform(0.04, 0.3) * focal * depth.max()
        disparity *= min(float(np.median(depth[::4, ::4])) / max(depth.max(), 1e-9), 1.0)
        lit = _lit_by_projector(np.ascontiguousarray(np.rot90(depth, turns)), disparity)
        depth = depth * np.rot90(lit, -turns)
    if metal is not None and rng.random() < _METAL_LOST:
        depth = _without_dark_metal(rng, depth, tile.rgb, metal)
    if is_precise:
        depth = sense_depth(rng, depth, focal, 0.25 * coarseness, stereo=False)
    else:
        depth = sense_depth(rng, depth, focal, coarseness)
    if rng.random() < _SPECKLED:  # as when a sparser cloud is projected into the image
        kept = noise_field(rng, depth.shape, 1, 1) < rng.uniform(-0.3, 1)
        depth *= kept | (noise_field(rng, depth.shape, 14, 30) > rng.normal())
    return depth


def sense_image(rng: np.random.Generator, rgb: np.ndarray, has_depth: bool) -> np.ndarray:
    """uint8 RGB from a colour camera or, now and then, a grey one or one with only depth."""
    kind = rng.random()
    if has_depth and kind < _NO_IMAGE:
        return np.full_like(rgb, 128)
    rgb = simulate_camera(rng, rgb)
    return greyed(rgb) if kind > 1 - _GREY else rgb
