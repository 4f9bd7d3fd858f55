"""Pictures to put behind a render: the user's photos, or procedural ones."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.rendering.raster import render_depth
from synpo_ros.rendering.scene import render
from synpo_ros.sensors.image_files import IMAGE_SUFFIXES, read_colour
from synpo_ros.synthesis.collage import pick_collage
from synpo_ros.synthesis.scenes import Layout, stage
from synpo_ros.synthesis.sensor import darken_hollows
from synpo_ros.synthesis.shapes.solids import random_solid
from synpo_ros.synthesis.subject import Subject
from synpo_ros.synthesis.textures import pick_texture

MAX_KEPT_PHOTOS = 1500
_KEPT_SIDE = 256
_TABLES = 128


class Backdrop(NamedTuple):
    """uint8 RGB and, if known, how far each pixel stands out from the table, in pixel widths."""

    rgb: np.ndarray
    relief: np.ndarray | None = None


class Backgrounds:
    """Random pieces of pictures.

    For a crop, decoding a photo would take longer than learning from it, so up to
    `MAX_KEPT_PHOTOS` are read at the start and kept small. A whole frame reads one at each use.

    Args:
        folder: Searched for photos, with its subfolders; "" for procedural pictures.
    """

    def __init__(self, folder: str, width: int, height: int) -> None:
        self._size = width, height
        self._paths = list_photos(folder) if folder else []
        self._kept = []
        if max(width, height) < _KEPT_SIDE:
            step = math.ceil(len(self._paths) / MAX_KEPT_PHOTOS) or 1
            self._kept = [_read_shrunk(path, _KEPT_SIDE) for path in self._paths[::step]]

    def pick(self, rng: np.random.Generator) -> np.ndarray:
        """A new uint8 RGB picture."""
        return self._cut(rng, self._source(rng).rgb).rgb

    def pick_backdrop(self, rng: np.random.Generator) -> Backdrop:
        return self._cut(rng, *self._source(rng))

    def pick_busy(self, rng: np.random.Generator) -> np.ndarray:
        """Often a collage, in which a network meets far more that could be mistaken."""
        if rng.random() < (0.4 if self._paths else 0.75):
            return self._cut(rng, pick_collage(rng)).rgb
        return self.pick(rng)

    def _source(self, rng: np.random.Generator) -> Backdrop:
        if self._kept:
            return Backdrop(self._kept[rng.integers(len(self._kept))])
        if self._paths:
            path = self._paths[rng.integers(len(self._paths))]
            return Backdrop(_read_shrunk(path, 2 * max(self._size)))
        if rng.random() < 0.12:
            return Backdrop(pick_texture(rng))
        return _cluttered_table(int(rng.integers(_TABLES)))

    def cover(self, rng: np.random.Generator, picture: np.ndarray) -> None:
        """Lay a patch of another background over some of the picture, as an occluder."""
        corners = (rng.random(2) + rng.normal(0, 0.14, (6, 2))) * self._size
        patch = np.zeros(picture.shape[:2], np.uint8)
        cv2.fillConvexPoly(patch, cv2.convexHull(corners.astype(np.int32)), (1,))
        cv2.copyTo(self.pick(rng), patch, picture)

    def _cut(
        self, rng: np.random.Generator, picture: np.ndarray, relief: np.ndarray | None = None
    ) -> Backdrop:
        source, size = np.array(picture.shape[1::-1]), np.array(self._size)
        scale = min((source / size).min(), 1.4) * math.exp(rng.uniform(-0.9, 0))
        angle = rng.uniform(0, 2 * math.pi)
        cosine, sine = scale * math.cos(angle), scale * math.sin(angle)
        linear = np.array([[cosine, -sine], [sine, cosine]]) * (rng.choice([-1, 1]), 1)
        centre = source / 2 + (rng.random(2) - 0.5) * (source - scale * size)
        matrix = np.column_stack([linear, centre - linear @ size / 2])

        def warp(image: np.ndarray, interpolation: int) -> np.ndarray:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(image, matrix, self._size, None, flags, cv2.BORDER_REFLECT)

        rgb = warp(picture, cv2.INTER_LINEAR)
        return Backdrop(rgb, None if relief is None else warp(relief, cv2.INTER_NEAREST) / scale)


@cache
def _yardstick() -> Subject:
    return Subject(random_solid(np.random.default_rng(0), parts=1))


@cache
def _cluttered_table(number: int) -> Backdrop:
    """Real surroundings are dense with shaded edges of all sizes, which flat textures lack."""
    rng, subject, side = np.random.default_rng(number), _yardstick(), 3 * _KEPT_SIDE // 2
    spread = rng.uniform(2, 3.5)
    clutter = int(spread**2 * rng.uniform(4, 16))
    layout = Layout(0, clutter, spread=spread, smallest=0.15, camouflaged=0)
    scene = stage(rng, subject, layout, np.array([0, 0, 3 * spread * subject.diameter])).scene
    camera = Camera(intrinsic_matrix(2 * side, 2 * side, side / 2, side / 2), side, side)
    picture, small = render(scene, camera), camera.resized(_KEPT_SIDE, _KEPT_SIDE)
    rgb = cv2.resize(picture.rgb, (_KEPT_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    depth = cv2.resize(picture.depth, (_KEPT_SIDE,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)
    table = scene.bodies[-1]
    height = render_depth(table.shape.mesh, table.pose, small) - depth
    relief = np.clip(height * np.float32(small.fx / (3 * spread * subject.diameter)), 0, 150)
    return Backdrop(darken_hollows(rng, rgb, depth, small.fx, 8), relief)


def list_photos(folder: str) -> list[Path]:
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise SynpoError(f"the backgrounds {folder} are not a folder")
    paths = sorted(
        path
        for path in root.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
        # Desktops leave hidden thumbnails and deleted files, and macOS a ._NAME.jpg for each photo.
        if not any(part.startswith(".") for part in path.relative_to(root).parts)
    )
    if not paths:
        raise SynpoError(f"the backgrounds folder {folder} holds no PNG or JPEG photos")
    return paths


def _read_shrunk(path: Path, shorter_side: int) -> np.ndarray:
    photo = read_colour(path)
    scale = shorter_side / min(photo.shape[:2])
    if scale >= 1:
        return photo
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
