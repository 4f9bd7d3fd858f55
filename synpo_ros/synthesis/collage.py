"""Pictures of loose things, to pile up behind a render or to lay over it."""

import math
from functools import cache

import cv2
import numpy as np

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.jit import kernel
from synpo_ros.rendering.scene import Body, Material, Scene, Shape, render
from synpo_ros.synthesis.drawings import random_panel, random_wires
from synpo_ros.synthesis.scenes import random_lighting
from synpo_ros.synthesis.shapes.solids import random_solid
from synpo_ros.synthesis.subject import any_material, any_rotation
from synpo_ros.synthesis.textures import TEXTURE_SIDE, pick_texture

# The numbers of the sprites of each kind. White solids take any tint.
_WIRES, _SOLIDS, _PRINTS, PANELS = range(100), range(100, 700), range(700, 900), range(900, 1050)
WHITE_SOLIDS = range(PANELS.stop, PANELS.stop + 400)
_THINGS, _THINGS_AND_SHEETS = range(_SOLIDS.stop), range(PANELS.stop)
_COLLAGES = 200
_SIDE, _WHITE = 96, np.ones(3)


def _solid(rng: np.random.Generator, is_white: bool) -> np.ndarray:
    shape, turn = Shape(random_solid(rng, int(rng.integers(1, 7)))), any_rotation(rng)
    if rng.random() < 0.25:
        turn = turn * rng.permutation([1, 0.25, 0.25])
    material = any_material(rng, 0.7, patterned=0.3)
    body = Body(shape, make_pose(turn, [0, 0, 4]), Material() if is_white else material)
    camera = Camera(intrinsic_matrix(3.6 * _SIDE, 3.6 * _SIDE, _SIDE / 2, _SIDE / 2), _SIDE, _SIDE)
    picture = render(Scene([body], random_lighting(rng, 1)), camera)
    return np.dstack([picture.rgb, (picture.body_ids >= 0) * np.uint8(255)])


def _print(rng: np.random.Generator) -> np.ndarray:
    """Most have the contrast of ink on paper."""
    rgb = pick_texture(rng)[:_SIDE, :_SIDE]
    if rng.random() < 0.3:
        rgb = cv2.resize(pick_texture(rng), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:
        grey = rgb.mean(2, keepdims=True)
        stretched = (grey - grey.mean()) * rng.uniform(40, 110) / (grey.std() + 3)
        rgb = np.clip((rgb - grey) * rng.random() + stretched + rng.uniform(70, 150), 8, 255)
    return np.dstack([rgb, np.full((_SIDE, _SIDE), 255)]).astype(np.uint8)


@cache
def _sprite(number: int) -> tuple[np.ndarray, np.ndarray]:
    """RGBA with the colour already times the opacity, and a small copy."""
    rng = np.random.default_rng([7, number])
    if number in _SOLIDS or number in WHITE_SOLIDS:
        sprite = _solid(rng, is_white=number in WHITE_SOLIDS)
    elif number in _PRINTS:
        sprite = _print(rng)
    else:
        sprite = (random_wires if number in _WIRES else random_panel)(rng, _SIDE)
    sprite[[0, -1]] = sprite[:, [0, -1]] = 0
    return sprite, cv2.resize(sprite, (_SIDE // 3,) * 2, interpolation=cv2.INTER_AREA)


@kernel
def _stamp(
    rgb: np.ndarray,
    sprite: np.ndarray,
    place: tuple[float, float, float],
    colour: np.ndarray,
    luck: np.ndarray,
) -> np.ndarray:
    (x, y, size), side, covered = place, len(sprite), np.zeros(rgb.shape[:2], np.bool_)
    angle, squeeze, reach = 2 * math.pi * luck[0], 1 + 2 * luck[1] ** 3, 0.71 * size
    cosine, sine = math.cos(angle) * side / size, math.sin(angle) * side / size
    tint, texel = colour * (0.35 + luck[2]) * (0.9 + 0.2 * luck[3:]), np.empty(4)
    for row in range(max(int(y - reach), 0), min(int(y + reach) + 1, rgb.shape[0])):
        for column in range(max(int(x - reach), 0), min(int(x + reach) + 1, rgb.shape[1])):
            u = (cosine * (column - x) + sine * (row - y)) * squeeze + side / 2
            v = cosine * (row - y) - sine * (column - x) + side / 2
            if not (0 <= u < side - 1 and 0 <= v < side - 1):
                continue
            top, left = int(v), int(u)
            if not sprite[top, left, 3] | sprite[top + 1, left + 1, 3]:
                continue
            u, v = u - left, v - top
            for k in range(4):
                upper = (1 - u) * sprite[top, left, k] + u * sprite[top, left + 1, k]
                lower = (1 - u) * sprite[top + 1, left, k] + u * sprite[top + 1, left + 1, k]
                texel[k] = (1 - v) * upper + v * lower
            for k in range(3):
                value = rgb[row, column, k] * (1 - texel[3] / 255) + tint[k] * texel[k]
                rgb[row, column, k] = min(value, 255.0)
            covered[row, column] = texel[3] > 128
    return covered


def lay_thing(
    rng: np.random.Generator,
    rgb: np.ndarray,
    centre: np.ndarray,
    size: float,
    among: range = _THINGS,
    colour: np.ndarray = _WHITE,
) -> np.ndarray:
    """Draw one of the sprites, tinted by a colour. Returns the mask of what it covers."""
    large, small = _sprite(int(rng.integers(among.start, among.stop)))
    place = float(centre[0]), float(centre[1]), float(size)
    return _stamp(rgb, small if size < _SIDE / 2 else large, place, colour, rng.random(6))


@cache
def _collage(number: int) -> np.ndarray:
    """Small things on larger ones, with as many of each size as photos have."""
    rng = np.random.default_rng([8, number])
    rgb, smallest = pick_texture(rng).copy(), rng.uniform(12, 50)
    count = int(rng.uniform(3500, 14000) / smallest)
    sizes = smallest / np.sort(rng.uniform(smallest / 170, 1, count))
    for size in sizes * math.exp(rng.normal(0, 0.3)):
        lay_thing(rng, rgb, rng.uniform(0, TEXTURE_SIDE, 2), size, _THINGS_AND_SHEETS)
    return rgb


def pick_collage(rng: np.random.Generator) -> np.ndarray:
    """One of a fixed set of square uint8 RGB pictures. Do not write to it."""
    return _collage(int(rng.integers(_COLLAGES)))
