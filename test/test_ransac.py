"""RANSAC on labels that are made from the true pose, so that no network takes part."""

from dataclasses import replace

import numpy as np
import pytest
from scenery import CAMERA, demo_model

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.pose_metric import PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.propose.minimal_solvers import align
from synpo_ros.estimation.propose.region_solver import RegionSolver
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.geometry.transforms import invert, make_pose, random_rotations, transform_points
from synpo_ros.geometry.zoom import pixel_rays
from synpo_ros.networks.region_table import REGIONS, RegionTable
from synpo_ros.rendering.raster import render_depth

MODEL = demo_model()
DIAMETER, STRIDE = MODEL.mesh.diameter, 6


def solve(sensor, seed, wrong_share):
    """The poses that RANSAC finds when that share of the labels is random, and the true pose."""
    rng = np.random.default_rng(seed)
    (rotation,), centre = random_rotations(rng, 1), np.array([0.8, -0.5, 5]) * DIAMETER
    truth = make_pose(rotation, centre - rotation @ MODEL.mesh.centre)
    depth = render_depth(MODEL.mesh, truth, CAMERA)
    pixels = STRIDE * np.argwhere(depth[::STRIDE, ::STRIDE])[:, ::-1]
    rays, count = pixel_rays(pixels, CAMERA), len(pixels)
    points = rays * depth[pixels[:, 1], pixels[:, 0], None]

    anchors = RegionTable.from_arrays(MODEL.arrays).anchors[:, 0]
    gaps = np.linalg.norm(transform_points(invert(truth), points)[:, None] - anchors, axis=2)
    is_wrong = rng.random(count) < wrong_share
    labels = np.where(is_wrong, rng.integers(REGIONS, size=count), gaps.argmin(1))
    if sensor == "rgb":  # the cells lie at the distance that their scale suggests, here 15% too far
        points = rays * 1.15 * centre[2]
    areas = (STRIDE * points[:, 2] / CAMERA.fx / DIAMETER) ** 2
    chances, ones = np.eye(REGIONS, dtype=np.float32)[labels], np.ones(count)
    cells = Cells(pixels.astype(float), points, areas, ones, chances, np.full(count, -1))

    model = replace(MODEL, settings=replace(MODEL.settings, sensor=sensor))
    metric = PoseMetric(MODEL.mesh.vertices, DIAMETER, MODEL.symmetry)
    solver = RegionSolver(model, Surface.from_arrays(MODEL.arrays), metric)
    return solver.solve(cells, rng.permutation(count), count), truth


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("sensor", "diameters", "degrees"), [("rgbd", 0.04, 5), ("rgb", 0.4, 20)])
def test_the_pose_is_found_though_many_labels_are_wrong(sensor, diameters, degrees, seed):
    poses, truth = solve(sensor, seed, wrong_share=0.4)
    # Rays alone leave a mirror-image tilt open, so refinement is given up to three poses.
    assert 1 <= len(poses) <= (1 if sensor == "rgbd" else 3)
    metres, radians = min((pose_error(MODEL, pose, truth) for pose in poses), key=lambda x: x[1])
    assert metres < diameters * DIAMETER
    assert np.degrees(radians) < degrees


@pytest.mark.parametrize("sensor", ["rgbd", "rgb"])
def test_random_labels_give_no_pose(sensor):
    assert [solve(sensor, seed, wrong_share=1)[0] for seed in range(5)] == [[]] * 5


def test_the_same_labels_give_the_same_poses():
    first, second = (solve("rgbd", 0, wrong_share=0.4)[0] for _ in range(2))
    assert len(first) > 0
    assert np.array_equal(first, second)


def test_three_points_in_line_still_give_a_rotation():
    model, pose = np.outer([0.0, 1, 3], [0, 0, 0.01]), np.eye(4)
    seen = np.outer([0.0, 1, 3], [0.01, 0, 0]) + (0, 0, 0.5)
    align.py_func(model, seen, pose)
    assert pose[:3, :3] @ pose[:3, :3].T == pytest.approx(np.eye(3), abs=1e-6)
    assert model @ pose[:3, :3].T + pose[:3, 3] == pytest.approx(seen)
