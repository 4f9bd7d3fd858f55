"""What the frame shows along short lines across the rendered outline and ridgelines.

Every line runs from inside to outside, so the network learns from all of them what an edge in its
place looks like.
"""

import math

import numpy as np

from synpo_ros.estimation.common.frame_arrays import (
    FrameArrays,
    colour_at,
    contrast_between,
    depth_at,
    is_inside,
    project,
)
from synpo_ros.estimation.common.view import EdgePoints
from synpo_ros.estimation.common.z_buffer import ZBuffer
from synpo_ros.estimation.verify.scales import (
    TONE_BINS,
    Scales,
    along_box,
    place_in_box,
    relative_tone,
    squash,
    tone_bin,
    tone_of,
)
from synpo_ros.estimation.verify.surface_features import Appearance
from synpo_ros.geometry.vectors import move, row
from synpo_ros.jit import helper, kernel
from synpo_ros.networks.verifier_coding import NORMAL, PLACE, SAMPLES

# A line has this many steps to either side. A step is this share of the diameter, but no fewer
# pixels than the third number.
_REACH, _STEP, _LEAST_STEP = 12, 0.009, 0.6
# In steps from the edge: the limits of the stretches whose contrast is summed, where depth is read,
# and where tones are compared with the object's.
_STRETCHES = -12, -8, -5, -3, -1, 1, 3, 5, 8, 12
_DEPTH_STEPS = -11.0, -6.5, -3.5, -1.3, 1.3, 3.5, 6.5, 11.0
_TONE_STEPS = -9, -5, -2, 2, 5, 9
_DIRECTIONS, _RIDGE_SHARE = 8, 0.6
# Where each group of features starts.
_KIND, _CONTRASTS, _TONES, _DEPTHS = 4, 8, 20, 32


@kernel
def _chosen(edges: EdgePoints, scales: Scales) -> np.ndarray:
    """`SAMPLES` indices. Rare directions get more of them: only a bar's ends tell its length."""
    total = len(edges.points)
    directions, counts = np.empty(total, np.int64), np.zeros(_DIRECTIONS)
    for i in range(total):
        along, across = along_box(scales, edges.normals[i, 0], edges.normals[i, 1])
        sector = math.atan2(across, along) / (2 * math.pi) + 1
        directions[i] = int(sector * _DIRECTIONS + 0.5) % _DIRECTIONS
        counts[directions[i]] += 1
    ends, reached = np.empty(total), 0.0
    for i in range(total):
        reached += (1.0 if edges.on_outline[i] else _RIDGE_SHARE) / math.sqrt(counts[directions[i]])
        ends[i] = reached
    chosen, i = np.empty(SAMPLES, np.int64), 0
    for sample in range(SAMPLES):
        while ends[i] < (sample + 0.5) * reached / SAMPLES:
            i += 1
        chosen[sample] = i
    return chosen


@helper
def _fill_depths(
    out: np.ndarray,
    i: int,
    arrays: FrameArrays,
    z_buffer: ZBuffer,
    scales: Scales,
    line: tuple[float, float, float, float, float],
) -> None:
    """`line` is the edge's pixel and depth, then one step in pixels."""
    x, y, z, dx, dy = line
    for k, steps in enumerate(_DEPTH_STEPS):
        u, v, first = x + steps * dx, y + steps * dy, _DEPTHS + 4 * k
        column, row = (u - scales.left) / scales.zoom, (v - scales.top) / scales.zoom
        near = depth_at(z_buffer.inverse_depth, column, row)
        expected = 1 / near if near > 0 else z
        out[i, first] = squash((expected - z) / scales.coarse) / 2 if near > 0 else 1.5
        reading = depth_at(arrays.depth, u, v)
        if reading > 0:
            out[i, first + 2] = squash((reading - expected) / scales.fine)
            out[i, first + 3] = squash((reading - z) / scales.coarse)
        elif is_inside(arrays.rgb, u, v):
            out[i, first + 1] = 1.5 * arrays.has_depth
        else:
            out[i, first + 1] = -1.5


