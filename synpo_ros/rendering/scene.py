"""Colour, depth, normals and object coordinates of several lit bodies."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_edges import corner_normals
from synpo_ros.rendering.raster import depth_from_inverse, empty_buffers, place_vertices, rasterise
from synpo_ros.rendering.shading import light_pixels, paint_body

_NO_TEXTURE = np.zeros((0, 0, 3), np.uint8)


class Shape:
    """A mesh with what shading needs of it. Make one once and use it in many scenes."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.normals = corner_normals(mesh)
        count = len(mesh.vertices)
        colours = np.full((count, 3), 255) if mesh.colours is None else mesh.colours
        self.colours = (colours / 255).astype(np.float32)
        self.uv = np.zeros((0, 2), np.float32) if mesh.uv is None else mesh.uv.astype(np.float32)
        self.texture = _NO_TEXTURE if mesh.texture is None else np.array(mesh.texture)


@dataclass(frozen=True)
class Material:
    """What is laid over a shape's own colours, which are white if it has none.

    Attributes:
        tint: RGB factors.
        pattern: A square uint8 RGB picture with a power of two for its side, wrapped around the
            shape, or None.
        pattern_size: How much of the mesh, in its own units, one copy of the pattern covers.
        gloss: The strength of highlights.
        metal: From 0 to 1, how much of the diffuse light gives way to the lighting's `lobes`.
    """

    tint: tuple[float, ...] = (1.0, 1.0, 1.0)
    pattern: np.ndarray | None = None
    pattern_size: float = 1.0
    gloss: float = 0.0
    metal: float = 0.0


@dataclass(frozen=True, eq=False)
class Body:
    """A shape in the optical frame. `pose` is 4x4 and may also stretch it."""

    shape: Shape
    pose: np.ndarray
    material: Material = Material()


@dataclass(frozen=True, eq=False)
class Lighting:
    """Distant lamps; the default is an unlit picture.

    Attributes:
        ambient: The light that reaches every surface.
        lamps: (N, 3) vectors towards the lamps in the optical frame, as long as they are bright.
        shadow_reach: How far, in metres, bodies cast the first lamp's shadow.
        lobes: (M, 5), what metal mirrors: the unit normal that shines most, the sharpness with
            which the shine falls off from there, and its power.
    """

    ambient: float = 1.0
    lamps: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    shadow_reach: float = 0.0
    lobes: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))


@dataclass(frozen=True, eq=False)
class Scene:
    bodies: list[Body]
    lighting: Lighting = field(default_factory=Lighting)


class Rendering(NamedTuple):
    """Pictures of a scene. Where no body is, `body_ids` is -1 and the rest are 0.

    Attributes:
        rgb: (H, W, 3) uint8.
        depth: (H, W) float32 metres.
        normals: (H, W, 3) float32 in the optical frame, facing the camera.
        coordinates: (H, W, 3) float32 points in the frame of the body's own mesh.
        body_ids: (H, W) int32 indices into the scene's bodies.
    """

    rgb: np.ndarray
    depth: np.ndarray
    normals: np.ndarray
    coordinates: np.ndarray
    body_ids: np.ndarray


def render(scene: Scene, camera: Camera) -> Rendering:
    """Draw the scene through a pinhole; the camera's distortion is not drawn."""
    intrinsics = np.array(camera.intrinsics)
    inverse_depth, face_ids = empty_buffers(camera)
    drawn, first_id = [], 0
    for body in scene.bodies:
        mesh, pose = body.shape.mesh, np.array(body.pose, np.float64)
        placed = place_vertices(mesh.vertices, pose, intrinsics)
        rasterise(placed, mesh.faces, intrinsics, inverse_depth, face_ids, first_id)
        drawn.append((body, pose, placed, first_id))
        first_id += len(mesh.faces)

    albedo, normals, coordinates = np.zeros((3, *inverse_depth.shape, 3), np.float32)
    body_ids = np.full(inverse_depth.shape, -1, np.int32)
    for body_id, (body, pose, placed, first_id) in enumerate(drawn):
        shape, material = body.shape, body.material
        pattern = _NO_TEXTURE if material.pattern is None else material.pattern
        paint_body(
            (shape.mesh.vertices, shape.mesh.faces, shape.normals, placed, pose),
            (shape.colours, shape.uv, shape.texture),
            (np.array(material.tint, np.float64), pattern, float(material.pattern_size)),
            intrinsics,
            (face_ids, first_id, body_id),
            (albedo, normals, coordinates, body_ids),
        )

    depth, lighting = depth_from_inverse(inverse_depth), scene.lighting
    gloss, metal = (
        np.array([getattr(b.material, name) for b in scene.bodies], float)
        for name in ("gloss", "metal")
    )
    light = float(lighting.ambient), np.array(lighting.lamps, float), float(lighting.shadow_reach)
    rgb = light_pixels(
        (albedo, normals, depth, body_ids), (gloss, metal), light, lighting.lobes, intrinsics
    )
    return Rendering(rgb, depth, normals, coordinates, body_ids)
