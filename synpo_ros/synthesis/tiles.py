"""Small views of an object at the scale at which the `regions` network sees it."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.rendering.scene import Material, render
from synpo_ros.synthesis.backgrounds import Backdrop, Backgrounds
from synpo_ros.synthesis.scenes import random_layout, stage
from synpo_ros.synthesis.sensor import darken_hollows
from synpo_ros.synthesis.subject import Subject

_ABSENT, _WITH_BACKDROP = 0.12, 0.6
_BARE_TABLE = Material((0.6, 0.6, 0.6))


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
    backgrounds: Backgrounds,
) -> Tile:
    """A piece of some camera's frame, with the object's diameter in pixels within `spans`.

    Most often one of the `backgrounds`, which are of the `drawn_side`, covers the table.
    """
    distance = math.exp(rng.uniform(math.log(2.2), math.log(14)))
    focal = distance * math.exp(rng.uniform(math.log(spans[0]), math.log(spans[1])))
    ray = np.append(np.clip(rng.normal(0, 0.2, 2), -0.7, 0.7), 1)
    layout = random_layout(rng)
    if rng.random() < _ABSENT:
        layout = replace(layout, copies=0, clutter=layout.clutter + 3)
    scene = stage(rng, subject, layout, ray * distance * subject.diameter).scene
    things, covered = layout.copies + layout.clutter, rng.random() < _WITH_BACKDROP
    if covered:
        scene.bodies[things:] = [replace(b, material=_BARE_TABLE) for b in scene.bodies[things:]]

    drawn = drawn_side(side)
    cx, cy = drawn * (rng.uniform(0.32, 0.68, 2) - focal / side * ray[:2])
    finer = focal * drawn / side
    camera = Camera(intrinsic_matrix(finer, finer, cx, cy), drawn, drawn)
    rgb, depth, _, coordinates, body_ids = render(scene, camera)
    rgb = darken_hollows(rng, rgb, depth, camera.fx, int(rng.integers(3, 12)))
    if covered:
        behind = (body_ids < 0) | (body_ids >= things)
        _cover_table(rng, backgrounds.pick_backdrop(rng), behind, rgb, depth, camera.fx)
    nearest = ((np.arange(side) + 0.5) * drawn / side).astype(int)
    body_ids, depth, coordinates = (
        each.take(nearest, 0).take(nearest, 1) for each in (body_ids, depth, coordinates)
    )
    rgb = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)
    return Tile(rgb, depth, focal, (body_ids >= 0) & (body_ids < layout.copies), coordinates)


def drawn_side(side: int) -> int:
    """Tiles are drawn larger and scaled down, because real edges are smooth."""
    return side * 3 // 2


def _cover_table(
    rng: np.random.Generator,
    backdrop: Backdrop,
    behind: np.ndarray,
    rgb: np.ndarray,
    depth: np.ndarray,
    focal: float,
) -> None:
    """In place. The shadows on the table stay, and the backdrop's relief rises from it."""
    mask = behind.view(np.uint8)
    rgb[depth == 0] = lit = max(cv2.mean(rgb, mask)[0], 1)
    exposure = math.sqrt(rng.uniform(50, 170) / (cv2.mean(backdrop.rgb)[1] + 5))
    cv2.copyTo(cv2.multiply(rgb, backdrop.rgb, scale=exposure / lit), mask, rgb)
    if backdrop.relief is not None:
        depth /= 1 + backdrop.relief * behind * np.float32(0.6 / focal)