@kernel
def fill_edge_features(
    out: np.ndarray,
    arrays: FrameArrays,
    pose: np.ndarray,
    offset: np.ndarray,
    drawn: tuple[ZBuffer, EdgePoints, Scales],
    appearance: Appearance,
) -> tuple[float, float]:
    """Returns the mean contrast on the outline, and beside it."""
    z_buffer, edges, scales = drawn
    step, chosen = max(_STEP * scales.span, _LEAST_STEP), _chosen(edges, scales)
    colours, bins = np.empty((2 * _REACH + 1, 3)), np.empty((SAMPLES, len(_TONE_STEPS)), np.int64)
    outside, outlines, on_edge, beside = np.zeros(TONE_BINS), 1e-9, 0.0, 0.0
    for i, edge in enumerate(chosen):
        point, on_outline = move(pose, *row(edges.points, edge)), edges.on_outline[edge]
        (x, y), nx, ny = project(arrays, point), edges.normals[edge, 0], edges.normals[edge, 1]
        place, normal = place_in_box(scales, x, y), along_box(scales, nx, ny)
        out[i, PLACE], out[i, PLACE + 1] = place
        out[i, NORMAL], out[i, NORMAL + 1] = normal
        lever = place[0] * scales.halves[0] * normal[0] + place[1] * scales.halves[1] * normal[1]
        out[i, _KIND], out[i, _KIND + 1] = 1.0 if on_outline else -1.0, 4 * lever / scales.span - 1
        out[i, _KIND + 2] = squash((point[2] - scales.distance) / (2 * scales.coarse))
        out[i, _KIND + 3] = squash((nx * offset[0] + ny * offset[1]) / (3 * step))
        dx, dy = nx * step, ny * step
        _fill_depths(out, i, arrays, z_buffer, scales, (x, y, point[2], dx, dy))

        x, y = x + offset[0], y + offset[1]
        for k in range(2 * _REACH + 1):
            colour = colour_at(arrays.rgb, x + (k - _REACH) * dx, y + (k - _REACH) * dy)
            colours[k, 0], colours[k, 1], colours[k, 2] = colour
        for k in range(len(_STRETCHES) - 1):
            change, start, end = 0.0, _REACH + _STRETCHES[k], _REACH + _STRETCHES[k + 1]
            for j in range(start, end):
                change += contrast_between(row(colours, j), row(colours, j + 1))
            out[i, _CONTRASTS + k] = squash(6 * change) - 0.5
        across = contrast_between(row(colours, _REACH - 3), row(colours, _REACH + 3))
        out[i, _TONES - 3] = squash(5 * across) - 0.5
        # An edge that only crosses the line has as much contrast along the outline.
        for k, steps in enumerate((0.0, 3.0)):
            u, v = x + steps * dx, y + steps * dy
            before, after = (
                colour_at(arrays.rgb, u + dy, v - dx),
                colour_at(arrays.rgb, u - dy, v + dx),
            )
            out[i, _TONES - 2 + k] = squash(6 * contrast_between(before, after)) - 0.5
        for k, steps in enumerate(_TONE_STEPS):
            tone = relative_tone(tone_of(row(colours, _REACH + steps)), appearance.mean)
            out[i, _TONES + k], bins[i, k] = squash(2 * tone[0]), tone_bin(tone)
            outside[bins[i, k]] += on_outline and steps > 0
        outlines += on_outline
        on_edge += on_outline * out[i, _CONTRASTS + 4]
        beside += on_outline * (out[i, _CONTRASTS + 1] + out[i, _CONTRASTS + 7]) / 2
    # Whether each tone is commoner inside the silhouette than around it.
    for i in range(SAMPLES):
        for k in range(len(_TONE_STEPS)):
            own, other = appearance.histogram[bins[i, k]], outside[bins[i, k]] / (3 * outlines)
            out[i, _TONES + len(_TONE_STEPS) + k] = 1.5 * (own - other) / (own + other + 0.01)
    return on_edge / outlines, beside / outlines
