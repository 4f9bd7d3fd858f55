"""The forms in which people keep their calibration."""

import json
from itertools import pairwise

import cv2
import numpy as np
import pytest

from synpo_ros import Camera, SynpoError
from synpo_ros.geometry.camera import calibrated_camera, intrinsic_matrix
from synpo_ros.geometry.camera_files import find_calibration, read_calibration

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
SDK = {"width": 640, "height": 480, "fx": 610.5, "fy": 612.25, "ppx": 322.5, "ppy": 236.75}
OTHER = SDK | {"fx": 385, "fy": 385, "coeffs": [0.3, 0, 0, 0, 0]}
KALIBR = (
    "cam0:\n  camera_model: pinhole\n  intrinsics: [610.5, 612.25, 322.5, 236.75]\n"
    f"  distortion_model: radtan\n  distortion_coeffs: {D[:4]}\n  resolution: [640, 480]\n"
)
ALIASES = [f"{b}: &{b} {{x: *{a}, y: *{a}, z: *{a}}}\n" for a, b in pairwise("abcdefghijklmnopq")]
ZIVID = (
    "__version__: 1\nCameraIntrinsics:\n  CameraMatrix: {CX: 322.5, CY: 236.75, FX: 610.5, "
    "FY: 612.25}\n  Distortion: {K1: 0.125, K2: -0.25, K3: 0, P1: 1e-5, P2: 0.002}\n"
)


def read(tmp_path, text, size=(640, 480)):
    (tmp_path / "camera").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Camera.from_file(tmp_path / "camera", size)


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
        (KALIBR, Camera(K, 640, 480, D[:4])),
        (KALIBR.replace("radtan", "equidistant"), Camera(K, 640, 480, D[:4], "equidistant")),
        (ZIVID, LENS),
        (json.dumps({n: {"cam_K": FLAT, "cam_t_w2c": [n, 0, 0]} for n in range(2000)}), PINHOLE),
        (json.dumps({"intrinsics": OTHER, "color_intrinsics": SDK}), PINHOLE),
        (json.dumps({"depth": OTHER, "camera": SDK | {"coeffs": D}}), LENS),
        (json.dumps({"camera": SDK | {"depth": OTHER}}), PINHOLE),
        (json.dumps({"ir": OTHER, "aligned_depth_to_color": SDK}), PINHOLE),
        (json.dumps({"K": [385, 0, 320, 0, 385, 240, 0, 0, 1], "K_rgb": FLAT, "D_rgb": D}), LENS),
        (json.dumps({"K": FLAT, "calibration": {"dist_coeffs": D}, "board": {"width": 9}}), LENS),
        (json.dumps(SDK | {"K": FLAT, "skew": 0, "distortion_std": D}), PINHOLE),
        (
            json.dumps(SDK | {"model": "distortion.kannala_brandt4", "coeffs": D}),
            Camera(K, 640, 480, D[:4], "equidistant"),
        ),
        ("610.5 0 322.5 0\n0 612.25 236.75 0\n0 0 1 0\n0 0 0 1\n", PINHOLE),
        ('"610.5";"0";"322.5";\n"0";"612.25";"236.75";\n"0";"0";"1";\n;;;\n', PINHOLE),
        (str(K), PINHOLE),
        (repr(K), PINHOLE),
        ("[610.5, 0, 322.5;\n 0, 612.25, 236.75;\n 0, 0, 1]", PINHOLE),
        (ROWS, PINHOLE),
        ("610.5, 612.25, 322.5, 236.75\n", PINHOLE),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_every_form_gives_the_same_camera(tmp_path, text, expected):
    assert read(tmp_path, text) == expected


