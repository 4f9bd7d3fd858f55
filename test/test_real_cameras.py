"""A real frame, as other cameras and worse depth sensors would have given it."""

import cv2
import numpy as np
import pytest

from synpo_ros import Camera, Estimator
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.evaluation.metrics import add_error
from synpo_ros.geometry.camera import intrinsic_matrix
from synpo_ros.rendering.raster import render_depth


@pytest.fixture(scope="module")
def estimator(driller_model):
    return Estimator(driller_model, device="cpu")


@pytest.fixture(scope="module")
def frame(real_data):
    return BopDataset(real_data / "lm" / "test" / "000008").frames[3]


def error_of(estimator, frame, rgb, camera, depth):
    (found,) = estimator.estimate(rgb, camera, depth)
    return add_error(
        next(iter(estimator.models.values())).mesh.vertices, found.pose, frame.labels[0].pose
    )


@pytest.mark.parametrize(
    "other",
    [
        Camera(intrinsic_matrix(1100, 1100, 640, 360), 1280, 720),
        Camera(intrinsic_matrix(300, 300, 212, 120), 424, 240),
        Camera(intrinsic_matrix(600, 500, 150, 400), 640, 480),
        Camera(intrinsic_matrix(570, 570, 120, 380), 640, 480, [-0.3, 0.1, 0.002, 0.001, 0]),
        Camera(intrinsic_matrix(570, 570, 320, 240), 640, 480, [0.05, 0, 0, 0], "equidistant"),
    ],
)
def test_another_camera_gives_the_same_accuracy(estimator, frame, other):
    rgb, camera, depth = frame.read()
    pixels = np.indices((other.width, other.height), np.float32).T.reshape(-1, 1, 2)
    lens = cv2.fisheye if other.model == "equidistant" else cv2
    source = lens.undistortPoints(pixels, other.K, other.distortion, P=camera.K)
    source = source.reshape(other.height, other.width, 2)
    seen = cv2.remap(rgb, source, None, cv2.INTER_LINEAR)
    sensed = cv2.remap(depth, source, None, cv2.INTER_NEAREST)
    usual = error_of(estimator, frame, rgb, camera, depth)
    assert error_of(estimator, frame, seen, other, sensed) < usual + 0.002


def test_nan_and_infinity_are_no_reading(estimator, frame):
    rgb, camera, depth = frame.read()
    draws = np.random.default_rng(0).integers(0, 30, depth.shape)
    broken = np.select([draws == 0, draws == 1, draws == 2], [np.nan, np.inf, -np.inf], depth)
    error = error_of(estimator, frame, rgb, camera, broken)
    assert error == error_of(estimator, frame, rgb, camera, np.where(draws < 3, 0, depth))
    assert error < 0.015


def test_no_pose_is_invented_where_there_is_no_depth(estimator, frame):
    rgb, camera, depth = frame.read()
    covered = (
        render_depth(next(iter(estimator.models.values())).mesh, frame.labels[0].pose, camera) > 0
    )
    depth[cv2.dilate(covered.astype(np.uint8), np.ones((9, 9), np.uint8)) > 0] = 0
    assert estimator.estimate(rgb, camera, depth) == []
    assert estimator.estimate(rgb, camera, np.zeros_like(depth)) == []
