"""SynPo-Net's training pictures: unlit and diffuse renders, and its four augmentations."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from synpo_ros.rendering.scene import Lighting, Material
from synpo_ros.synthesis.subject import Subject

_UNLIT = 0.3
_GRAIN_COUNT = 2**21


def random_look(rng: np.random.Generator, subject: Subject) -> tuple[Material, Lighting]:
    """Three pictures in ten are unlit; the rest have one diffuse lamp and no highlights."""
    material = replace(subject.material(rng), gloss=0.0)
    if rng.random() < _UNLIT:
        return material, Lighting()
    lamp = rng.normal(size=3)
    lamp[2] = -abs(lamp[2]) - 0.3
    ambient = rng.uniform(0.2, 0.7)
    power = (1 - ambient) * rng.uniform(1, 2)
    return material, Lighting(ambient, lamp[None] * power / np.linalg.norm(lamp))


def augment(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Motion blur, contrast and brightness, speckle, and Gaussian noise: each half of the time."""
    blurs, tones, speckles, noises = rng.random(4) < 0.5
    values: np.ndarray = image.astype(np.float32)
    if blurs:
        values = cv2.filter2D(values, -1, _streak(rng, 1 + max(image.shape) / 64))
    if tones:
        values *= math.exp(rng.normal(0, 0.3))
        values += rng.normal(0, 12)
    if speckles:
        values *= 1 + 0.08 * rng.random() ** 2 * _grain(rng, image.shape)
    if noises:
        values += 5 * rng.random() ** 2 * _grain(rng, image.shape)
    return np.clip(values + 0.5, 0, 255).astype(np.uint8)


def _streak(rng: np.random.Generator, longest: float) -> np.ndarray:
    """The kernel of a straight movement of up to `longest` pixels."""
    reach, angle = rng.uniform(0.3, 0.5) * longest, rng.uniform(0, math.pi)
    y, x = np.ogrid[(slice(-math.ceil(reach), math.ceil(reach) + 1),) * 2]
    along = np.abs(x * math.cos(angle) + y * math.sin(angle))
    across = np.abs(y * math.cos(angle) - x * math.sin(angle))
    kernel = np.maximum(1 - across, 0) * np.clip(reach + 0.5 - along, 0, 1)
    return (kernel / kernel.sum()).astype(np.float32)


@cache
def _grains() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_GRAIN_COUNT, np.float32)


def _grain(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """White noise, cut from a stored run because drawing it takes longer than the render."""
    count = math.prod(shape)
    start = rng.integers(_GRAIN_COUNT - count)
    return _grains()[start : start + count].reshape(shape)
