"""Labelled edge views to learn from, and the faults of real ones."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from synpo_ros.domain.edge_images import EdgeView, photo_view
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import make_pose, transform_points
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.rendering.raster import render_depth
from synpo_ros.rendering.ridgelines import find_ridgelines, visible_ridgelines
from synpo_ros.rendering.scene import Body, Scene, render
from synpo_ros.synthesis.scenes import random_layout, stage
from synpo_ros.synthesis.sensor import simulate_camera
from synpo_ros.synthesis.subject import Subject, any_rotation
from synpo_ros.synthesis.views import ZOOM_DISTANCES

# The paper's positions for a part 10 cm across: the mean, the variances, and those of a redraw.
_MEAN_POSITION = np.array([0.0, 0.0, 0.6])
_VARIANCES, _REDRAWN_VARIANCES = (0.15, 0.08, 0.2), (0.05, 0.03, 0.1)
_LEAST_VISIBLE = 0.6


class LabelledView(NamedTuple):
    """`pose` is in the frame of the view's camera."""

    view: EdgeView
    pose: np.ndarray


ViewSource = Callable[[np.random.Generator], LabelledView]


def paper_pose(rng: np.random.Generator, mesh: Mesh, camera: Camera, scale: float) -> np.ndarray:
    """From the paper's distribution with lengths times `scale`, wholly inside the frame."""
    variances = _VARIANCES
    while True:
        rotation = any_rotation(rng)
        centre = scale * rng.normal(_MEAN_POSITION, np.sqrt(variances))
        pose, variances = make_pose(rotation, centre - rotation @ mesh.centre), _REDRAWN_VARIANCES
        if centre[2] > mesh.diameter:
            pixels = camera.project(transform_points(pose, mesh.vertices))
            if pixels.min() >= 0 and (pixels.max(0) < (camera.width, camera.height)).all():
                return pose


class CadEdges:
    """Draws a mesh's visible ridgelines and its exact mask."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.ridgelines = mesh, find_ridgelines(mesh)

    def view(self, pose: np.ndarray, camera: Camera) -> EdgeView:
        depth = render_depth(self.mesh, pose, camera)
        segments = visible_ridgelines(self.ridgelines, pose, camera, depth)
        return EdgeView(camera, segments, 255 * (depth > 0).view(np.uint8))


def scene_view(rng: np.random.Generator, subject: Subject, side: int) -> LabelledView:
    """CG edges: the segments in a photo-like zoom on the object among clutter, in any light."""
    while True:
        distance = subject.diameter * math.exp(rng.uniform(*np.log(ZOOM_DISTANCES)))
        staged = stage(rng, subject, random_layout(rng), np.array([0, 0, distance]))
        points = transform_points(staged.poses[0], subject.contact_points + subject.centre)
        zoom = Zoom.around(points, side)
        bodies = [Body(b.shape, zoom.from_optical(b.pose), b.material) for b in staged.scene.bodies]
        # Drawn finer than the camera sees it, which may be far coarser than the zoom.
        seen = round(side * math.exp(rng.uniform(-0.8, 0)))
        fine = zoom.camera.resized(3 * seen // 2, 3 * seen // 2)
        picture = render(Scene(bodies, staged.scene.lighting), fine)
        mask = (picture.body_ids == 0).view(np.uint8)
        whole = render_depth(subject.shape.mesh, bodies[0].pose, fine)
        if np.count_nonzero(mask) > _LEAST_VISIBLE * np.count_nonzero(whole):
            break
    rgb = simulate_camera(rng, cv2.resize(picture.rgb, (seen, seen), interpolation=cv2.INTER_AREA))
    rgb, mask = cv2.resize(rgb, (side, side)), cv2.resize(255 * mask, (side, side))
    return LabelledView(photo_view(rgb, zoom.camera, mask), bodies[0].pose)


def drop_edges(rng: np.random.Generator, view: EdgeView) -> EdgeView:
    """Edge dropout: some lines go missing and others fall short, as a detector's do."""
    segments = view.segments[rng.random(len(view.segments)) > 0.4 * rng.random() ** 2]
    cuts = rng.uniform(0, 0.4, (len(segments), 2, 1)) * (rng.random((len(segments), 2, 1)) < 0.15)
    return replace(view, segments=segments + cuts * (segments[:, ::-1] - segments))


def roughen_mask(rng: np.random.Generator, view: EdgeView) -> EdgeView:
    """The mask as a coarse network predicts it: rounded, too fat or thin, with bites and lumps."""
    size, blur = view.mask.shape[::-1], math.sqrt(np.count_nonzero(view.mask)) / 10 + 1
    coarse = tuple(max(round(length / blur), 2) for length in size)
    shares: np.ndarray = cv2.resize(view.mask, coarse, interpolation=cv2.INTER_AREA)
    shares = shares.astype(np.float32) / 255
    shares = cv2.GaussianBlur(shares, (0, 0), rng.uniform(0.4, 1.2))
    lumps = rng.standard_normal((coarse[1] // 3 + 1, coarse[0] // 3 + 1), np.float32)
    strength = rng.uniform(0, 0.3) * np.minimum(20 * shares, 1)
    shares = shares + cv2.resize(lumps, coarse, interpolation=cv2.INTER_CUBIC) * strength
    inside = cv2.resize(shares, size) > rng.uniform(0.3, 0.65)
    return replace(view, mask=255 * inside.view(np.uint8))
