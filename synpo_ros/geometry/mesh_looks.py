"""From the bodies and materials that trimesh reads to one mesh with one look."""

import logging
import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from trimesh.resolvers import FilePathResolver
from trimesh.visual.color import to_rgba

from synpo_ros.errors import SynpoError
from synpo_ros.files import decode_text
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.surface import texture_colours
from synpo_ros.geometry.transforms import transform_points

MAX_TEXTURE_SIDE = 2048
_UNPAINTED = (160, 160, 160)

log = logging.getLogger(__name__)


class SideFiles(FilePathResolver):
    """Finds materials and textures beside a mesh, and warns where trimesh would say nothing."""

    def __init__(self, mesh: Path) -> None:
        super().__init__(str(mesh))
        self._mesh = mesh

    def get(self, name: str) -> bytes:
        try:
            data = super().get(name.replace("\\", "/"))
        except (OSError, ValueError):
            log.warning(
                "%s names %r, which is not beside it: its colours are lost", self._mesh, name
            )
            raise
        is_text = name.strip().lower().endswith(".mtl")
        return decode_text(data).encode() if is_text else data


def join_bodies(scene: Any, path: Path, max_faces: int) -> Mesh:
    """Every body of a `trimesh.Scene`, where its node puts it. Points count only without faces."""
    nodes = [scene.graph[node] for node in scene.graph.nodes_geometry]
    placed = [(pose, scene.geometry[name]) for pose, name in nodes]
    solids = [(pose, body) for pose, body in placed if len(getattr(body, "faces", ()))]
    clouds = [
        (pose, body) for pose, body in placed if hasattr(body, "colors") and len(body.vertices)
    ]
    if sum(len(body.faces) for _, body in solids) > max_faces:
        raise SynpoError(
            f"{path} has more than the limit of {max_faces:,} faces: export it coarser"
        )
    if not solids and not clouds:
        raise SynpoError(f"the mesh {path} holds no faces or points: it is damaged or cut short")
    bodies = [_convert(body, pose) for pose, body in solids or clouds]
    if len(bodies) == 1:
        return bodies[0]
    starts = np.cumsum([0] + [len(body.vertices) for body in bodies])
    vertices = np.concatenate([body.vertices for body in bodies])
    faces = np.concatenate(
        [body.faces + starts[i] for i, body in enumerate(bodies)], dtype=np.int32
    )
    if any(body.texture is not None for body in bodies):
        return Mesh(vertices, faces, None, *_join_textures(bodies))
    if all(body.colours is None for body in bodies):
        return Mesh(vertices, faces)
    return Mesh(vertices, faces, np.concatenate([_paint(body) for body in bodies]))


def vertex_colours(mesh: Mesh) -> np.ndarray | None:
    if mesh.texture is not None and mesh.uv is not None:
        return texture_colours(mesh.texture, mesh.uv)
    return mesh.colours


def _paint(body: Mesh) -> np.ndarray:
    if body.colours is None:
        return np.full((len(body.vertices), 3), _UNPAINTED, np.uint8)
    return body.colours


def _convert(body: Any, pose: np.ndarray) -> Mesh:
    vertices = transform_points(pose, np.asarray(body.vertices, np.float64))
    if not hasattr(body, "faces"):
        colours = np.array(body.colors[:, :3]) if len(body.colors) == len(vertices) else None
        return Mesh(vertices, np.empty((0, 3), np.int32), colours)
    if body.faces.shape[1:] != (3,) or body.faces.min() < 0 or body.faces.max() >= len(vertices):
        raise ValueError("a face names a vertex that does not exist")
    faces, visual = np.array(body.faces, np.int32), body.visual
    if visual.kind == "vertex":
        return Mesh(vertices, faces, np.array(visual.vertex_colors[:, :3]))
    if visual.kind == "face":
        corners = np.arange(faces.size, dtype=np.int32).reshape(-1, 3)
        return Mesh(
            vertices[faces.ravel()], corners, np.array(visual.face_colors[:, :3]).repeat(3, 0)
        )
    if visual.kind != "texture":
        return Mesh(vertices, faces)
    material = visual.material
    image: Any = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # trimesh stands in a 2x2 image for a texture that it could not find.
    found = image is not None and max(image.size) > 2
    if found and visual.uv is not None and len(visual.uv) == len(vertices):
        texture = np.array(image.convert("RGB"))
        size = np.minimum(image.size, MAX_TEXTURE_SIDE).tolist()
        uv = np.nan_to_num(np.array(visual.uv[:, :2], np.float32), posinf=0, neginf=0)
        return Mesh(
            vertices, faces, None, uv, cv2.resize(texture, size, interpolation=cv2.INTER_AREA)
        )
    if "color" in visual.vertex_attributes:  # glTF's vertex colours, beside a material
        colours = np.asarray(visual.vertex_attributes["color"])
        colours = colours / 65535 if colours.dtype == np.uint16 else colours
        return Mesh(vertices, faces, to_rgba(colours)[:, :3].copy())
    if image is not None and not found:
        return Mesh(vertices, faces)
    return Mesh(vertices, faces, np.full((len(vertices), 3), material.main_color[:3], np.uint8))


def _join_textures(bodies: list[Mesh]) -> tuple[np.ndarray, np.ndarray]:
    """Texture coordinates into one texture with a square for each body."""
    across = math.ceil(math.sqrt(len(bodies)))
    side = max(MAX_TEXTURE_SIDE // across, 2)
    atlas = np.zeros((across * side, across * side, 3), np.uint8)
    coordinates = []
    for index, body in enumerate(bodies):
        top, left = np.multiply(divmod(index, across), side)
        square = atlas[top : top + side, left : left + side]
        if body.texture is None or body.uv is None:
            square[:], uv = _paint(body).mean(0), np.full((len(body.vertices), 2), 0.5)
        else:
            # A texture that repeats is tiled, since it cannot wrap around within its square.
            low = np.floor(body.uv.min(0) + 1e-3)
            tiles = np.ceil(body.uv.max(0) - low - 1e-3).clip(1, 8).astype(int)
            tile = cv2.resize(body.texture, (side, side), interpolation=cv2.INTER_AREA)
            tiled = np.tile(tile, (tiles[1], tiles[0], 1))
            square[:] = cv2.resize(tiled, (side, side), interpolation=cv2.INTER_AREA)
            uv = (body.uv - low) / tiles
        inside = (uv * side).clip(0.5, side - 0.5)
        coordinates.append((inside + np.array([left, len(atlas) - top - side])) / len(atlas))
    return np.concatenate(coordinates).astype(np.float32), atlas
