"""Builds a file's bodies, and joins them into one mesh with one set of colours or one texture."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.readers.polygons import check_indices
from synpo_ros.geometry.readers.source import MAX_TEXTURE_SIDE, NO_SURFACE, MeshSource
from synpo_ros.geometry.transforms import transform_points

# What a reader returns: the bodies where the file puts them, and its unit in metres if stated.
Contents = tuple[Iterable[Mesh], float | None]

NO_FACES = np.empty((0, 3), np.int32)
UNPAINTED = (160, 160, 160)


def make_body(
    vertices: np.ndarray,
    faces: np.ndarray | None = None,
    colours: np.ndarray | None = None,
    uv: np.ndarray | None = None,
    texture: np.ndarray | None = None,
) -> Mesh:
    """A checked mesh. A texture with coordinates is preferred to colours.

    Args:
        faces: None if every three vertices are a triangle.
        colours: From 0 to 255, for each vertex or one for all.
    """
    vertices = np.asarray(vertices, np.float64).reshape(-1, 3)
    faces = np.arange(len(vertices)).reshape(-1, 3) if faces is None else faces
    check_indices(faces, len(vertices))
    body = Mesh(vertices, faces.astype(np.int32))
    if texture is not None and uv is not None:
        uv = np.nan_to_num(uv.astype(np.float32).reshape(len(vertices), 2), posinf=0, neginf=0)
        return replace(body, uv=uv, texture=texture)
    if colours is None:
        return body
    colours = np.rint(np.nan_to_num(colours)).clip(0, 255).astype(np.uint8).reshape(-1, 3)
    return replace(body, colours=np.broadcast_to(colours, vertices.shape).copy())


def byte_scaled(colours: np.ndarray) -> np.ndarray:
    """Colours from 0 to 255, for formats that are written with either 1 or 255 as white."""
    return colours if (colours >= 2).any() else colours * 255


def placed(body: Mesh, pose: np.ndarray) -> Mesh:
    return replace(body, vertices=transform_points(pose, body.vertices))


def join_bodies(bodies: Iterable[Mesh], source: MeshSource) -> Mesh:
    """All bodies as one mesh. Those without faces are a point cloud, if there is nothing else."""
    solids, clouds, face_count = [], [], 0
    for body in bodies:
        face_count += len(body.faces)
        source.check_face_count(face_count)
        if len(body.faces):
            solids.append(body)
        elif len(body.vertices):
            clouds.append(body)
    if solids and clouds:
        source.warn(NO_SURFACE)
    parts = solids or clouds
    if not parts:
        raise SynpoError(
            f"the mesh {source.path} holds no faces or points: it is damaged or cut short"
        )
    textures = list({id(p.texture): p.texture for p in parts if p.texture is not None}.values())
    if not textures or (len(textures) == 1 and all(p.texture is not None for p in parts)):
        return _concatenate(parts)
    groups = [[part for part in parts if part.texture is each] for each in (*textures, None)]
    return _with_atlas([_concatenate(group) for group in groups if group])


def unroll(
    texture: np.ndarray, uv: np.ndarray, wraps: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """An equivalent texture and coordinates from 0 to 1, with the wrapping drawn into the image.

    Args:
        wraps: For u and v, what lies beyond the image: "repeat", "mirror" or "clamp".
    """
    low = np.floor(uv.min(0).astype(float) + 1e-3)
    tiles = np.ceil(uv.max(0) - low - 1e-3).clip(1)
    if not low.any() and (tiles == 1).all():
        return texture, uv.clip(0, 1)
    sizes = np.minimum(texture.shape[1::-1], MAX_TEXTURE_SIDE // tiles).clip(1).astype(int)
    image = cv2.resize(texture, sizes.tolist(), interpolation=cv2.INTER_AREA)[::-1]
    for axis, wrap, start, count, size in zip((1, 0), wraps, low, tiles, sizes, strict=True):
        length = int(min(count * size, MAX_TEXTURE_SIDE))
        at = start + (np.arange(length) + 0.5) * count / length
        at = {"repeat": at % 1, "mirror": 1 - np.abs(at % 2 - 1), "clamp": at.clip(0, 1)}[wrap]
        image = image.take((at * size).astype(int), axis, mode="clip")
    return image[::-1].copy(), ((uv - low) / tiles).clip(0, 1).astype(np.float32)


def _concatenate(bodies: list[Mesh]) -> Mesh:
    """Join bodies that all have the same texture, or none."""
    if len(bodies) == 1:
        return bodies[0]
    starts = np.cumsum([0] + [len(body.vertices) for body in bodies])
    vertices = np.concatenate([body.vertices for body in bodies])
    faces = np.concatenate([b.faces + starts[i] for i, b in enumerate(bodies)], dtype=np.int32)
    if uv := [body.uv for body in bodies if body.uv is not None]:
        return Mesh(vertices, faces, None, np.concatenate(uv), bodies[0].texture)
    if all(body.colours is None for body in bodies):
        return Mesh(vertices, faces)
    return Mesh(vertices, faces, np.concatenate([_paint(body) for body in bodies]))


def _paint(body: Mesh) -> np.ndarray:
    if body.colours is None:
        return np.full((len(body.vertices), 3), UNPAINTED, np.uint8)
    return body.colours


def _with_atlas(bodies: list[Mesh]) -> Mesh:
    """Join the bodies under one texture that has a square for each."""
    across = math.ceil(math.sqrt(len(bodies)))
    side = max(MAX_TEXTURE_SIDE // across, 2)
    atlas = np.zeros((across * side, across * side, 3), np.uint8)
    mapped = []
    for index, body in enumerate(bodies):
        body = _with_palette(body, side) if body.texture is None else body
        assert body.texture is not None and body.uv is not None
        texture, uv = unroll(body.texture, body.uv, ("repeat", "repeat"))
        top, left = np.multiply(divmod(index, across), side)
        square = cv2.resize(texture, (side, side), interpolation=cv2.INTER_AREA)
        atlas[top : top + side, left : left + side] = square
        texels = (uv * side).clip(0.5, side - 0.5) + np.array([left, len(atlas) - top - side])
        mapped.append(replace(body, uv=(texels / len(atlas)).astype(np.float32), texture=atlas))
    return _concatenate(mapped)


def _with_palette(body: Mesh, side: int) -> Mesh:
    """The body with a texture, `side` pixels wide, that has a patch for each face's colour."""
    colours = _paint(body)[body.faces].mean(1)
    for step in 2 ** np.arange(10):  # similar colours share a patch if there are too many
        palette, patches = np.unique(colours // step * step, axis=0, return_inverse=True)
        if len(palette) <= side**2:
            break
    across = math.ceil(math.sqrt(len(palette)))
    width = side // across
    cells = np.minimum(np.arange(side) // width, across - 1)
    texture = palette.take(cells[:, None] * across + cells, 0, mode="clip").astype(np.uint8)
    row, column = (np.array(np.divmod(patches.ravel(), across)) + 0.5) * width / side
    uv = np.column_stack([column, 1 - row]).repeat(3, 0)
    return make_body(body.vertices[body.faces], uv=uv, texture=texture)
