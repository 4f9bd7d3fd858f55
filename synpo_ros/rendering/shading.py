"""Per-pixel kernels: what each pixel's surface is like, and how it is lit."""

import math

import numpy as np

from synpo_ros.geometry.vectors import Triple, turn
from synpo_ros.jit import helper, kernel
from synpo_ros.rendering.raster import Index, cross_rows

_SHADOW_STEPS = 3


@helper
def _mix(values: np.ndarray, rows: tuple[Index, ...], weights: Triple, column: int) -> float:
    return (
        weights[0] * values[rows[0], column]
        + weights[1] * values[rows[1], column]
        + weights[2] * values[rows[2], column]
    )


@helper
def _mix_triple(values: np.ndarray, rows: tuple[Index, ...], weights: Triple) -> Triple:
    return (
        _mix(values, rows, weights, 0),
        _mix(values, rows, weights, 1),
        _mix(values, rows, weights, 2),
    )


@helper
def _times_texel(colour: Triple, picture: np.ndarray, row: int, column: int) -> Triple:
    return (
        colour[0] * picture[row, column, 0] / 255,
        colour[1] * picture[row, column, 1] / 255,
        colour[2] * picture[row, column, 2] / 255,
    )


@kernel
def _pixel_box(placed: np.ndarray, height: int, width: int) -> tuple[int, int, int, int]:
    left, right, top, bottom = float(width), 0.0, float(height), 0.0
    for i in range(len(placed)):
        if placed[i, 2] <= 0.0:
            return 0, width, 0, height
        left, right = min(left, placed[i, 3]), max(right, placed[i, 3] + 1)
        top, bottom = min(top, placed[i, 4]), max(bottom, placed[i, 4] + 1)
    return int(max(left, 0)), int(min(right, width)), int(max(top, 0)), int(min(bottom, height))


