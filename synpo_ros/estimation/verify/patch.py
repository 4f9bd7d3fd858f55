"""The verifier's input: a render at the pose and the frame, as planes of one small picture.

No plane depends on a direction's sign, so a mirrored patch is as good an example as the original.
"""

import math

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.verify.patch_grid import (
    GRID,
    Measured,
    Rendered,
    oriented_box,
    render_on_grid,
    sample_on_grid,
)
from synpo_ros.geometry.vectors import move
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.verifier_coding import PLANES, SIDE

# The planes. A pair is along the box and then across it; a triple is brightness and two hues.
_MASK, _RENDERED_DEPTH, _FACING, _RENDERED_EDGES = 0, 1, 2, 3
_DEPTH, _READING, _FINE_RESIDUAL, _COARSE_RESIDUAL, _CURVATURE = 5, 6, 7, 8, 9
_IMAGE_EDGES, _IMAGE_COLOURS, _MESH_COLOURS, _COLOUR_AGREEMENT = 10, 12, 15, 18

# Kernels compute in float32, and over flat arrays, since only that becomes vector instructions.
_F = np.float32


@helper
def _squash(value: np.float32) -> np.float32:
    """From -2 to 2, and nearly twice the value while that is small."""
    return _F(2) * value / (_F(1) + abs(value))


@kernel
def _fill_columns(depth: np.ndarray) -> np.ndarray:
    """A transposed copy, with each 0 replaced by the nearest value above it, or else below."""
    filled = depth.copy()
    for row in range(1, GRID):
        for i in range(GRID):
            filled[row, i] = filled[row, i] if filled[row, i] else filled[row - 1, i]
    for row in range(GRID - 2, -1, -1):
        for i in range(GRID):
            filled[row, i] = filled[row, i] if filled[row, i] else filled[row + 1, i]
    return np.ascontiguousarray(filled.T)


@kernel
def _fill_rendered(out: np.ndarray, rendered: Rendered, distance: float, unit: float) -> None:
    depth, normals = rendered.depth.ravel(), rendered.normals.reshape(3, -1)
    for i in range(GRID**2):
        out[_MASK, i] = mask = _F(depth[i] > 0)
        out[_RENDERED_DEPTH, i] = mask * _squash((depth[i] - _F(distance)) / _F(unit))
        out[_FACING, i] = _F(-1.5) * normals[2, i]
    for axis, step in enumerate((1, GRID)):
        z, edges = depth[step:], out[_RENDERED_EDGES + axis]
        nx, ny, nz = normals[0, step:], normals[1, step:], normals[2, step:]
        for i in range(len(z)):
            bend = (
                abs(nx[i] - normals[0, i]) + abs(ny[i] - normals[1, i]) + abs(nz[i] - normals[2, i])
            )
            jump = abs(z[i] - depth[i]) / _F(0.25 * unit)
            edges[i] = _F(2) * min(_F(0.3) * bend * bend + jump * jump, _F(1.5))


@kernel
def _fill_depth(
    out: np.ndarray, rendered: Rendered, measured: Measured, scales: tuple[float, float, float]
) -> tuple[np.float32, ...]:
    """Returns the silhouette's shares that are confirmed, covered, seen through and without a
    reading, and the mean residual of the confirmed."""
    distance, unit, tolerance = _F(scales[0]), _F(scales[1]), _F(scales[2])
    # Continued past the outline, the render shows how far behind it the surroundings lie.
    depth, expected = measured.depth.ravel(), _fill_columns(_fill_columns(rendered.depth)).ravel()
    area = confirmed = covered = through = unread = total = _F(0)
    for i in range(GRID**2):
        read, residual, mask = _F(depth[i] > 0), depth[i] - expected[i], out[_MASK, i]
        out[_READING, i] = read
        out[_DEPTH, i] = read * _squash((depth[i] - distance) / unit)
        out[_FINE_RESIDUAL, i] = read * _squash(residual / (_F(2) * tolerance))
        out[_COARSE_RESIDUAL, i] = read * _squash(residual / unit)
        errors, on = residual / tolerance, mask * read
        near = on * _F(abs(errors) < 2)
        area, unread, confirmed = area + mask, unread + mask - on, confirmed + near
        covered, through = covered + on * _F(errors <= -2), through + on * _F(errors >= 2)
        total += near * abs(errors)
    for step in 2, 2 * GRID:
        middle, after, curvature = depth[step:], depth[2 * step :], out[_CURVATURE, step:]
        for i in range(len(after)):
            bend = abs(depth[i] + after[i] - _F(2) * middle[i]) / (_F(2) * tolerance)
            is_read = min(depth[i], middle[i], after[i]) > 0
            curvature[i] = max(curvature[i], _squash(bend) * _F(is_read))
    area += _F(1)
    return (
        confirmed / area,
        covered / area,
        through / area,
        unread / area,
        total / (confirmed + _F(1)),
    )


@kernel
def _fill_image_edges(out: np.ndarray, colours: np.ndarray, spacings: tuple[float, float]) -> None:
    """Contrast relative to brightness, as in the pencil filter. `spacings` are in pixels."""
    red, green, blue = colours[0].ravel(), colours[1].ravel(), colours[2].ravel()
    for axis, step in enumerate((1, GRID)):
        r, g, b, edges = red[step:], green[step:], blue[step:], out[_IMAGE_EDGES + axis]
        gain = _F(7 / min(max(spacings[axis], 0.25), 1.0))
        for i in range(len(r)):
            change = abs(r[i] - red[i]) + abs(g[i] - green[i]) + abs(b[i] - blue[i])
            brightness = max(r[i] + g[i] + b[i], red[i] + green[i] + blue[i]) + _F(60)
            edges[i] = _squash(gain * change / brightness)
    out[_IMAGE_EDGES, GRID - 1 :: GRID] = 0  # those steps led into the next row


