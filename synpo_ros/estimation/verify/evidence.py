"""Measures how well a frame bears out a pose: depth, free space, outline, edges and colour."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import (
    FrameArrays,
    colour_at,
    depth_at,
    depth_tolerance,
    is_inside,
    project,
    shifted,
)
from synpo_ros.estimation.common.silhouette_prior import SilhouettePrior, silhouette_at
from synpo_ros.estimation.common.surface import Paint
from synpo_ros.estimation.common.view import ShownPoints, View
from synpo_ros.estimation.refine.refinement import Fit
from synpo_ros.estimation.refine.search_lines import REACH, contrast, read_lines, sample_spacing
from synpo_ros.geometry.vectors import move, turn
from synpo_ros.jit import helper, kernel


class DepthEvidence(NamedTuple):
    """Shares of the points that the pose turns to the camera.

    Attributes:
        visible: In the frame, with nothing in front of them.
        confirmed: With a reading on them.
        closeness: How near the readings are to the points that nothing covers, from 0 to 1.
        seen_through: With a reading behind them, where the object would have blocked it.
        buried: With a reading in front, but too near for something else to be lying there.
    """

    visible: float
    confirmed: float
    closeness: float
    seen_through: float
    buried: float


class EdgeEvidence(NamedTuple):
    """Of the outline and ridgelines that nothing covers.

    Attributes:
        stepped: The share of the outline at which depth steps or bends.
        drawn: The share of the outline that lies on an edge of the image.
        missing: The share of the outline with neither.
        ridges: Above 0 as far as ridgelines lie on edges of the image, below as far as they do not.
    """

    stepped: float
    drawn: float
    missing: float
    ridges: float


@kernel
def weigh_depth(
    arrays: FrameArrays, view: View, pose: np.ndarray, diameter: float
) -> tuple[DepthEvidence, ShownPoints]:
    """The evidence, and the points that the frame shows."""
    points, normals = view.points, view.normals
    indices, pixels, count = np.empty(len(points), np.int64), np.empty((len(points), 2)), 0
    visible, read, uncovered, closeness, through, buried = 0, 0, 0, 0.0, 0.0, 0
    for i in range(len(points)):
        x, y, z = move(pose, points[i, 0], points[i, 1], points[i, 2])
        column, row = project(arrays, (x, y, z))
        if not is_inside(arrays.rgb, column, row):
            continue
        reading, error = depth_at(arrays.depth, column, row), 0.0
        if reading > 0:
            nx, ny, nz = turn(pose, normals[i, 0], normals[i, 1], normals[i, 2])
            # A surface seen aslant moves far along the ray for a small error across it.
            facing = max(abs(nx * x + ny * y + nz * z) / z, 0.3)
            error = (reading - z) * facing / depth_tolerance(arrays, z, diameter)
            read += 1
            through += min(max(error - 1.5, 0.0), 1.0)
            buried += error < -1.5 and z - reading < 0.1 * diameter
            if error > -1.5:
                uncovered += 1
                closeness += 1 / (1 + error * error) ** 2
        visible += error > -1.5
        if abs(error) < 1.5 and (reading > 0 or not arrays.has_depth):
            indices[count], pixels[count, 0], pixels[count, 1] = i, column, row
            count += 1
    total, read = max(len(points), 1), max(read, 1)
    evidence = DepthEvidence(
        visible / total, count / total, closeness / max(uncovered, 1), through / read, buried / read
    )
    return evidence, ShownPoints(indices[:count], pixels[:count])


@helper
def _step_in_depth(depth: np.ndarray, x: float, y: float, dx: float, dy: float) -> float:
    """How far, in metres, the surface on one side of (x, y) is from continuing on the other."""
    inner, near = depth_at(depth, x - 2 * dx, y - 2 * dy), depth_at(depth, x - dx, y - dy)
    far, outer = depth_at(depth, x + dx, y + dy), depth_at(depth, x + 2 * dx, y + 2 * dy)
    if min(inner, near, far, outer) == 0:
        return np.inf
    return max(abs(3 * near - 2 * inner - far), abs(3 * far - 2 * outer - near))


@kernel
def weigh_edges(arrays: FrameArrays, fit: Fit, distance: float, diameter: float) -> EdgeEvidence:
    tolerance = depth_tolerance(arrays, distance, diameter)
    pose, view, _, offset = fit
    step, edges = sample_spacing(arrays, distance, 0.06 * diameter), view.edges
    clearance = 2 * tolerance + 0.03 * diameter
    edge_ids, pixels, colours = read_lines(shifted(arrays, offset), edges, pose, step, clearance)
    stride = max(0.045 * diameter * arrays.fx / distance, 3.0)
    outline, stepped, drawn, missing, ridges, ridge_count = 0, 0.0, 0.0, 0.0, 0.0, 0
    for line in range(len(edge_ids)):
        on, inside, outside = 0.0, 0.0, 0.0
        for gap in range(REACH - 2, REACH + 2):
            on = max(on, contrast(colours, line, gap))
        for gap in range(REACH - 2):
            inside += contrast(colours, line, gap)
            outside += contrast(colours, line, 2 * REACH - 1 - gap)
        # An edge must stand out from the texture around it, or any pose would find some. Print on
        # one side only does not hide it.
        around = math.sqrt(inside * outside) / (REACH - 2)
        edge = on * on / (on * on + (2.5 * around + 0.015) ** 2)
        index = edge_ids[line]
        if not edges.on_outline[index]:
            ridges += edge - 0.4
            ridge_count += 1
            continue
        dx, dy = edges.normals[index, 0] * stride, edges.normals[index, 1] * stride
        x, y = pixels[line, 0] - offset[0], pixels[line, 1] - offset[1]
        jump = _step_in_depth(arrays.depth, x, y, dx, dy) / tolerance
        jump = min(max(jump - 0.7, 0.0), 1.0) if arrays.has_depth else 0.0
        outline += 1
        stepped += jump
        drawn += edge
        missing += (1 - jump) * (1 - edge)
    # An outline that is mostly hidden proves little, so a few points count against every pose.
    total = outline + 8
    return EdgeEvidence(
        (stepped + 1) / (outline + 1),
        drawn / total,
        (missing + 4) / total,
        ridges / (ridge_count + 30),
    )


@kernel
def weigh_silhouette(arrays: FrameArrays, fit: Fit, prior: SilhouettePrior) -> float:
    """How much likelier the network finds the object just inside the outline than just outside."""
    pose, view, _, _ = fit
    total, count, reach = 0.0, 8, 1.5 / prior.scale
    points, normals, on_outline = view.edges
    for i in range(len(points)):
        if on_outline[i]:
            x, y = project(arrays, move(pose, points[i, 0], points[i, 1], points[i, 2]))
            for side in -1, 1:
                logit = silhouette_at(
                    prior, x + side * reach * normals[i, 0], y + side * reach * normals[i, 1]
                )
                total -= is_inside(arrays.rgb, x, y) * side / (1 + math.exp(-logit))
            count += 1
    return total / count


@kernel
def weigh_colour(
    rgb: np.ndarray, paint: Paint, fit: Fit, shown: ShownPoints
) -> tuple[float, float]:
    """How well the pattern of colours correlates, and how far the mean hue is off."""
    indices, pixels = shown
    if not len(paint.colours) or len(indices) < 4:
        return 0.0, 0.0
    both, means = np.empty((len(indices), 2, 3)), np.zeros((2, 3))
    _, view, _, offset = fit
    corner, shape, points = paint.corner, paint.colours.shape, view.points
    for i in range(len(indices)):
        point = indices[i]
        x = min(max(int((points[point, 0] - corner[0]) / paint.voxel_size), 0), shape[0] - 1)
        y = min(max(int((points[point, 1] - corner[1]) / paint.voxel_size), 0), shape[1] - 1)
        z = min(max(int((points[point, 2] - corner[2]) / paint.voxel_size), 0), shape[2] - 1)
        seen = colour_at(rgb, pixels[i, 0] + offset[0], pixels[i, 1] + offset[1])
        for channel in range(3):
            both[i, 0, channel] = math.log(paint.colours[x, y, z, channel] + 20.0)
            both[i, 1, channel] = math.log(seen[channel] + 20.0)
        for side in range(2):
            # Shading changes brightness far more than hue, so brightness counts for less.
            brightness = (both[i, side, 0] + both[i, side, 1] + both[i, side, 2]) / 3
            for channel in range(3):
                both[i, side, channel] -= 0.6 * brightness
                means[side, channel] += both[i, side, channel] / len(indices)
    shared, expected, observed, hue = 0.0, 0.0, 0.0, 0.0
    exposure = (means[0].sum() - means[1].sum()) / 3
    for channel in range(3):
        hue += (means[0, channel] - means[1, channel] - 0.75 * exposure) ** 2
        for i in range(len(indices)):
            a, b = both[i, 0, channel] - means[0, channel], both[i, 1, channel] - means[1, channel]
            shared, expected, observed = shared + a * b, expected + a * a, observed + b * b
    # A plain surface has no pattern to agree or to disagree with.
    floor = 3 * len(indices) * 0.1**2
    correlation = shared / math.sqrt((expected + 1e-9) * (observed + floor / 10))
    return (correlation - 0.4) * expected / (expected + floor), min(math.sqrt(hue), 1.0)
