"""One scene as a camera might report it, with the faults that the verifier must notice."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays
from synpo_ros.synthesis.cell_cameras import sense_image, sense_tile_depth
from synpo_ros.synthesis.collage import lay_thing
from synpo_ros.synthesis.sensor import degrade, noise_field
from synpo_ros.synthesis.textures import pick_texture, random_colour
from synpo_ros.synthesis.tiles import Tile

# The share of shots with each.
_BOARD, _CUT_OFF, _STAINED, _DEGRADED = 0.14, 0.1, 0.25, 0.5
_MISALIGNED, _FLAT = 0.08, 0.03
_RIPPLED, _FATTENED, _RIMS_LOST = 0.5, 0.3, 0.25


class Shot(NamedTuple):
    """A frame and what it really shows.

    Attributes:
        tile: The clean scene, with whatever now covers it.
        shift: How far the colour image is from the depth, in diameters.
        is_misaligned: Whether that is more than a usable camera's is.
        is_flat: Whether it shows only a photo of the scene.
    """

    arrays: FrameArrays
    tile: Tile
    shift: float
    is_misaligned: bool
    is_flat: bool


def _half_plane(rng: np.random.Generator, tile: Tile, angle: float) -> np.ndarray:
    """A mask whose straight border crosses the object."""
    rows, columns = np.indices(tile.depth.shape) - tile.aim[1::-1, None, None]
    return (
        math.cos(angle) * columns + math.sin(angle) * rows > rng.uniform(-0.35, 0.25) * tile.aim[2]
    )


def _behind_board(rng: np.random.Generator, tile: Tile) -> Tile:
    board, size = _half_plane(rng, tile, rng.uniform(0, 2 * math.pi)), tile.depth.shape
    rgb = np.full_like(tile.rgb, 255 * random_colour(rng))
    if rng.random() < 0.4:
        rgb = cv2.resize(pick_texture(rng), size)
    distance = tile.camera.fx / tile.aim[2]
    depth = np.float32(max(distance - rng.uniform(0.4, 1.5), 0.5))
    return tile._replace(
        rgb=np.where(board[..., None], rgb, tile.rgb),
        depth=np.where(board, depth, tile.depth),
        copies=np.where(board, -1, tile.copies),
        metal=None if tile.metal is None else tile.metal & ~board,
    )


def _stained(rng: np.random.Generator, tile: Tile) -> Tile:
    """Real parts have labels and dirt that their meshes lack."""
    rgb = tile.rgb.copy()
    for centre in tile.aim[:2] + rng.normal(0, 0.2 * tile.aim[2], (rng.integers(1, 4), 2)):
        lay_thing(rng, rgb, centre, tile.aim[2] * rng.uniform(0.1, 0.45))
    return tile._replace(rgb=np.where(tile.copies[..., None] >= 0, rgb, tile.rgb))


def _flattened(rng: np.random.Generator, tile: Tile) -> np.ndarray:
    rows, columns = np.indices(tile.depth.shape, np.float32) - tile.aim[1::-1, None, None]
    slopes, seen = rng.normal(0, 0.2, 2) / tile.aim[2], tile.depth[tile.copies >= 0]
    return (np.median(seen) + slopes[0] * rows + slopes[1] * columns).astype(np.float32)


def _misshapen(rng: np.random.Generator, tile: Tile) -> np.ndarray:
    """Depth with dents that the mesh lacks, and with outlines too fat or without readings."""
    depth, span = tile.depth, tile.aim[2]
    if rng.random() < _RIPPLED:
        dents = noise_field(rng, depth.shape, min(span / 16, 8), span / 3) * np.float32(
            0.016 * rng.random()
        )
        depth = depth + dents * (tile.copies >= 0)
    reach = np.ones((2 * int(rng.uniform(0.5, 1.2 + 0.015 * span)) + 1,) * 2, np.uint8)
    nearest, kind = cv2.erode(np.where(depth > 0, depth, np.float32(1e3)), reach), rng.random()
    beside_step = (depth - nearest > 0.15) & (depth > 0)
    if kind < _FATTENED:
        return np.where(beside_step, nearest, depth)
    if kind < _FATTENED + _RIMS_LOST:
        return depth * ~(beside_step | (cv2.dilate(depth, reach) - depth > 0.15))
    return depth


def take_shot(rng: np.random.Generator, tile: Tile, with_depth: bool) -> Shot:
    """The tile shows an object with a diameter of 1."""
    span, (fx, fy, cx, cy) = tile.aim[2], tile.camera.intrinsics.tolist()
    if rng.random() < _STAINED:
        tile = _stained(rng, tile)
    if rng.random() < _BOARD:
        tile = _behind_board(rng, tile)
    rgb = degrade(rng, tile.rgb, 0.7 * rng.random()) if rng.random() < _DEGRADED else tile.rgb
    rgb, depth = sense_image(rng, rgb, with_depth), np.zeros((0, 0), np.float32)
    shift, is_misaligned, is_flat = 0.0, False, False
    if with_depth:
        is_flat = rng.random() < _FLAT and bool((tile.copies >= 0).any())
        seen = tile._replace(depth=_flattened(rng, tile), metal=None) if is_flat else tile
        # Some drivers enlarge a coarse depth image to the size of the colour image.
        coarseness = math.exp(rng.uniform(-1.1, 0.35 + 0.7 * math.log(max(span / 70, 1))))
        depth = sense_tile_depth(rng, seen._replace(depth=_misshapen(rng, seen)), coarseness)
        has_image = np.ptp(rgb) > 0
        is_misaligned = has_image and rng.random() < _MISALIGNED
        shift = has_image * abs(rng.normal(0, 0.012))
        if is_misaligned:
            shift = max(0.06, 6 / span) * math.exp(rng.uniform(0, 1.5))
        angle = rng.uniform(0, 2 * math.pi)
        across, down = np.rint(shift * span * np.array([math.cos(angle), math.sin(angle)]))
        warp = np.array([[1, 0, across], [0, 1, down]])
        rgb = cv2.warpAffine(rgb, warp, depth.shape, borderMode=cv2.BORDER_REFLECT)
    if rng.random() < _CUT_OFF:  # one side will do, since patches are mirrored in training
        bottom = max(int(tile.aim[1] + rng.uniform(-0.25, 0.3) * span), 8)
        rgb, depth, copies = rgb[:bottom], depth[:bottom], tile.copies.copy()
        copies[bottom:] = -1
        tile = tile._replace(copies=copies)
    rgb, depth = np.array(rgb), np.array(depth, np.float32)
    rgb.flags.writeable = depth.flags.writeable = False  # as in a `Frame`, for the same kernels
    return Shot(
        FrameArrays(rgb, depth, with_depth, fx, fy, cx, cy), tile, shift, is_misaligned, is_flat
    )
