"""Small views of an object at the scale at which the `regions` network sees it."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.geometry.camera import Camera
from synpo_ros.rendering.scene import render
from synpo_ros.synthesis.scenes import random_layout, stage
from synpo_ros.synthesis.subject import Subject

_ABSENT = 0.12


class Tile(NamedTuple):
    """A clean picture, before any sensor has seen it.

    Attributes:
        rgb: (side, side, 3) uint8.
        depth: (side, side) float32 metres.
        focal: In pixels.
        mask: (side, side) bool, where the object is.
        coordinates: (side, side, 3), the point of the mesh that each pixel of `mask` shows.
    """

    rgb: np.ndarray
    depth: np.ndarray
    focal: float
    mask: np.ndarray
    coordinates: np.ndarray


def render_tile(
    rng: np.random.Generator, subject: Subject, side: int, spans: tuple[float, float]
) -> Tile:
    """A piece of some camera's frame, in which the object's diameter in pixels is within `spans`."""
    distance = math.exp(rng.uniform(math.log(1.8), math.log(14)))
    focal = distance * math.exp(rng.uniform(math.log(spans[0]), math.log(spans[1])))
    ray = np.append(np.clip(rng.normal(0, 0.2, 2), -0.7, 0.7), 1)
    layout = random_layout(rng)
    if rng.random() < _ABSENT:
        layout = replace(layout, copies=0, clutter=layout.clutter + 3)
    staged = stage(rng, subject, layout, ray * distance * subject.diameter)

    # Drawn at twice the size, because real edges are smooth.
    cx, cy = 2 * (side * rng.uniform(0.32, 0.68, 2) - focal * ray[:2])
    matrix = np.array([[2 * focal, 0, cx], [0, 2 * focal, cy], [0, 0, 1]])
    picture = render(staged.scene, Camera(matrix, 2 * side, 2 * side))
    body_ids = picture.body_ids[::2, ::2]
    return Tile(
        cv2.resize(picture.rgb, (side, side), interpolation=cv2.INTER_AREA),
        picture.depth[::2, ::2].copy(),
        focal,
        (body_ids >= 0) & (body_ids < layout.copies),
        picture.coordinates[::2, ::2],
    )
