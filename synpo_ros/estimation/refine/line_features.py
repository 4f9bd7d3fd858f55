"""What the line matcher sees of each search line: the image along it, and the render."""

import math

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays, colour_at, project
from synpo_ros.estimation.common.silhouette_prior import SilhouettePrior, chance_seen
from synpo_ros.estimation.common.surface import ProxyMesh
from synpo_ros.estimation.refine.line_points import Drawing
from synpo_ros.estimation.refine.search_lines import COLOUR_BINS, colour_bin
from synpo_ros.geometry.vectors import Triple, move, row, turn
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.line_coding import (
    FEATURES,
    PLACE_FEATURES,
    PLACES,
    REACH,
    RENDERED,
    ROWS,
    SAMPLES,
    SCALARS,
    TONES,
)

_ROW_GAP = 2.5  # samples between the parallel rows
_RUN = ROWS * SAMPLES  # the features of one tone
_FLAT = 0.1  # added to a line's contrast before dividing by it, so that noise stays small


@helper
def _tones(colour: Triple) -> Triple:
    """Brightness, and two opponent colours that are the same in light and shade."""
    red, green, blue = colour
    total = red + green + blue
    scale = 5 / (total + 60)
    return 0.14 * math.sqrt(total) - 2, (red - green) * scale, ((red + green) / 2 - blue) * scale


@kernel
def _fill_image(
    out: np.ndarray, rgb: np.ndarray, pixels: np.ndarray, normals: np.ndarray, step: float
) -> np.ndarray:
    """Returns the histogram bin of each sample."""
    bins = np.empty((len(out), _RUN), np.uint32)
    for line in range(len(out)):
        dx, dy = normals[line, 0] * step, normals[line, 1] * step
        for side in range(ROWS):
            x = pixels[line, 0] - (side - 1) * _ROW_GAP * dy - REACH * dx
            y = pixels[line, 1] + (side - 1) * _ROW_GAP * dx - REACH * dy
            for sample in range(SAMPLES):
                at = side * SAMPLES + sample
                colour = colour_at(rgb, x + sample * dx, y + sample * dy)
                out[line, at], out[line, _RUN + at], out[line, 2 * _RUN + at] = _tones(colour)
                bins[line, at] = colour_bin(colour)
        own, total = out[line], np.float32(0)
        for tone in range(3):
            run = own[tone * _RUN : (tone + 1) * _RUN]
            own[FEATURES - 1 - tone] = mean = run.sum() / np.float32(_RUN)
            for at in range(_RUN):
                run[at] -= mean
                total += run[at] * run[at]
        contrast = math.sqrt(total / _RUN) + _FLAT
        own[: 3 * _RUN] *= np.float32(1 / contrast)
        own[FEATURES - 4] = math.log(contrast) + 1
    return bins


@kernel
def _fill_render(
    out: np.ndarray, proxy: ProxyMesh, drawing: Drawing, pose: np.ndarray, spacing: float
) -> None:
    """`spacing` is that of the samples, in pixels of the z-buffer."""
    z_buffer, (points, normals, _) = drawing.z_buffer, drawing.points
    (fx, fy, cx, cy), (height, width) = z_buffer.intrinsics, z_buffer.face_ids.shape
    for line in range(len(out)):
        (x, y, z), nx, ny = move(pose, *row(points, line)), normals[line, 0], normals[line, 1]
        for place, away in enumerate(PLACES):
            u = fx * x / z + cx + 0.5 + away * spacing * nx
            v = fy * y / z + cy + 0.5 + away * spacing * ny
            if not (0 <= u < width and 0 <= v < height) or z_buffer.face_ids[int(v), int(u)] < 0:
                continue
            own = out[line, RENDERED + place * PLACE_FEATURES :]
            a, b, c = turn(pose, *row(proxy.normals, z_buffer.face_ids[int(v), int(u)]))
            facing = (a * x + b * y + c * z) / z
            behind = (1 / z_buffer.inverse_depth[int(v), int(u)] - z) / proxy.diameter
            own[0], own[1] = 1, 2 * behind / (abs(behind) + 0.1)
            own[2], own[3] = math.copysign(2, -facing) * (a * nx + b * ny), 2 * abs(facing) - 1
            if drawing.colours.size:
                own[4], own[5], own[6] = _tones(row(drawing.colours[int(v)], int(u)))


@kernel
def _fill_likeness(out: np.ndarray, bins: np.ndarray, seen: np.ndarray) -> None:
    """From the colours at the lines' ends. `seen` is 0 for a line that is not on the outline."""
    inside, outside = np.ones(COLOUR_BINS, np.float32), np.ones(COLOUR_BINS, np.float32)
    for line in range(len(out)):
        for place in range(len(PLACES) * (seen[line] > 0)):
            # A thin part ends before the line does, and another limb may lie beyond the outline.
            is_covered, away = out[line, RENDERED + place * PLACE_FEATURES] > 0, PLACES[place]
            if abs(away) < 2:
                continue
            for side in range(ROWS):
                for sample in range(REACH + int(away) - 1, REACH + int(away) + 1):
                    colour = bins[line, side * SAMPLES + sample + (away > 0)]
                    (inside if is_covered else outside)[colour] += seen[line] if is_covered else 1
    for line in range(len(out)):
        for at in range(_RUN):
            near, far = inside[bins[line, at]], outside[bins[line, at]]
            out[line, (TONES - 1) * _RUN + at] = 1.5 * (near - far) / (near + far)


@kernel
def line_features(
    arrays: FrameArrays,
    proxy: ProxyMesh,
    drawing: Drawing,
    pose: np.ndarray,
    step: float,
    prior: SilhouettePrior,
) -> tuple[np.ndarray, np.ndarray]:
    """(L, FEATURES), and the (L, 2) pixels of the lines' middles. `step` is in pixels."""
    points, normals, on_outline = drawing.points
    out, pixels = np.zeros((len(points), FEATURES), np.float32), np.empty((len(points), 2))
    distance = move(pose, proxy.centre[0], proxy.centre[1], proxy.centre[2])[2]
    span, seen = arrays.fx * proxy.diameter / distance, on_outline.astype(np.float32)
    for line in range(len(points)):
        x, y = pixels[line] = project(arrays, move(pose, *row(points, line)))
        nx, ny = normals[line, 0], normals[line, 1]
        if len(prior.silhouette):
            seen[line] *= 0.01 + chance_seen(prior, x - 4 * step * nx, y - 4 * step * ny)
        own = out[line, FEATURES - SCALARS :]
        own[0], own[1], own[2] = on_outline[line], line >= drawing.first_on_print, nx
        own[3], own[4], own[5] = ny, drawing.colours.size > 0, 2 * math.log(step)
        own[6] = 2 * math.log(100 * step / span)
    bins = _fill_image(out, arrays.rgb, pixels, normals, step)
    _fill_render(out, proxy, drawing, pose, step * drawing.z_buffer.resolution / span)
    _fill_likeness(out, bins, seen)
    return out, pixels
