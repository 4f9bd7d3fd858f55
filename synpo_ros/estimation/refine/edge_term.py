"""What the colour image asks of a pose: outline and ridgelines should lie on its edges."""

import math

import numpy as np

from synpo_ros.estimation.common.frame_arrays import (
    FrameArrays,
    colour_at,
    depth_at,
    is_inside,
    project,
)
from synpo_ros.estimation.common.least_squares import add_residual, marginalise_offset
from synpo_ros.estimation.common.silhouette_prior import SilhouettePrior, chance_seen, inside_odds
from synpo_ros.geometry.vectors import Triple, move
from synpo_ros.jit import helper, kernel

# Each edge point looks along its normal, at this many samples to either side.
REACH = 6
_SAMPLES = 2 * REACH + 1
_INDEPENDENT = 40.0
_BINS = 12
_MISREGISTRATION = 0.0012  # radians
_INSIDE = 2.5  # pixels of a close-up: where to ask whether an outline is the object's own


@kernel
def read_lines(
    pictures: FrameArrays, edges: np.ndarray, pose: np.ndarray, step: float, clearance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The image across each edge point that is in the frame and not covered.

    Args:
        step: Pixels between samples.
        clearance: A reading nearer than the point by this many metres covers it.

    Returns:
        (L, 3): the index into `edges`, column and row. (L, samples, 3): colours, going outwards.
    """
    lines, colours = np.empty((len(edges), 3)), np.empty((len(edges), _SAMPLES, 3))
    rgb, depth, count = pictures.rgb, pictures.depth, 0
    for i in range(len(edges)):
        point = move(pose, edges[i, 0], edges[i, 1], edges[i, 2])
        x, y = project(pictures, point)
        dx, dy = edges[i, 3] * step, edges[i, 4] * step
        if not is_inside(rgb, x, y) or 0 < depth_at(depth, x + dx, y + dy) < point[2] - clearance:
            continue
        for sample in range(_SAMPLES):
            colour = colour_at(rgb, x + (sample - REACH) * dx, y + (sample - REACH) * dy)
            for channel in range(3):
                colours[count, sample, channel] = colour[channel]
        lines[count, 0], lines[count, 1], lines[count, 2] = i, x, y
        count += 1
    return lines[:count], colours[:count]


@helper
def contrast(colours: np.ndarray, line: int, gap: int) -> float:
    """Between samples `gap` and `gap + 1`, relative to their brightness as in the pencil filter."""
    change, brightness = 0.0, 120.0
    for channel in range(3):
        inner, outer = colours[line, gap, channel], colours[line, gap + 1, channel]
        change += abs(outer - inner)
        brightness += max(inner, outer)
    return change / brightness


@helper
def _middle(colours: np.ndarray, line: int, gap: int) -> float:
    """Where the change of colour in and beside a gap is half done.

    `contrast` would not do: it is greater on the dark side, and so makes dark things smaller.
    """
    total, moment = 1e-9, 0.0
    for near in range(gap - 1, gap + 2):
        change = 0.0
        for channel in range(3):
            own = colours[line, gap + 1, channel] - colours[line, gap, channel]
            change += own * (colours[line, near + 1, channel] - colours[line, near, channel])
        total += max(change, 0.0)
        moment += max(change, 0.0) * (near - gap)
    return gap + moment / total


@helper
def _bin(colours: np.ndarray, line: int, sample: int) -> int:
    index = 0
    for channel in range(3):
        index = index * _BINS + int(math.sqrt(colours[line, sample, channel]) * (_BINS / 16))
    return index


@kernel
def _colour_counts(edges: np.ndarray, lines: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """How often each colour occurs just inside the outline, and just outside it."""
    counts = np.ones((_BINS**3, 2), np.float32)
    for line in range(len(lines)):
        if edges[int(lines[line, 0]), 5]:
            for sample in range(REACH - 1):
                counts[_bin(colours, line, sample), 0] += 1
                counts[_bin(colours, line, _SAMPLES - 1 - sample), 1] += 1
    return counts


@kernel
def match_edges(
    pictures: FrameArrays,
    edges: np.ndarray,
    pose: np.ndarray,
    step: float,
    clearance: float,
    guide: SilhouettePrior,
) -> np.ndarray:
    """(L, 4): the index into `edges`, the column and row of its match, and the match's weight."""
    lines, colours = read_lines(pictures, edges, pose, step, clearance)
    counts = _colour_counts(edges, lines, colours)
    matches, is_guided = np.empty((len(lines), 4)), len(guide.silhouette) > 0
    strength, odds = np.empty(_SAMPLES - 1), np.empty(_SAMPLES - 1)
    for line in range(len(lines)):
        edge = int(lines[line, 0])
        sides, best, total = 1.0, 1, 0.0
        x, y, nx, ny = lines[line, 1], lines[line, 2], edges[edge, 3], edges[edge, 4]
        for gap in range(_SAMPLES - 1):
            if edges[edge, 5]:
                # The odds that the samples up to this gap are the object's and the rest are not.
                colour = _bin(colours, line, gap)
                inner = counts[colour, 0] / (counts[colour, 0] + counts[colour, 1])
                sides *= (0.25 + inner) / (1.25 - inner)
                if is_guided:
                    away = (gap - REACH) * step
                    sides *= inside_odds(guide, x + away * nx, y + away * ny, step)
            strength[gap] = contrast(colours, line, gap)
            nearness = 1 / (1 + ((gap + 0.5 - REACH) / 3) ** 2)
            odds[gap] = sides * nearness * (min(strength[gap], 0.25) ** 2 + 1e-4)
            total += odds[gap]
            if 0 < gap < _SAMPLES - 2 and odds[gap] >= odds[best]:
                best = gap
        best = min(max(round(_middle(colours, line, best)), 1), _SAMPLES - 3)
        peak, offset = strength[best], (_middle(colours, line, best) + 0.5 - REACH) * step
        certainty = (odds[best - 1] + odds[best] + odds[best + 1]) / total
        weight = certainty**2 * peak**2 / (peak**2 + 0.03**2) * (1 + edges[edge, 5]) / 2
        if is_guided:
            inside = offset - edges[edge, 5] * _INSIDE / guide.placing[0]
            weight *= chance_seen(guide, x + inside * nx, y + inside * ny)
        matches[line] = float(edge), x + offset * nx, y + offset * ny, weight
    return matches


@kernel
def add_edge_term(
    system: np.ndarray,
    pictures: FrameArrays,
    edges: np.ndarray,
    matches: np.ndarray,
    pose: np.ndarray,
    centre: Triple,
    step: float,
    offset: np.ndarray,
) -> None:
    """Pull each edge point along its normal to its match.

    Colour is never registered to depth exactly, so with depth the matches may all be shifted
    alike. `offset` is that shift in pixels, and is updated in place.
    """
    pulls, spread, total = np.empty((len(matches), 8)), 0.0, 1e-9
    for i in range(len(matches)):
        edge = int(matches[i, 0])
        x, y, z = move(pose, edges[edge, 0], edges[edge, 1], edges[edge, 2])
        column, row = project(pictures, (x, y, z))
        nx, ny = edges[edge, 3], edges[edge, 4]
        error = nx * (matches[i, 1] - column) + ny * (matches[i, 2] - row)
        gx, gy = nx * pictures.fx / z, ny * pictures.fy / z
        gz, misfit = -(gx * x + gy * y) / z, abs(error - nx * offset[0] - ny * offset[1])
        arm = x - centre[0], y - centre[1], z - centre[2]
        for k, value in enumerate((*arm, gx, gy, gz, error, misfit)):
            pulls[i, k] = value
        spread += matches[i, 3] * misfit
        total += matches[i, 3]
    noise, own = max(spread / total, 0.4 * step), np.zeros((6, 7))
    for i in range(len(matches)):
        weight = _INDEPENDENT / max(len(edges), 100) * matches[i, 3] / noise**2
        weight /= (1 + (pulls[i, 7] / (2 * noise)) ** 2) ** 2
        arm, along = (
            (pulls[i, 0], pulls[i, 1], pulls[i, 2]),
            (pulls[i, 3], pulls[i, 4], pulls[i, 5]),
        )
        add_residual(own, arm, along, pulls[i, 6], weight)
    if len(pictures.depth):
        across, down = marginalise_offset(own, _MISREGISTRATION * centre[2])
        offset[0], offset[1] = across * pictures.fx / centre[2], down * pictures.fy / centre[2]
    system += own
