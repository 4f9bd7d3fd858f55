"""Cameras, and the forms in which people keep their calibration."""

import json
import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synpo_ros import Camera, SynpoError
from synpo_ros.geometry.camera import intrinsic_matrix
from synpo_ros.geometry.camera_files import find_calibration, read_calibration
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
ROWS = "610.5 0 322.5\n0 612.25 236.75\n0 0 1\n"
ROS = (
    f"image_width: 640\nimage_height: 480\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {FLAT}\n"
    f"distortion_model: plumb_bob\ndistortion_coefficients:\n  rows: 1\n  cols: 5\n  data: {D}\n"
)
INI = (
    f"[image]\nwidth\n640\n; a\nheight\n480\n[left]\ncamera matrix\n{ROWS}"
    f"distortion\n{' '.join(map(str, D))}\n"
)
PLAIN = "fx: 610.5\nfy: 612.25\ncx: 322.5\ncy: 236.75\n"
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def read(tmp_path, text, size=(640, 480)):
    (tmp_path / "camera").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Camera.from_file(tmp_path / "camera", size)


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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ROS, LENS),
        (ROS.replace("\n", "\r\n").encode("utf-8-sig"), LENS),
        (f"# Größe\n{ROS}".encode("cp1252"), LENS),
        (ROS.replace("width: 640", "width: 0640").replace("610.5", "'610.5'"), LENS),
        (f"width: 640\nheight: 480\nd: {D}\nk: {FLAT}\nbinning_x: 0\n---\nk: []\n", LENS),
        (INI, LENS),
        (f"# a\n{INI}".replace("\n", "\r"), LENS),
        (f"# a\n%YAML:1.0\n{ROS}".replace(": ", ":\xa0"), LENS),
        (json.dumps({"K": K.tolist(), "dist_coeffs": [D]}, indent="\t"), LENS),
        (json.dumps({"K": K.tolist(), "resolution": [480, 640]}), PINHOLE),
        (json.dumps({"K": K.tolist(), "resolution": [640, 480]}), PINHOLE),
        (json.dumps({"cam_K": FLAT, "depth_scale": None}), PINHOLE),
        (
            json.dumps({"width": 640, "height": 480, "intrinsic_matrix": K.T.ravel().tolist()}),
            PINHOLE,
        ),
        ("color: {fx: 610.5, fy: 612.25, ppx: 322.5, ppy: 236.75}\ndepth: {fx: 1}\n", PINHOLE),
        (PLAIN + "k1: 0.125\nk2: -0.25\np1: 1e-5\np2: 0.002\n", LENS),
        (ROWS, PINHOLE),
        ("610.5, 612.25, 322.5, 236.75\n", PINHOLE),
    ],
)
def test_every_form_gives_the_same_camera(tmp_path, text, expected):
    assert read(tmp_path, text) == expected


@pytest.mark.parametrize("suffix", ["yml", "json"])
def test_what_opencv_writes_is_read(tmp_path, suffix):
    storage = cv2.FileStorage(str(tmp_path / f"a.{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("cameraMatrix", K)
    storage.write("distCoeffs", np.array([D]))
    storage.release()
    assert Camera.from_file(tmp_path / f"a.{suffix}", (640, 480)) == LENS


def test_a_camera_can_be_typed():
    assert find_calibration("610.5,612.25,322.5,236.75").camera((640, 480)) == PINHOLE
    assert find_calibration("600, 600, 20, 30, 640, 480").camera().cx == 20
    with pytest.raises(SynpoError, match="3 numbers"):
        find_calibration("600,600,320")


def test_a_calibration_for_another_resolution_gives_both_sizes(tmp_path):
    with pytest.raises(SynpoError, match=r"640x480 but the image is 1280x720"):
        read(tmp_path, ROS, (1280, 720))
    with pytest.raises(SynpoError, match=r"about 645x474, not 848x480"):
        read(tmp_path, PLAIN, (848, 480))
    with pytest.raises(SynpoError, match="no image size"):
        read(tmp_path, PLAIN, None)


@pytest.mark.parametrize(
    ("stated", "metres"), [(0.1, 0.0001), (1, 0.001), (0.00025, 0.00025), (1000, None)]
)
def test_a_depth_scale_is_read_in_its_writer_s_unit(tmp_path, stated, metres):
    (tmp_path / "camera").write_text(f"{PLAIN}depth_scale: {stated}")
    assert read_calibration(tmp_path / "camera").depth_scale == pytest.approx(metres)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROS.replace("610.5", "0").replace("612.25", "0"), "not calibrated"),
        (ROS.replace("610.5", "610,5"), "10 numbers"),
        (PLAIN.replace("610.5", "610,5"), "'610,5'"),
        (ROS.replace("0.125", ".nan"), "'.nan'"),
        (ROS.replace("plumb_bob", "division"), "not one of"),
        (PLAIN + "fx: 500\n", "twice"),
        (PLAIN + "FX: 500\n", "twice"),
        (ROS + "binning_x: 2\n", "binning"),
        (PLAIN + "RadialDistortion: [0.1, 0.2]\n", "rename"),
        (PLAIN.replace("610.5", "3.6"), "not in millimetres"),
        (ROS.replace("plumb_bob", "9" * 5000), "model '9{39} is not"),
        (INI + INI, "more than one camera"),
        (ROS.encode("utf-16"), "UTF-8"),
        ("name: webcam\n", "no intrinsics"),
        ("a: [1\nb: 2\n", "line 2"),
        ("[" * 5000, "not valid"),
        ("K: &a [*a]", "recursive"),
        ("a: &a [1, 1, 1, 1, 1, 1]\nb: &b [*a, *a, *a, *a, *a]\nK: [*b, *b, *b, *b]", "too many"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(SynpoError, match=cause):
        read(tmp_path, text)


def test_a_python_tag_runs_nothing(tmp_path):
    tag = f"x: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']\n"
    assert read(tmp_path, PLAIN + tag) == PINHOLE
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "height", "fx", "cy", "k1"),
    [
        ("calibration/bop_camera.json", 480, 572.4114, 242.04899, None),
        ("calibration/megapose_style_K.json", 480, 616.741455, 238.045578, None),
        ("calibration/realsense_dexycb.yml", 480, 616.640869, 248.523102, None),
        ("calibration/ros_calibration.ini", 480, 369.344588, 203.59245, 0.189544),
        ("calibration/ros_kinect_depth.yaml", 488, 582.934719, 244.277687, -0.12833857),
        ("calibration/ros_kinect_rgb.yaml", 480, 514.538219, 254.081051, 0.209862717),
        ("calibration/ros_usb_cam.yaml", 480, 438.783367, 243.738352, -0.361976),
        ("aruco/tutorial_camera_charuco.yml", 480, 452.510722, 277.751559, 0.121369256),
        ("aruco/tutorial_camera_params.yml", 480, 628.158, 260.908, 0.0995485),
    ],
)
def test_real_calibration_files(real_data, name, height, fx, cy, k1):
    camera = Camera.from_file(real_data / name, (640, height))
    first = None if camera.distortion is None else camera.distortion[0]
    assert (camera.fx, camera.cy, first) == pytest.approx((fx, cy, k1))