@pytest.mark.parametrize("suffix", ["yml", "json", "xml"])
def test_what_opencv_writes_is_read(tmp_path, suffix):
    storage = cv2.FileStorage(str(tmp_path / f"a.{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("cameraMatrix", K)
    storage.write("distCoeffs", np.array([D]))
    storage.release()
    assert Camera.from_file(tmp_path / f"a.{suffix}", (640, 480)) == LENS


def test_what_numpy_writes_is_read(tmp_path):
    np.save(tmp_path / "a.npy", K)
    np.savez(tmp_path / "a.npz", mtx=K, dist=[D], rvecs=np.ones((20, 3, 1)))
    assert Camera.from_file(tmp_path / "a.npy", (640, 480)) == PINHOLE
    assert Camera.from_file(tmp_path / "a.npz", (640, 480)) == LENS


@pytest.mark.parametrize("model", ["distortion.inverse_brown_conrady", "Modified Brown Conrady"])
def test_a_realsense_lens_projects_points_as_its_sdk_does(tmp_path, model):
    k1, k2, p1, p2, k3 = coefficients = [-0.052, 0.061, -0.0004, 0.0006, -0.02]
    camera = read(tmp_path, json.dumps(SDK | {"model": model, "coeffs": coefficients}))
    rays = np.random.default_rng(0).uniform(-1, 1, (200, 2)) * (0.52, 0.39)
    r2 = (rays**2).sum(1)
    x, y = rays.T * (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3)
    shift = 2 * p1 * x * y + p2 * (r2 + 2 * x * x), 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    expected = PINHOLE.project(np.c_[x + shift[0], y + shift[1], np.ones(200)])
    np.testing.assert_allclose(camera.project(np.c_[rays, np.ones(200)]), expected, atol=0.02)


def test_a_camera_can_be_typed():
    assert calibrated_camera(find_calibration("610.5,612.25,322.5,236.75"), (640, 480)) == PINHOLE
    assert calibrated_camera(find_calibration("600, 600, 20, 30, 640, 480")).cx == 20
    with pytest.raises(SynpoError, match="3 numbers"):
        find_calibration("600,600,320")


def test_a_calibration_for_another_resolution_gives_both_sizes(tmp_path):
    with pytest.raises(SynpoError, match=r"640x480 but the image is 1280x720"):
        read(tmp_path, ROS, (1280, 720))
    with pytest.raises(SynpoError, match=r"about 645x474, not 848x480"):
        read(tmp_path, PLAIN, (848, 480))
    with pytest.raises(SynpoError, match="no image size"):
        read(tmp_path, PLAIN, None)


@pytest.mark.parametrize("size", [(848, 480), (1280, 720), (640, 360), (320, 240)])
def test_the_principal_point_of_another_mode_is_refused_unless_the_file_says_cropped(
    tmp_path, size
):
    stated = SDK | {"width": size[0], "height": size[1]}
    with pytest.raises(SynpoError, match=r"principal point \(322.5, 236.75\).*cropped: true"):
        read(tmp_path, json.dumps(stated), size)
    assert read(tmp_path, json.dumps(stated | {"cropped": True}), size) == Camera(K, *size)


@pytest.mark.parametrize("window", [(0, 0, 500, 300), (200, 100, 440, 380), (30, 190, 320, 240)])
def test_a_cropped_image_needs_only_its_size(tmp_path, window):
    crop = PINHOLE.cropped(*window)
    text = json.dumps({"K": crop.K.tolist(), "width": crop.width, "height": crop.height})
    assert read(tmp_path, text, window[2:]) == crop


@pytest.mark.parametrize(
    ("stated", "metres"),
    [
        ("depth_scale: 0.1", 0.0001),
        ("depth_scale: 1", 0.001),
        ("depth_scale: 0.00025", 0.00025),
        ("depth_scale: 4000", 0.00025),
        ("depth_units: 0.0001", 0.0001),
        ("depth_unit: mm", 0.001),
        ("DepthMapFactor: 5000.0", 0.0002),
        ("depth: {fx: 385, scale: 0.00025}", 0.00025),
        ("sensor: {depth_scale: 0.00025}", 0.00025),
        ("depth_scale: null", None),
    ],
)
def test_a_depth_scale_is_read_in_its_writer_s_unit(tmp_path, stated, metres):
    (tmp_path / "camera").write_text(PLAIN + stated)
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
        (KALIBR + KALIBR.replace("cam0", "cam1").replace("610", "600"), "cam0 and cam1. Which"),
        (json.dumps({n: {"cam_K": [600 + n, *FLAT[1:]]} for n in range(2)}), "more than one"),
        (json.dumps({"depth_intrinsics": SDK}), "only the intrinsics of depth"),
        (KALIBR.replace("pinhole", "omni"), "must be pinhole"),
        (KALIBR.replace("radtan", "fov"), "'fov' is not one of"),
        (ROS + PLAIN.replace("610.5", "500"), "camera_matrix and fx, fy, cx, cy disagree"),
        (ROS + "k1: 0.3\n", "distortion_coefficients and k1 disagree"),
        (ROS + "rectified: true\n", "rectified, yet gives distortion"),
        (PLAIN + "k1: 0.1\nk2: 0\nk3: 0\nk4: 0.1\n", "for a fisheye"),
        (PLAIN + "model: fisheye\nk1: 0.1\np1: 0.1\n", "has no p1"),
        (PLAIN + "k1: 0.1\ntangential: [0.1, 0.2]\n", "key tangential is not known"),
        (PLAIN + "P1: [600, 0, 320, 0]\n", "P1 holds no single number"),
        (PLAIN + "depth_scale: 40\n", "depth_scale is 40"),
        (PLAIN + "depth_scale: -1\n", "depth_scale is -1"),
        (PLAIN + "depth_units: 100\n", "depth_units is 100"),
        (PLAIN + "png_depth_scale: 6553.5\n", "key png_depth_scale is not known"),
        (PLAIN + "depth_scale: 1\ndepth_factor: 5000\n", "disagree"),
        ("<opencv_storage><K>", "not valid UTF-8 XML.*fx,fy,cx,cy"),
        ("Camera.fx: 600\n", "no intrinsics.*fx,fy,cx,cy"),
        ("a: &a {x: 1}\n" + "".join(ALIASES), "sections"),
        (ROS.encode("utf-16"), "UTF-8"),
        ("name: webcam\n", "no intrinsics"),
        ("a: [1\nb: 2\n", "line 2.*fx,fy,cx,cy"),
        ("[" * 5000, "not valid"),
        ("K: &a [*a]", "recursive"),
        ("a: &a [1, 1, 1, 1, 1, 1]\nb: &b [*a, *a, *a, *a, *a]\nK: [*b, *b, *b, *b]", "too many"),
    ],
    ids=lambda value: repr(value)[:30],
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