@kernel
def paint_body(
    geometry: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    look: tuple[np.ndarray, np.ndarray, np.ndarray],
    material: tuple[np.ndarray, np.ndarray, float],
    intrinsics: np.ndarray,
    ids: tuple[np.ndarray, int, int],
    pictures: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Fill in the albedo, normal, coordinates and id of the pixels that see one body."""
    vertices, faces, corner_normals, placed, pose = geometry
    colours, uv, texture = look
    tint, pattern, pattern_size = material
    face_ids, first_id, body_id = ids
    albedo, normals, coordinates, body_ids = pictures
    corner_normals = corner_normals.reshape(-1, 3)
    # Cofactors keep normals perpendicular to a stretched surface.
    normal_matrix = np.empty((3, 3))
    for i in range(3):
        normal_matrix[i, 0], normal_matrix[i, 1], normal_matrix[i, 2] = cross_rows(
            pose, (i + 1) % 3, (i + 2) % 3
        )
    texels, wrap = len(pattern) / pattern_size, len(pattern) - 1
    left, right, top, bottom = _pixel_box(placed, face_ids.shape[0], face_ids.shape[1])
    for row in range(top, bottom):
        y = (row - intrinsics[3]) / intrinsics[1]
        for column in range(left, right):
            pixel = np.uint32(row), np.uint32(column)
            face = face_ids[pixel] - first_id
            if face < 0 or face >= len(faces):
                continue
            x = (column - intrinsics[2]) / intrinsics[0]
            face = np.uint32(face)
            a, b, c = (
                np.uint32(faces[face, 0]),
                np.uint32(faces[face, 1]),
                np.uint32(faces[face, 2]),
            )
            ax, ay, az = cross_rows(placed, b, c)
            bx, by, bz = cross_rows(placed, c, a)
            cx, cy, cz = cross_rows(placed, a, b)
            wa, wb, wc = ax * x + ay * y + az, bx * x + by * y + bz, cx * x + cy * y + cz
            total = wa + wb + wc
            weights, corners = (wa / total, wb / total, wc / total), (a, b, c)

            point = _mix_triple(vertices, corners, weights)
            rows = np.uint32(3 * face), np.uint32(3 * face + 1), np.uint32(3 * face + 2)
            mx, my, mz = _mix_triple(corner_normals, rows, weights)
            nx, ny, nz = turn(normal_matrix, mx, my, mz)
            side = (nx * (ax + bx + cx) + ny * (ay + by + cy) + nz * (az + bz + cz)) * total
            scale = math.copysign(1 / math.sqrt(nx * nx + ny * ny + nz * nz + 1e-60), -side)

            colour = _mix_triple(colours, corners, weights)
            if len(texture):
                u, v = _mix(uv, corners, weights, 0), -_mix(uv, corners, weights, 1)
                across = int((u - math.floor(u)) * (texture.shape[1] - 1e-3))
                down = int((v - math.floor(v)) * (texture.shape[0] - 1e-3))
                colour = _times_texel(colour, texture, down, across)
            if len(pattern):
                # Projected along the axis that the surface faces most.
                u = point[1] if abs(mx) > max(abs(my), abs(mz)) else point[0]
                v = point[1] if abs(mz) >= max(abs(mx), abs(my)) else point[2]
                down, across = math.floor(v * texels) & wrap, math.floor(u * texels) & wrap
                colour = _times_texel(colour, pattern, down, across)

            normal = nx * scale, ny * scale, nz * scale
            for axis in range(3):
                albedo[pixel[0], pixel[1], axis] = colour[axis] * tint[axis]
                normals[pixel[0], pixel[1], axis] = normal[axis]
                coordinates[pixel[0], pixel[1], axis] = point[axis]
            body_ids[pixel] = body_id


@helper
def _unshadowed(depth: np.ndarray, intrinsics: np.ndarray, point: Triple, step: Triple) -> float:
    """The share of a few steps towards the lamp that do not end just behind a visible surface."""
    reach = _SHADOW_STEPS * math.sqrt(step[0] ** 2 + step[1] ** 2 + step[2] ** 2)
    light = 1.0
    for i in range(1, _SHADOW_STEPS + 1):
        z = max(point[2] + i * step[2], 1e-3)
        column = intrinsics[0] * (point[0] + i * step[0]) / z + intrinsics[2] + 0.5
        row = intrinsics[1] * (point[1] + i * step[1]) / z + intrinsics[3] + 0.5
        if 0 <= row < depth.shape[0] and 0 <= column < depth.shape[1]:
            behind = z - depth[np.uint32(row), np.uint32(column)]
            light -= ((behind > 0.05 * reach) & (behind < 2 * reach)) / _SHADOW_STEPS
    return light


@helper
def _shine(lobes: np.ndarray, normal: Triple) -> float:
    """The light that metal with this normal mirrors into the camera."""
    total = 0.0
    for i in range(len(lobes)):
        alike = normal[0] * lobes[i, 0] + normal[1] * lobes[i, 1] + normal[2] * lobes[i, 2]
        total += lobes[i, 4] * math.exp(lobes[i, 3] * (alike - 1))
    return total


@kernel
def light_pixels(
    pictures: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    finishes: tuple[np.ndarray, np.ndarray],
    light: tuple[float, np.ndarray, float],
    lobes: np.ndarray,
    intrinsics: np.ndarray,
) -> np.ndarray:
    """uint8 RGB under diffuse light, with highlights and short shadows from the first lamp."""
    albedo, normals, depth, body_ids = pictures
    (gloss, metal), (ambient, lamps, shadow_reach) = finishes, light
    rgb = np.zeros(albedo.shape, np.uint8)
    power, lx, ly, lz = 0.0, 0.0, 0.0, 0.0
    if len(lamps):
        power = math.sqrt(lamps[0, 0] ** 2 + lamps[0, 1] ** 2 + lamps[0, 2] ** 2) + 1e-12
        lx, ly, lz = lamps[0, 0] / power, lamps[0, 1] / power, lamps[0, 2] / power
    stride = shadow_reach / _SHADOW_STEPS
    for row in range(depth.shape[0]):
        y = (row - intrinsics[3]) / intrinsics[1]
        for column in range(depth.shape[1]):
            if body_ids[row, column] < 0:
                continue
            x, z = (column - intrinsics[2]) / intrinsics[0], depth[row, column]
            nx, ny, nz = normals[row, column, 0], normals[row, column, 1], normals[row, column, 2]
            diffuse, highlight = ambient, 0.0
            for i in range(1, len(lamps)):
                diffuse += max(nx * lamps[i, 0] + ny * lamps[i, 1] + nz * lamps[i, 2], 0.0)
            facing = nx * lx + ny * ly + nz * lz
            if facing > 0.0:
                arriving = power
                if stride > 0.0:
                    step = lx * stride, ly * stride, lz * stride
                    arriving *= _unshadowed(depth, intrinsics, (x * z, y * z, z * 1.0), step)
                diffuse += facing * arriving
                mirrored = lx * x + ly * y + lz - 2 * facing * (nx * x + ny * y + nz)
                glint = max(mirrored, 0.0) ** 2 / (x * x + y * y + 1)
                highlight = gloss[body_ids[row, column]] * arriving * ((glint**2) ** 2) ** 2
            share = metal[body_ids[row, column]]
            if share > 0.0:
                diffuse = (1 - share) * diffuse + share * _shine(lobes, (nx, ny, nz))
            for channel in range(3):
                value = albedo[row, column, channel] * diffuse + highlight
                rgb[row, column, channel] = min(255 * value + 0.5, 255.0)
    return rgb
