"""Poses from which to refine, such as a search or a tracker would come up with."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from synpo_ros.estimation.common.view import take_view
from synpo_ros.evaluation.pose_errors import nudge
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, transform_points
from synpo_ros.synthesis.subject import any_rotation
from synpo_ros.synthesis.tiles import Tile
from synpo_ros.training.verifier.parts import Part

_ORIGIN = np.zeros(3)
_QUARTER_TURNS = Rotation.create_group("O").as_matrix()


def start_near(rng: np.random.Generator, truth: np.ndarray, reach: float) -> np.ndarray:
    """Nearly right. `reach` is 1 for the errors of a search with depth."""
    error = reach * rng.random()
    return nudge(rng, truth, _ORIGIN, error * math.radians(15), error * 0.09)


def _nearest_middle(part: Part, pose: np.ndarray) -> np.ndarray:
    """The middle of the nearer half of the visible surface."""
    seen = transform_points(pose, take_view(part.surface.rough, pose, 40, False).points)
    return seen[seen[:, 2] <= np.median(seen[:, 2])].mean(0) if len(seen) else pose[:3, 3]


def mistaken(rng: np.random.Generator, part: Part, truth: np.ndarray) -> np.ndarray:
    """Flipped, with another face where one shows, slid along its length, or far off."""
    kind = rng.random()
    if kind < 0.4:
        return truth @ part.flips[rng.integers(len(part.flips))]
    if kind < 0.65:
        turned = truth @ make_pose(_QUARTER_TURNS[rng.integers(len(_QUARTER_TURNS))], _ORIGIN)
        turned[:3, 3] += _nearest_middle(part, truth) - _nearest_middle(part, turned)
        return turned
    if kind < 0.85:
        return truth @ make_pose(np.eye(3), part.axes[:, rng.integers(2)] * rng.normal(0, 0.3))
    return nudge(rng, truth, _ORIGIN, rng.uniform(0.4, 2), rng.uniform(0, 0.3))


def start_on_clutter(rng: np.random.Generator, part: Part, tile: Tile) -> np.ndarray | None:
    """Laid along whatever stands out at some place, as a rim or a box's edge does."""
    step, camera = max(round(tile.aim[2] / 20), 1), tile.camera
    rows, columns = np.nonzero(tile.depth[::step, ::step] > 0)
    if len(rows) < 20:
        return None
    rows, columns = rows * step, columns * step
    rays = np.column_stack([columns - camera.cx, rows - camera.cy, np.full(len(rows), camera.fx)])
    points = rays * tile.depth[rows, columns, None] / camera.fx
    middle = np.hypot(columns - camera.width / 2, rows - camera.height / 2) < 0.3 * camera.width
    if not middle.any():
        return None
    seeds = rng.choice(points[middle], rng.integers(1, 6))
    seed = seeds[seeds[:, 2].argmin()]
    near = points[np.linalg.norm(points - seed, axis=1) < rng.uniform(0.25, 0.55)]
    near = near[near[:, 2] < seed[2] + math.exp(rng.uniform(-3, -0.5))]
    if len(near) < 4 or seed[2] < 1.5:
        return None
    axes = np.linalg.eigh(np.cov(near.T))[1][:, ::-1] * rng.choice([-1, 1], 3)
    axes[:, 2] *= np.linalg.det(axes) * np.linalg.det(part.axes)
    angle = float(rng.choice([0, 0, math.pi / 2, rng.uniform(0, math.pi)]))
    roll = rotation_from_vector([angle, 0, 0])
    rotation = axes @ roll @ part.axes.T if rng.random() < 0.8 else any_rotation(rng)
    pose = make_pose(rotation, near.mean(0))
    seen = take_view(part.surface.rough, pose, 30, False).points
    if not len(seen):
        return None
    return make_pose(rotation, 2 * near.mean(0) - transform_points(pose, seen).mean(0))
