"""Cameras and rotations."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synpo_ros import Camera, SynpoError
from synpo_ros.geometry.camera import intrinsic_matrix
from synpo_ros.geometry.transforms import (
    invert,
    make_pose,
    random_rotations,
    rotation_angle,
    rotation_between,
    rotation_from_vector,
)

K = intrinsic_matrix(610.5, 612.25, 322.5, 236.75)
D = [0.125, -0.25, 1e-05, 0.002, 0.0]
PINHOLE, LENS = Camera(K, 640, 480), Camera(K, 640, 480, D)
FLAT = K.ravel().tolist()
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def spot(camera, point):
    """An image that is bright around where the camera sees the point."""
    x, y = camera.project(point)
    rows, columns = np.indices((camera.height, camera.width))
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 32).astype(np.float32)


def centroid(image):
    moments = cv2.moments(image)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@seeded
@given(st.integers(60, 300), st.integers(60, 300))
def test_a_resized_camera_agrees_with_the_resized_image(width, height):
    camera, point = Camera(intrinsic_matrix(150, 140, 58, 47), 120, 100), np.array([0.1, -0.05, 1])
    image = cv2.resize(spot(camera, point), (width, height))
    expected = camera.resized(width, height).project(point)
    np.testing.assert_allclose(centroid(image), expected, atol=0.03)


@seeded
@given(st.integers(-50, 600), st.integers(-50, 400), st.integers(1, 900), st.integers(1, 900))
def test_crops_and_resizes_undo(x, y, width, height):
    point, crop = np.array([0.2, -0.1, 0.8]), LENS.cropped(x, y, width, height)
    np.testing.assert_allclose(crop.project(point) + (x, y), LENS.project(point))
    back = crop.resized(77, 31).resized(width, height).cropped(-x, -y, 640, 480)
    np.testing.assert_allclose(back.K, K, atol=1e-9)


@seeded
@given(st.integers(0, 10**6), st.floats(0, np.pi), st.sampled_from([-1, 1, None]))
def test_rotations_stay_proper_and_keep_their_angles(seed, angle, parallel):
    rng = np.random.default_rng(seed)
    rotation, start = random_rotations(rng, 1)[0], rng.normal(size=3)
    pose = make_pose(rotation, start)
    np.testing.assert_allclose(pose @ invert(pose), np.eye(4), atol=1e-12)
    turned = rotation_from_vector(rotation[0] * angle) @ rotation
    assert rotation_angle(turned, rotation) == pytest.approx(angle, abs=1e-6)
    end = rotation[1] if parallel is None else parallel * start / np.linalg.norm(start)
    between = rotation_between(start, end)
    np.testing.assert_allclose(between @ start / np.linalg.norm(start), end, atol=1e-7)
    assert np.linalg.det(between) == pytest.approx(1)


@pytest.mark.parametrize(
    ("distortion", "model"),
    [
        ([-0.3, 0.1, 0.002, -0.001, 0], "plumb_bob"),
        ([0.4, 0.1, 0, 0, 0, 0.7, 0.1, 0], "rational_polynomial"),
        ([0, 0, 0, 0], "equidistant"),
    ],
)
def test_undistorting_gives_the_pinhole_image_and_invents_no_depth(distortion, model):
    camera, point = Camera(K, 640, 480, distortion, model), np.array([0.4, 0.28, 1])
    image = spot(camera, point)
    depth = np.where(image > 0.3, 1, 2).astype(np.float32)
    rgb, depth, pinhole = camera.undistort(np.dstack([image * 255] * 3).astype(np.uint8), depth)
    assert pinhole == PINHOLE
    assert np.linalg.norm(camera.project(point) - pinhole.project(point)) > 10
    for seen in (rgb[..., 0].copy(), np.uint8(depth == 1)):
        np.testing.assert_allclose(centroid(seen), pinhole.project(point), atol=0.3)
    assert set(np.unique(depth)) <= {0, 1, 2}


def test_cameras_are_values():
    assert (
        len({PINHOLE, Camera(FLAT, 640, 480, [0] * 5), LENS, pickle.loads(pickle.dumps(LENS))}) == 2
    )
    with pytest.raises(ValueError, match="read-only"):
        PINHOLE.K[0, 0] = 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros((3, 3)), 640, 480), "not calibrated"),
        ((K * np.nan, 640, 480), "NaN"),
        ((intrinsic_matrix(1e-300, 600, 320, 240), 640, 480), "in pixels"),
        ((intrinsic_matrix(600, 600, 1e300, 240), 640, 480), "in pixels"),
        ((K.T, 640, 480), "fx, 0, cx"),
        ((K[:2], 640, 480), "6 numbers"),
        (("K", 640, 480), "numbers only"),
        ((K, 640.5, 480), "whole number"),
        ((K, 9000, 480), "8192"),
        ((K, 640, 480, [0.1] * 3), "not 3"),
        ((K, 640, 480, D, "inverse_brown_conrady"), "not one of"),
    ],
)
def test_impossible_cameras_are_refused(arguments, cause):
    with pytest.raises(SynpoError, match=cause):
        Camera(*arguments)
