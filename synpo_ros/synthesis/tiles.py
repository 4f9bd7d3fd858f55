"""Small views of an object at the scale at which the `regions` network sees it."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.rendering.scene import render
from synpo_ros.synthesis.backgrounds import Backgrounds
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
    rng: np.random.Generator,
    subject: Subject,
    side: int,
    spans: tuple[float, float],
    backgrounds: Backgrounds | None = None,
) -> Tile:
    """A piece of some camera's frame, with the object's diameter in pixels within `spans`.

    Half the time, one of the `backgrounds` is seen in place of the table.
    """
    distance = math.exp(rng.uniform(math.log(2.2), math.log(14)))
    focal = distance * math.exp(rng.uniform(math.log(spans[0]), math.log(spans[1])))
    ray = np.append(np.clip(rng.normal(0, 0.2, 2), -0.7, 0.7), 1)
    layout = random_layout(rng)
    if rng.random() < _ABSENT:
        layout = replace(layout, copies=0, clutter=layout.clutter + 3)
    staged = stage(rng, subject, layout, ray * distance * subject.diameter)

    # Drawn larger and scaled down, because real edges are smooth.
    drawn = side * 3 // 2
    cx, cy = drawn * (rng.uniform(0.32, 0.68, 2) - focal / side * ray[:2])
    matrix = intrinsic_matrix(focal * drawn / side, focal * drawn / side, cx, cy)
    picture = render(staged.scene, Camera(matrix, drawn, drawn))
    nearest = ((np.arange(side) + 0.5) * drawn / side).astype(int)
    body_ids, depth, coordinates = (
        each.take(nearest, 0).take(nearest, 1)
        for each in (picture.body_ids, picture.depth, picture.coordinates)
    )
    rgb = cv2.resize(picture.rgb, (side, side), interpolation=cv2.INTER_AREA)
    if backgrounds is not None and rng.random() < 0.5:
        behind = (body_ids < 0) | (body_ids >= layout.copies + layout.clutter)
        cv2.copyTo(backgrounds.pick(rng), behind.view(np.uint8), rgb)
    return Tile(rgb, depth, focal, (body_ids >= 0) & (body_ids < layout.copies), coordinates)