@kernel
def _fill_colours(out: np.ndarray, colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Brightness over its weighted mean, and two hues. Returns the weighted means of the three."""
    red, green, blue = colours[0].ravel(), colours[1].ravel(), colours[2].ravel()
    brightness = warmth = yellowness = total = _F(1e-3)
    for i in range(GRID**2):
        level = red[i] + green[i] + blue[i] + _F(60)
        out[0, i], out[1, i] = level, _F(4) * (red[i] - green[i]) / level
        out[2, i] = _F(4) * (_F(0.5) * (red[i] + green[i]) - blue[i]) / level
        brightness, total = brightness + weights[i] * level, total + weights[i]
        warmth, yellowness = warmth + weights[i] * out[1, i], yellowness + weights[i] * out[2, i]
    mean = max(brightness / total, _F(60))
    for i in range(GRID**2):
        out[0, i] = _F(3) * (out[0, i] - mean) / (out[0, i] + mean)
    return np.array([_F(0), warmth / total, yellowness / total], np.float32)


@kernel
def _compare_colours(out: np.ndarray, rendered: Rendered, measured: Measured) -> tuple[float, ...]:
    """Returns the correlation of the two patterns, the mesh's contrast, and the gaps in hue."""
    inside, shown = measured.inside.ravel(), np.empty(GRID**2, np.float32)
    for i in range(GRID**2):
        shown[i] = out[_MASK, i] * _F(inside[i] & (out[_FINE_RESIDUAL, i] > -1.2))
    image, mesh = out[_IMAGE_COLOURS : _IMAGE_COLOURS + 3], out[_MESH_COLOURS : _MESH_COLOURS + 3]
    seen = _fill_colours(image, measured.colours, shown)
    if not rendered.colours.any():
        return 0.0, 0.0, 0.0, 0.0
    expected, agreement = _fill_colours(mesh, rendered.colours, shown), out[_COLOUR_AGREEMENT]
    shared = own = observed = _F(0)
    for plane in range(3):
        for i in range(GRID**2):
            a, b = (mesh[plane, i] - expected[plane]) * shown[i], image[plane, i] - seen[plane]
            mesh[plane, i] *= out[_MASK, i]
            agreement[i] += _F(3) * a * b
            shared, own, observed = shared + a * b, own + a * a, observed + b * b * shown[i]
    for i in range(GRID**2):
        agreement[i] = _squash(agreement[i])
    count = shown.sum() + 1.0
    correlation = shared / math.sqrt((own + 0.003 * count) * (observed + 0.003 * count))
    hues = float(abs(expected[1] - seen[1])), float(abs(expected[2] - seen[2]))
    return float(correlation), math.sqrt(own / count), hues[0], hues[1]


@kernel
def fill_patch(
    patch: np.ndarray, arrays: FrameArrays, surface: Surface, pose: np.ndarray, offset: np.ndarray
) -> None:
    """Fill a zeroed (PLANES + 1, SIDE, SIDE) patch for a pose in front of the camera.

    Args:
        offset: How many pixels the colour image is from the depth.
    """
    mesh = surface.fine
    distance = move(pose, mesh.centre[0], mesh.centre[1], mesh.centre[2])[2]
    box = oriented_box(surface.rough, pose, distance)
    rendered = render_on_grid(mesh, surface.paint, pose, box)
    measured = sample_on_grid(arrays, box, offset)
    # Depth is measured in widths of the box, so that a thin part's relief shows as a thick one's.
    unit, has_depth = 0.4 * GRID * box.across * distance, arrays.has_depth
    tolerance = math.hypot(1.2 * distance / arrays.fx, 0.008 * mesh.diameter)

    planes = np.zeros((PLANES, GRID**2), np.float32)
    _fill_rendered(planes, rendered, distance, unit)
    depth = _fill_depth(planes, rendered, measured, (distance, unit, tolerance))
    _fill_image_edges(planes, measured.colours, (box.along * arrays.fx, box.across * arrays.fx))
    colour = _compare_colours(planes, rendered, measured)
    inside, in_frame = measured.inside.ravel(), _F(0)
    for i in range(GRID**2):
        planes[_READING, i] = planes[_READING, i] - _F(0.6 * (not has_depth)) if inside[i] else -1.5
        in_frame += planes[_MASK, i] * _F(inside[i])

    fine = planes.reshape(PLANES, SIDE, 2, GRID)
    for plane in range(PLANES):
        for row in range(SIDE):
            upper, lower = fine[plane, row, 0], fine[plane, row, 1]
            for column in range(SIDE):
                left, right = 2 * column, 2 * column + 1
                total = upper[left] + upper[right] + lower[left] + lower[right]
                patch[plane, row, column] = _F(0.25) * total

    area, span = planes[_MASK].sum() + 1.0, arrays.fx * mesh.diameter / distance
    scalars = (
        1.0 * has_depth,
        1.0 * (len(surface.paint.colours) > 0),
        2 * math.log(min(max(span, 30.0), 160.0) / 80),
        min(math.log(box.along / box.across), 2.0),
        GRID * box.along * arrays.fx / span - 1,
        2 * area / GRID**2,
        2 * in_frame / area - 1,
    )
    for i, value in enumerate(scalars):
        patch[PLANES, 0, i] = value
    for i in range(5):
        patch[PLANES, 0, 7 + i] = 2 * math.sqrt(depth[i])
    for i in range(4):
        patch[PLANES, 0, 12 + i] = 2 * min(colour[i], 1.2)
