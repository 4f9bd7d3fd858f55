"""Poses drawn over a picture."""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.rendering.raster import render_depth

Colour = tuple[int, int, int]
PALETTE: list[Colour] = [
    (0, 255, 120),
    (255, 200, 0),
    (0, 200, 255),
    (255, 90, 220),
    (255, 130, 50),
]
_AXES = {"x": (255, 50, 50), "y": (40, 220, 40), "z": (70, 120, 255)}
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_poses(
    rgb: np.ndarray, camera: Camera, poses: Sequence[tuple[Mesh, np.ndarray, str]]
) -> np.ndarray:
    """A copy of the image, undistorted, with each (mesh, pose, label)'s outline, axes and label."""
    picture, _, camera = camera.undistort(rgb, None)
    picture = picture.copy()
    colours = [PALETTE[index % len(PALETTE)] for index in range(len(poses))]
    corners = [draw_outline(picture, camera, m, p, c) for (m, p, _), c in zip(poses, colours)]
    for (mesh, pose, label), colour, corner in zip(poses, colours, corners):
        if corner is not None:
            draw_axes(picture, camera, pose, 0.35 * mesh.diameter)
            draw_text(picture, label, corner, colour)
    return picture


def image_window(
    mesh: Mesh, poses: Sequence[np.ndarray], camera: Camera
) -> tuple[int, int, int, int] | None:
    """x, y, width and height of the part of the image that holds the mesh in all the poses."""
    points = np.concatenate([transform_points(pose, mesh.vertices) for pose in poses])
    size = np.array([camera.width, camera.height])
    if points[:, 2].min() <= 0:
        return (0, 0, camera.width, camera.height) if points[:, 2].max() > 0 else None
    pixels = np.ascontiguousarray(camera.project(points).T)
    low, high = np.clip([pixels.min(1) - 2, pixels.max(1) + 3], 0, size).astype(int).tolist()
    width, height = high[0] - low[0], high[1] - low[1]
    return (low[0], low[1], width, height) if width and height else None


def draw_outline(
    picture: np.ndarray, camera: Camera, mesh: Mesh, pose: np.ndarray, colour: Colour
) -> tuple[int, int] | None:
    """Draw the silhouette and inner steps; return their upper left corner, None if out of view."""
    window = image_window(mesh, [pose], camera)
    if window is None:
        return None
    x, y, width, height = window
    depth = render_depth(mesh, pose, camera.cropped(*window))
    # The Laplacian is near zero on any plane, however steep, and marks the near side of a step.
    bends = cv2.Laplacian(np.where(depth > 0, depth, depth.max() + mesh.diameter), cv2.CV_32F)
    lines = (depth > 0) & (bends > np.maximum(0.04 * mesh.diameter, 4 * depth / camera.fx))
    pen = np.ones((_thickness(picture),) * 2, np.uint8)
    picture[y : y + height, x : x + width][cv2.dilate(lines.astype(np.uint8), pen) > 0] = colour
    return x, y


def draw_axes(
    picture: np.ndarray, camera: Camera, pose: np.ndarray, length: float, named: bool = False
) -> None:
    """The pose's origin, with x red, y green and z blue."""
    points = transform_points(pose, np.vstack([np.zeros(3), np.eye(3) * length]))
    if points[:, 2].min() < 1e-3:
        return
    origin, *tips = map(tuple, np.rint(camera.project(points).clip(-3e4, 3e4)).astype(int).tolist())
    for (name, colour), tip in zip(_AXES.items(), tips):
        cv2.line(picture, origin, tip, colour, _thickness(picture) + 1, cv2.LINE_AA)
        if named:
            draw_text(picture, name, tip, colour)


def draw_text(
    picture: np.ndarray, text: str, corner: Sequence[int], colour: Colour = (255, 255, 255)
) -> None:
    """One line on a dark strip whose lower left is `corner`, moved into the picture if need be."""
    if not text:
        return
    text, pen = text.encode("ascii", "replace").decode(), _thickness(picture)
    (width, height), below = cv2.getTextSize(text, _FONT, 0.42 * pen, pen)
    width, height = width + 4, height + below + 2
    x = max(min(corner[0], picture.shape[1] - width), 0)
    y = max(min(corner[1], picture.shape[0]), height)
    picture[y - height : y, x : x + width] //= 4
    cv2.putText(picture, text, (x + 2, y - below), _FONT, 0.42 * pen, colour, pen, cv2.LINE_AA)


def contact_sheet(pictures: Sequence[np.ndarray], across: int) -> np.ndarray:
    """Pictures of one size in rows of at most `across`."""
    across = min(across, len(pictures))
    rows, (height, width) = math.ceil(len(pictures) / across), pictures[0].shape[:2]
    cells = np.full((rows * across, height + 4, width + 4, 3), 32, np.uint8)
    cells[: len(pictures), 2:-2, 2:-2] = pictures
    return np.vstack([np.hstack(list(row)) for row in np.split(cells, rows)])


def titled_sheet(pictures: Mapping[str, np.ndarray], across: int) -> np.ndarray:
    """A contact sheet of pictures by their titles, all brought to the size of the first."""
    size = next(iter(pictures.values())).shape[1::-1]
    cells = [cv2.resize(x, size, interpolation=cv2.INTER_NEAREST) for x in pictures.values()]
    for title, cell in zip(pictures, cells):
        draw_text(cell, title, (0, 0))
    return contact_sheet(cells, across)


def _thickness(picture: np.ndarray) -> int:
    return max(1, round(min(picture.shape[:2]) / 600))
