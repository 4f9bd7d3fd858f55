"""The z-buffer: which triangle each pixel sees, and how far away."""

import math

import numpy as np

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.vectors import move
from synpo_ros.jit import helper, kernel

# Kernels index with unsigned numbers where it matters, which spares the test for a negative one.
Index = int | np.uint32

_NEAR = 1e-4
# Rounding must not open a crack between two triangles that share an edge.
_SEAM = -1e-9


@kernel
def place_vertices(vertices: np.ndarray, pose: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """(V, 5): x, y, z in the optical frame, then the pixel's column and row."""
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    placed = np.empty((len(vertices), 5))
    for i in range(len(vertices)):
        x, y, z = move(pose, vertices[i, 0], vertices[i, 1], vertices[i, 2])
        inverse_depth = 1.0 / max(z, _NEAR)
        placed[i, 0], placed[i, 1], placed[i, 2] = x, y, z
        placed[i, 3], placed[i, 4] = fx * x * inverse_depth + cx, fy * y * inverse_depth + cy
    return placed


@helper
def cross_rows(rows: np.ndarray, a: Index, b: Index) -> tuple[float, float, float]:
    return (
        rows[a, 1] * rows[b, 2] - rows[a, 2] * rows[b, 1],
        rows[a, 2] * rows[b, 0] - rows[a, 0] * rows[b, 2],
        rows[a, 0] * rows[b, 1] - rows[a, 1] * rows[b, 0],
    )


@kernel
def _narrow(first: int, last: int, slope: float, offset: float) -> tuple[int, int]:
    """The columns of first..last in which slope * column + offset may be positive."""
    if slope == 0.0:
        return first, last
    crossing = min(max(-offset / slope, first - 1.0), last + 1.0)
    if slope > 0.0:
        return max(first, int(crossing)), last
    return first, min(last, int(crossing) + 1)


@kernel
def rasterise(
    placed: np.ndarray,
    faces: np.ndarray,
    intrinsics: np.ndarray,
    inverse_depth: np.ndarray,
    face_ids: np.ndarray,
    first_id: int,
) -> None:
    """Draw both sides of each face into `inverse_depth` (1 / z, 0 where empty) and `face_ids`.

    Edges are tested against rays, not projections, so faces that pass the camera need no clipping.
    """
    height, width = inverse_depth.shape
    per_column, per_row = 1.0 / intrinsics[0], 1.0 / intrinsics[1]
    ray_x, ray_y = -intrinsics[2] * per_column, -intrinsics[3] * per_row
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        if min(placed[a, 2], placed[b, 2], placed[c, 2]) > _NEAR:
            left = math.ceil(max(min(placed[a, 3], placed[b, 3], placed[c, 3]), 0.0))
            right = math.floor(min(max(placed[a, 3], placed[b, 3], placed[c, 3]), width - 1.0))
            top = math.ceil(max(min(placed[a, 4], placed[b, 4], placed[c, 4]), 0.0))
            bottom = math.floor(min(max(placed[a, 4], placed[b, 4], placed[c, 4]), height - 1.0))
            if (left > right) | (top > bottom):
                continue
        elif max(placed[a, 2], placed[b, 2], placed[c, 2]) > _NEAR:
            left, right, top, bottom = 0, width - 1, 0, height - 1
        else:
            continue
        ax, ay, az = cross_rows(placed, b, c)
        bx, by, bz = cross_rows(placed, c, a)
        cx, cy, cz = cross_rows(placed, a, b)
        volume = placed[a, 0] * ax + placed[a, 1] * ay + placed[a, 2] * az
        if volume == 0.0:
            continue
        scale = 1.0 / volume
        step_a, step_b = ax * per_column * scale, bx * per_column * scale
        step_c = cx * per_column * scale
        for row in range(top, bottom + 1):
            y = ray_y + row * per_row
            start_a = (ax * ray_x + ay * y + az) * scale
            start_b = (bx * ray_x + by * y + bz) * scale
            start_c = (cx * ray_x + cy * y + cz) * scale
            first, last = left, right
            if right - left > 8:
                first, last = _narrow(first, last, step_a, start_a)
                first, last = _narrow(first, last, step_b, start_b)
                first, last = _narrow(first, last, step_c, start_c)
            for column in range(first, last + 1):
                # The corners' barycentric weights, each divided by z.
                weight_a = start_a + step_a * column
                weight_b = start_b + step_b * column
                weight_c = start_c + step_c * column
                near = weight_a + weight_b + weight_c
                pixel = np.uint32(row), np.uint32(column)
                if (min(weight_a, weight_b, weight_c) >= _SEAM) & (near > inverse_depth[pixel]):
                    inverse_depth[pixel] = near
                    face_ids[pixel] = first_id + face


def empty_buffers(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The `inverse_depth` and `face_ids` of an empty view."""
    size = camera.height, camera.width
    return np.zeros(size, np.float32), np.full(size, -1, np.int32)


def depth_from_inverse(inverse_depth: np.ndarray) -> np.ndarray:
    return np.divide(1, inverse_depth, out=np.zeros_like(inverse_depth), where=inverse_depth > 0)


def render_depth(mesh: Mesh, pose: np.ndarray, camera: Camera) -> np.ndarray:
    """Z in metres as float32, 0 where the mesh is not. Distortion is not drawn."""
    inverse_depth, face_ids = empty_buffers(camera)
    intrinsics = np.array(camera.intrinsics)
    placed = place_vertices(mesh.vertices, np.array(pose, np.float64), intrinsics)
    rasterise(placed, mesh.faces, intrinsics, inverse_depth, face_ids, 0)
    return depth_from_inverse(inverse_depth)
