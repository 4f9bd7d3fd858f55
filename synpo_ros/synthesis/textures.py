"""Procedural pictures for tables, clutter and backgrounds: nothing to download."""

import string
from functools import cache

import cv2
import numpy as np

TEXTURE_SIDE = 256
_BANK_SIZE = 160


def random_colour(rng: np.random.Generator) -> np.ndarray:
    """RGB from 0 to 1. As in a room, most are greys, muted or the browns of wood and cardboard."""
    lack = rng.random(3)
    lack = (lack - lack.min()) / (lack.max() - lack.min() + 1e-9)
    if rng.random() < 0.2:
        lack.sort()
    return (1 - rng.random() ** 2 * lack) * rng.uniform(0.01, 1) ** 0.7


def smooth_noise(rng: np.random.Generator, side: int, grain: float) -> np.ndarray:
    """A float32 square of unit variance with features about `grain` pixels wide."""
    count = max(2, round(side / grain))
    coarse = rng.standard_normal((count, count), np.float32)
    field = cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
    return (field - field.mean()) / field.std()


def _ink(rng: np.random.Generator) -> list[float]:
    return (255 * random_colour(rng)).tolist()


def _blend(rng: np.random.Generator, share: np.ndarray) -> np.ndarray:
    first, second = np.array(_ink(rng)), np.array(_ink(rng))
    if rng.random() < 0.5:
        second = first * rng.uniform(0.05, 0.8)
    return (first + np.clip(share, 0, 1)[..., None] * (second - first)).astype(np.uint8)


def _clouds(rng: np.random.Generator) -> np.ndarray:
    roughness = rng.uniform(0, 1)
    field = sum(smooth_noise(rng, TEXTURE_SIDE, grain) * grain**roughness for grain in (3, 9, 40))
    return _blend(rng, 0.5 + np.divide(field, np.std(field)) * rng.choice([0.1, 0.25, 2]))


def _stripes(rng: np.random.Generator) -> np.ndarray:
    ramp = np.arange(TEXTURE_SIDE) * 2 * np.pi / TEXTURE_SIDE * rng.integers(2, 20)
    wave = np.sin(ramp + smooth_noise(rng, TEXTURE_SIDE, 80) * rng.choice([0, 1.5]))
    return _blend(rng, 0.5 + (wave + rng.uniform(-0.9, 0.9)) * rng.choice([0.3, 10]))


def _squares(rng: np.random.Generator) -> np.ndarray:
    count = 2 ** rng.integers(2, 6)
    filled = rng.random((count, count)) < rng.uniform(0.2, 0.8)
    return _blend(rng, np.kron(filled, np.ones((TEXTURE_SIDE // count,) * 2)))


def _collage(rng: np.random.Generator) -> np.ndarray:
    picture = _clouds(rng)
    for _ in range(int(np.exp(rng.uniform(1.5, 5.5)))):
        centre, size = rng.integers(0, TEXTURE_SIDE, 2), np.exp(rng.uniform(1.3, 4.2))
        corners = (centre + rng.normal(0, size, (rng.integers(3, 6), 2))).astype(np.int32)
        at, ink, kind = tuple(centre.tolist()), _ink(rng), rng.integers(5)
        if kind == 0:
            cv2.fillPoly(picture, [corners], ink, cv2.LINE_AA)
        elif kind == 1:
            cv2.rectangle(picture, at, tuple(corners[0].tolist()), ink, -1)
        elif kind == 2:
            axes = int(size), int(size * rng.uniform(0.2, 1))
            cv2.ellipse(picture, at, axes, rng.uniform(0, 180), 0, 360, ink, -1, cv2.LINE_AA)
        elif kind == 3:
            cv2.polylines(picture, [corners], False, ink, int(rng.integers(1, 4)), cv2.LINE_AA)
        else:
            word = "".join(rng.choice(list(string.ascii_letters), rng.integers(2, 9)))
            font, thickness = cv2.FONT_HERSHEY_SIMPLEX, 1 + int(size / 15)
            cv2.putText(picture, word, at, font, 0.3 + size / 40, ink, thickness, cv2.LINE_AA)
    return picture


def random_texture(rng: np.random.Generator) -> np.ndarray:
    """A square uint8 RGB picture: clouds, stripes, squares, or a collage of shapes and words."""
    painters = _clouds, _stripes, _squares, _collage, _collage, _collage
    return painters[rng.integers(len(painters))](rng)


@cache
def _banked_texture(index: int) -> np.ndarray:
    return random_texture(np.random.default_rng(index))


def pick_texture(rng: np.random.Generator) -> np.ndarray:
    """One of a fixed set of textures, each painted only once. Do not write to it."""
    return _banked_texture(int(rng.integers(_BANK_SIZE)))
