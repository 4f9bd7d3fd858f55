"""Samples a render and the frame on one grid, which follows the silhouette's oriented box."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays, colour_at, depth_at, is_inside
from synpo_ros.estimation.common.surface import Paint, ProxyMesh, paint_at
from synpo_ros.geometry.vectors import move_back, turn
from synpo_ros.jit import kernel
from synpo_ros.networks.verifier_coding import SIDE
from synpo_ros.rendering.raster import place_vertices, rasterise

GRID = 2 * SIDE
_ANGLES = 24
# The margin around the silhouette: a share of its own extent, and one of the diameter.
_MARGIN, _LEAST_MARGIN = 0.08, 0.065


class Box(NamedTuple):
    """A rectangle on the plane z = 1, whose longer side runs along (cosine, sine).

    Attributes:
        left, top: The first sample, along and across that direction.
        along, across: The steps between samples.
    """

    cosine: float
    sine: float
    left: float
    top: float
    along: float
    across: float


class Rendered(NamedTuple):
    """The object on the grid. Outside its silhouette, `depth` and the rest are 0.

    Attributes:
        normals: (3, GRID, GRID) in the optical frame, facing the camera.
        colours: (3, GRID, GRID) from 0 to 255; all 0 if the mesh has no colours.
    """

    depth: np.ndarray
    normals: np.ndarray
    colours: np.ndarray


class Measured(NamedTuple):
    """The frame on the grid: depth, (3, GRID, GRID) colours, and which samples it contains."""

    depth: np.ndarray
    colours: np.ndarray
    inside: np.ndarray


@kernel
def oriented_box(mesh: ProxyMesh, pose: np.ndarray, distance: float) -> Box:
    """The least rectangle around the silhouette, with a margin, so that a long part fills it."""
    placed = place_vertices(mesh.vertices, pose, np.array([1.0, 1.0, 0.0, 0.0]))
    margin, least = _LEAST_MARGIN * mesh.diameter / distance, np.inf
    box = Box(1.0, 0.0, 0.0, 0.0, 1.0, 1.0)
    for step in range(_ANGLES):
        cosine, sine = (
            math.cos(step * math.pi / 2 / _ANGLES),
            math.sin(step * math.pi / 2 / _ANGLES),
        )
        left, right, top, bottom = np.inf, -np.inf, np.inf, -np.inf
        for i in range(len(placed)):
            x = cosine * placed[i, 3] + sine * placed[i, 4]
            y = cosine * placed[i, 4] - sine * placed[i, 3]
            left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
        if (right - left) * (bottom - top) < least:
            least = (right - left) * (bottom - top)
            if right - left < bottom - top:
                cosine, sine, left, right, top, bottom = -sine, cosine, top, bottom, -right, -left
            along = ((right - left) * (1 + 2 * _MARGIN) + 2 * margin) / GRID
            across = ((bottom - top) * (1 + 2 * _MARGIN) + 2 * margin) / GRID
            left, top = left + right - (GRID - 1) * along, top + bottom - (GRID - 1) * across
            box = Box(cosine, sine, left / 2, top / 2, along, across)
    return box


@kernel
def render_on_grid(mesh: ProxyMesh, paint: Paint, pose: np.ndarray, box: Box) -> Rendered:
    # The grid is the image of a camera that is rolled about its axis and has oblong pixels.
    rolled = pose.copy()
    for column in range(4):
        rolled[0, column] = box.cosine * pose[0, column] + box.sine * pose[1, column]
        rolled[1, column] = box.cosine * pose[1, column] - box.sine * pose[0, column]
    lens = np.array([1 / box.along, 1 / box.across, -box.left / box.along, -box.top / box.across])
    depth, face_ids = np.zeros((GRID, GRID), np.float32), np.full((GRID, GRID), -1, np.int32)
    rasterise(place_vertices(mesh.vertices, rolled, lens), mesh.faces, lens, depth, face_ids, 0)
    normals, colours = np.zeros((3, GRID, GRID), np.float32), np.zeros((3, GRID, GRID), np.float32)
    for row in range(GRID):
        for column in range(GRID):
            face = face_ids[row, column]
            if face < 0:
                continue
            z = 1.0 / depth[row, column]
            x, y, depth[row, column] = box.left + column * box.along, box.top + row * box.across, z
            normal = turn(
                rolled, mesh.normals[face, 0], mesh.normals[face, 1], mesh.normals[face, 2]
            )
            side = -1.0 if normal[0] * x + normal[1] * y + normal[2] > 0 else 1.0
            for axis in range(3):
                normals[axis, row, column] = side * normal[axis]
            if len(paint.colours):
                colour = paint_at(paint, move_back(rolled, (x * z, y * z, z)))
                for channel in range(3):
                    colours[channel, row, column] = colour[channel]
    return Rendered(depth, normals, colours)


@kernel
def sample_on_grid(arrays: FrameArrays, box: Box, offset: np.ndarray) -> Measured:
    """`offset` is how many pixels the colour image is from the depth."""
    depth, colours = np.empty((GRID, GRID), np.float32), np.empty((3, GRID, GRID), np.float32)
    inside = np.empty((GRID, GRID), np.bool_)
    for row in range(GRID):
        for column in range(GRID):
            along, across = box.left + column * box.along, box.top + row * box.across
            x = (box.cosine * along - box.sine * across) * arrays.fx + arrays.cx
            y = (box.sine * along + box.cosine * across) * arrays.fy + arrays.cy
            inside[row, column] = is_inside(arrays.rgb, x, y)
            depth[row, column] = depth_at(arrays.depth, x, y)
            colour = colour_at(arrays.rgb, x + offset[0], y + offset[1])
            for channel in range(3):
                colours[channel, row, column] = colour[channel]
    return Measured(depth, colours, inside)
