"""Shapes that leave directions free, and weak depth. Refinement needs no trained network."""

import math
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scenery import CAMERA, box, photo, standing, untrained, viewpoint

from synpo_ros import Estimator, Tracker
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.hypothesis_groups import group_hypotheses
from synpo_ros.evaluation.pose_errors import nudge, pose_error
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import about_point
from synpo_ros.geometry.transforms import (
    make_pose,
    rotation_angle,
    rotation_from_vector,
    transform_points,
)
from synpo_ros.synthesis.sensor import sense_depth


def test_one_flat_face_leaves_three_directions_free():
    estimator = Estimator(untrained(box(1.2, 1.0, 0.05)), min_score=0)
    rgb, depth = np.full((480, 640, 3), 128, np.uint8), np.full((480, 640), 0.5, np.float32)
    depth += np.random.default_rng(0).normal(0, 0.0005, depth.shape).astype(np.float32)
    found = estimator.refine("part", make_pose(np.eye(3), [0.01, 0.02, 0.53]), rgb, CAMERA, depth)
    assert found.pose[:3, 3] == pytest.approx([0.01, 0.02, 0.525], abs=5e-4)
    spread = np.sqrt(np.diag(found.covariance))
    assert spread[[0, 1, 5]].min() > 0.1
    assert spread[[2, 3, 4]].max() < 0.01


def test_a_flat_part_in_smeared_depth():
    plate = box(0.09, 0.05, 0.004)
    model, to_camera = untrained(plate), viewpoint(elevation=1.3)
    estimator = Estimator(model, min_score=0)
    for seed in range(8):
        rng, pose = np.random.default_rng(seed), standing(plate, turn=seed)
        rgb, depth = photo([(plate, pose)], to_camera)
        depth, truth = sense_depth(rng, depth, CAMERA.fx, stereo=True), to_camera @ pose
        start = nudge(rng, truth, plate.centre, math.radians(5), 0.004)
        error = np.linalg.inv(truth) @ estimator.refine("part", start, rgb, CAMERA, depth).pose
        assert np.linalg.norm(error[:2, 3]) < 0.001
        assert abs(math.degrees(math.atan2(error[1, 0], error[0, 0]))) < 1


def test_a_far_origin_changes_only_the_frame():
    near = box(0.08, 0.05, 0.03)
    far = Mesh(near.vertices + np.array([0.3, -0.2, 0.1]), near.faces)
    model, truth = untrained(far), viewpoint() @ standing(far)
    rgb, depth = photo([(far, standing(far))], noise=0)
    start = nudge(np.random.default_rng(0), truth, far.centre, 0.2, 0.008)
    found = Estimator(model).refine("part", start, rgb, CAMERA, depth)
    assert pose_error(model, found.pose, truth)[0] < 0.001
    assert np.trace(found.covariance[:3, :3]) > (0.3 * 0.002) ** 2


@pytest.mark.parametrize("round_part", [False, True])
def test_a_still_symmetric_part_neither_flips_nor_spins(round_part):
    can = trimesh.creation.cylinder(0.03, 0.08, sections=64)
    mesh = Mesh(np.array(can.vertices), can.faces.astype(np.int32))
    mesh = mesh if round_part else box(0.08, 0.05, 0.03)
    tracker, truth = Tracker(Estimator(untrained(mesh))), viewpoint() @ standing(mesh)
    (rgb, exact), poses = photo([(mesh, standing(mesh))]), []
    for index in range(50):
        depth = sense_depth(np.random.default_rng(index), exact, CAMERA.fx, stereo=False)
        start = None if index else [("part", truth)]
        (found,) = tracker.update(rgb, CAMERA, depth, index / 30, start_poses=start)
        poses.append(found.pose)
    assert np.degrees(rotation_angle(np.array(poses), poses[0])).max() < 2
    assert np.linalg.norm(transform_points(np.linalg.inv(truth), poses[-1][:3, 3])) < 0.002
    axis = truth[:3, 2]
    assert (axis @ found.covariance[3:, 3:] @ axis > 1) == round_part


def printed_can(plain=False):
    """Off the origin, with a dark top and, unless it is plain, coloured fields around it."""
    can = trimesh.creation.cylinder(0.03, 0.08, sections=64).subdivide().subdivide()
    x, y, z = can.vertices.T
    fields = (np.arctan2(y, x) / np.pi * 4 + 4).astype(int) % 8 + 8 * (z > 0)
    label = np.random.default_rng(0).integers(30, 255, (16, 3))[fields]
    label = np.where(x[:, None] > 0.02, 120, [255] * 3) if plain else label
    label[z > 0.03] = 30
    return Mesh(can.vertices + (0.2, 0, 0), can.faces.astype(np.int32), label.astype(np.uint8))


def spun(mesh, pose, angle):
    return pose @ about_point(rotation_from_vector([0, 0, angle]), mesh.centre)


def test_a_tracked_can_is_held_at_the_turn_that_its_print_shows():
    can = printed_can()
    tracker, truth = Tracker(Estimator(untrained(can))), viewpoint() @ standing(can)
    rgb, depth = photo([(can, standing(can))], noise=0)
    for index in range(50):
        start = None if index else [("part", spun(can, truth, 0.4))]
        (found,) = tracker.update(rgb, CAMERA, depth, index / 30, start_poses=start)
        assert np.degrees(rotation_angle(found.pose, truth)) < 5
    assert truth[:3, 2] @ found.covariance[3:, 3:] @ truth[:3, 2] < 0.05


def test_doubt_about_a_printed_can_s_spin_goes_into_the_covariance():
    can = printed_can(plain=True)
    on_table = standing(can, turn=np.pi / 2)  # its only mark faces away
    estimator, truth = Estimator(untrained(can)), viewpoint() @ on_table
    rgb, depth = photo([(can, on_table)], noise=0)
    found = estimator.refine("part", spun(can, truth, 0.2), rgb, CAMERA, depth)
    assert found.score > 0.8
    assert truth[:3, 2] @ found.covariance[3:, 3:] @ truth[:3, 2] > 0.15

    obj, frame = estimator.for_object("part"), Frame(rgb, CAMERA, depth, estimator.settings)
    assert obj.spin.symmetry.centre[:2] == pytest.approx([0.2, 0], abs=1e-3)

    def score_against(turn):
        rival = truth @ about_point(rotation_from_vector(turn), can.centre)
        tied = [replace(obj.refine(frame, pose), log_odds=5.0) for pose in (truth, rival)]
        return group_hypotheses(frame, tied)[0].score

    assert score_against([0, 0, 2.0]) > 0.9
    assert score_against([math.pi, 0, 0]) < 0.5


def test_colour_that_is_off_the_depth_hardly_moves_the_pose():
    brick = box(0.08, 0.05, 0.04)
    model, truth = untrained(brick), viewpoint() @ standing(brick)
    rgb, depth = photo([(brick, standing(brick))])
    found = Estimator(model).refine("part", truth, np.roll(rgb, 3, axis=1), CAMERA, depth)
    assert pose_error(model, found.pose, truth)[0] < 0.0005  # three pixels are 2.5 mm here
