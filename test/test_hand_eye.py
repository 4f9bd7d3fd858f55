import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from synpo_ros.calibration.collection import Collection, Frames
from synpo_ros.calibration.hand_eye import MOUNTINGS, calibrate_hand_eye, calibrate_views
from synpo_ros.calibration.robot_poses import RobotPoses
from synpo_ros.calibration.simulation import Cell, cell_with_views, random_cell, render_photos
from synpo_ros.calibration.solver import Views
from synpo_ros.calibration.tf_tree import missing_joint
from synpo_ros.calibration.transform_file import CameraTransform, read_transform, write_transform
from synpo_ros.cli.main import app
from synpo_ros.datasets.boards import Board
from synpo_ros.errors import SynpoError
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import invert, make_pose, rotation_angle, rotation_from_vector
from synpo_ros.sensors.image_files import write_image
from synpo_ros.synthesis.frames import plain_camera

CAMERA = plain_camera()
TYPED_CAMERA = ",".join(map(str, CAMERA.intrinsics))


def pose(turn, shift):
    return make_pose(rotation_from_vector(turn), shift)


def cell_of(mounting):
    return random_cell(np.random.default_rng(1), mounting)


def assert_on_target(found, truth):
    assert np.linalg.norm((found - truth)[:3, 3]) < 0.0005
    assert np.degrees(rotation_angle(found, truth)) < 0.1


def from_poses(cell, mounting, others=None, exact_board=False, trust_mounting=False):
    """Calibrate from the true board poses, which spares rendering."""
    count = len(cell.tool_to_base)
    covariances = np.tile(1e-9 * np.eye(6), (count, 1, 1))
    measured = cell.tool_to_base, cell.board_to_camera, covariances
    views = Views(*measured, Board().outline(), mounting == "wrist")
    return calibrate_views(views, np.arange(count), {}, others or {}, exact_board, trust_mounting)


def scaled(cell, factor):
    poses = cell.tool_to_base.copy()
    poses[:, :3, 3] *= factor
    return cell._replace(tool_to_base=poses)


def run(*words):
    result = CliRunner().invoke(app, ["calibrate", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def photos():
    """The camera sees the same views in both mountings."""
    views = cell_of("wrist").board_to_camera
    return render_photos(np.random.default_rng(0), Board(), views, CAMERA)


def test_a_wrist_camera_from_a_controllers_table(photos, tmp_path):
    cell, lines = cell_of("wrist"), ["X [mm];Y [mm];Z [mm];A;B;C"]
    for number, (photo, tool) in enumerate(zip(photos, cell.tool_to_base)):
        write_image(tmp_path / f"view{number}.png", photo if number != 10 else 0 * photo)
        angles = Rotation.from_matrix(tool[:3, :3]).as_euler("ZYX", degrees=True)
        lines.append(";".join(f"{n:.3f}" for n in (*1000 * tool[:3, 3], *angles)))
    (tmp_path / "robot.csv").write_text("\n".join(lines).replace(".", ","))
    common = tmp_path, "--poses", tmp_path / "robot.csv", "--camera", TYPED_CAMERA
    common += "--mounting", "wrist", "--robot-frame", "flange", "-o"
    printed = run(*common, tmp_path / "result.yaml")
    found = read_transform(tmp_path / "result.yaml")
    assert_on_target(found.camera_to_robot, cell.camera_to_robot)
    assert found[1:] == ("flange", "")
    assert "over 14 of 15 photos" in printed and "view10.png" not in printed
    assert 0.1 < float(printed.split("Held-out error: ")[1].split()[0]) < 0.5

    (tmp_path / "other.yaml").write_text("# Mine\nspeed: 3\n")
    for name, message in (("other.yaml", "not a hand-eye"), ("robot.csv", "already an input")):
        with pytest.raises(SynpoError, match=message):
            run(*common, tmp_path / name)
    with pytest.raises(SynpoError, match="mm read as cm: give --units mm"):
        run(*common, tmp_path / "result.yaml", "--units", "cm")


def test_a_fixed_camera_from_a_collected_folder(photos, tmp_path):
    cell, rectification = cell_of("fixed"), pose([0.02, -0.01, 0], [0, 0, 0])
    frames = Frames("base", "flange", "optical", rectification)
    for photo, tool in zip(photos, cell.tool_to_base):
        Collection(tmp_path).add(photo, CAMERA, frames, tool)
    (tmp_path / "004.png").unlink()
    run(tmp_path, "--mounting", "fixed", "-o", tmp_path / "result.yaml")
    found = read_transform(tmp_path / "result.yaml")
    assert_on_target(found.camera_to_robot @ rectification, cell.camera_to_robot)
    assert found[1:] == ("base", "optical")
    for option, own in ("--robot-frame", "base"), ("--camera-frame", "optical"):
        with pytest.raises(
            SynpoError, match=f"is base_link, but the views were collected in {own}"
        ):
            run(tmp_path, "--mounting", "fixed", option, "base_link", "-o", tmp_path / "b.yaml")
    with pytest.raises(SynpoError, match="another camera or frames"):
        Collection(tmp_path).add(photos[0], CAMERA, frames._replace(tool="tcp"), np.eye(4))
    with pytest.raises(SynpoError, match="another camera or frames"):
        Collection(tmp_path).add(photos[0], CAMERA.cropped(2, 0, 640, 480), frames, np.eye(4))
    refitted = CAMERA.cropped(0.05, 0, 640, 480)
    assert Collection(tmp_path).add(photos[0], refitted, frames, np.eye(4)) == "016.png"
    (tmp_path / "frames.json").unlink()
    with pytest.raises(SynpoError, match="holds other files"):
        Collection(tmp_path)


def test_a_distorting_lens_is_allowed_for(photos):
    lens = Camera(CAMERA.K, 640, 480, [0.1, -0.05, 0.001, 0, 0])
    pixels = np.dstack(np.meshgrid(np.arange(640.0), np.arange(480.0))).reshape(-1, 1, 2)
    source = cv2.undistortPoints(pixels, lens.K, lens.distortion, P=lens.K).astype(np.float32)
    bent = cv2.remap(photos[0], source.reshape(480, 640, 2), None, cv2.INTER_CUBIC)
    found, _ = Board().measure(np.dstack([bent] * 3), lens)
    assert_on_target(found, cell_of("wrist").board_to_camera[0])


def test_the_printed_board_has_its_stated_size_and_opencvs_layout(tmp_path):
    run("--print", tmp_path / "board.png")
    with Image.open(tmp_path / "board.png") as image:
        assert image.width / image.info["dpi"][0] * 25.4 == pytest.approx(7 * 27 + 16, abs=0.01)
        inner = np.array(image)[80:-80, 80:-80]
    opencvs = cv2.aruco.CharucoBoard((7, 9), 0.027, 0.02, Board().codes)
    assert np.mean(inner != opencvs.generateImage(inner.shape[::-1])) < 0.01


@pytest.mark.parametrize("mounting", MOUNTINGS)
def test_a_board_printed_too_small_does_not_move_the_camera(mounting):
    cell = cell_of(mounting)
    views = cell.board_to_camera.copy()
    views[:, :3, 3] /= 0.99
    result = from_poses(cell._replace(board_to_camera=views), mounting)
    assert_on_target(result.camera_to_robot, cell.camera_to_robot)
    assert result.board_scale == pytest.approx(0.99, abs=0.001)
    with pytest.raises(SynpoError, match="leave out --exact-board"):
        from_poses(cell._replace(board_to_camera=views), mounting, exact_board=True)


def test_a_board_of_known_size_decides_the_camera_better():
    cell = cell_of("wrist")
    fitted, exact = (from_poses(cell, "wrist", exact_board=each) for each in (False, True))
    assert exact.position_uncertainty < 0.7 * fitted.position_uncertainty
    assert np.linalg.norm((exact.camera_to_robot - cell.camera_to_robot)[:3, 3]) < 0.00025


@pytest.mark.parametrize("mounting", MOUNTINGS)
def test_wrong_poses_are_left_out(mounting):
    cell = cell_of(mounting)
    cell.tool_to_base[2, 0, 3] *= 10
    cell.tool_to_base[9, 1, 3] += 0.003
    result = from_poses(cell, mounting)
    assert set(result.left_out) == {2, 9} and result.held_out_error < 0.0005
    assert_on_target(result.camera_to_robot, cell.camera_to_robot)


def test_the_held_out_error_is_that_of_a_calibration_without_the_view():
    cell = random_cell(np.random.default_rng(0), "wrist", 8, robot_noise=0)
    cell.tool_to_base[3, 2, 3] += 0.0002
    assert from_poses(cell, "wrist").held_out_errors[3] == pytest.approx(0.0002, rel=0.01)


@pytest.mark.parametrize("mounting, other", [MOUNTINGS, MOUNTINGS[::-1]])
def test_a_wrong_direction_or_mounting_is_named(mounting, other):
    cell = cell_of(mounting)
    inverted = cell._replace(tool_to_base=np.linalg.inv(cell.tool_to_base))
    with pytest.raises(SynpoError, match=r"^the robot's poses are in the wrong direction"):
        from_poses(inverted, mounting)
    with pytest.raises(SynpoError, match=f"^the mounting is wrong.*--mounting {mounting}"):
        from_poses(cell, other)
    with pytest.raises(SynpoError, match=r"wrong direction.*--units mm"):
        from_poses(scaled(inverted, 1000), mounting)
    with pytest.raises(SynpoError, match=f"both the mounting.*give --mounting {mounting}, and"):
        from_poses(inverted, other)


def test_a_camera_far_from_the_tool_must_be_vouched_for():
    views = cell_of("wrist").board_to_camera
    camera, board = pose([0, 0, 1], [0.35, 0, 0]), pose([0, 0, 0], [0.1, 0, 0])
    cell = Cell(camera, views, board @ np.linalg.inv(views) @ invert(camera))
    with pytest.raises(SynpoError, match=r"0\.35 m from the tool.*--trust-mounting"):
        from_poses(cell, "wrist")
    assert_on_target(from_poses(cell, "wrist", trust_mounting=True).camera_to_robot, camera)


def test_a_transform_in_millimetres_is_refused(tmp_path):
    write_transform(tmp_path / "a.yaml", CameraTransform(pose([0, 0, 1], [60, 0, 80])))
    with pytest.raises(SynpoError, match="must be in metres"):
        read_transform(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    "factor, message",
    [(1000, "--units mm$"), (0.001, "--units m$"), (1 / 0.0254, "--units in$"), (0.94, "--square")],
)
def test_a_wrong_unit_is_named(factor, message):
    with pytest.raises(SynpoError, match=message):
        from_poses(scaled(cell_of("fixed"), factor), "fixed")


@pytest.mark.parametrize("said, true", [("xyzw", "wxyz"), ("abc", "rpy")])
def test_a_wrong_rotation_format_is_named(said, true):
    cell = cell_of("wrist")
    turns = Rotation.from_matrix(cell.tool_to_base[:, :3, :3])
    numbers = np.roll(turns.as_quat(), 1, 1) if true == "wxyz" else turns.as_euler("xyz")
    robot = RobotPoses(cell.tool_to_base[:, :3, 3], numbers, [], None, "m", said)
    with pytest.raises(SynpoError, match=f"give --rotation {true}$"):
        from_poses(
            cell._replace(tool_to_base=robot.tool_to_base()), "wrist", robot.other_readings()
        )


def test_poses_in_another_order_are_refused():
    cell = cell_of("wrist")
    with pytest.raises(SynpoError, match="order"):
        from_poses(cell._replace(tool_to_base=np.roll(cell.tool_to_base, 1, 0)), "wrist")


@pytest.mark.parametrize(
    "turn, travel, noise, message",
    [
        ((0, 0, 0), 0.05, 1e-4, "hardly turns"),
        ((0, 0, 0.6), 0.05, 1e-4, "one axis only"),
        ((0.3, 0.3, 0.3), 0, 1e-4, "about one point"),
        ((0.08, 0.08, 0.02), 0.02, 1e-3, "only to"),
    ],
)
def test_motions_that_cannot_decide_the_answer_are_refused(turn, travel, noise, message):
    rng, above = np.random.default_rng(0), pose([np.pi, 0, 0], [0, 0, 0.5])
    views = np.array(
        [above @ pose(rng.normal(0, turn), rng.normal(0, travel, 3)) for _ in range(15)]
    )
    with pytest.raises(SynpoError, match=message):
        from_poses(cell_with_views(rng, "wrist", views, noise), "wrist")


def test_bad_arguments_are_named(photos):
    poses = cell_of("wrist").tool_to_base
    for arguments, message in [
        ((photos[:1], poses, CAMERA, "wrist"), "1 photos, but 15"),
        ((photos[:1], poses[:1], CAMERA, "wrist"), "8 are needed"),
        ((photos, poses, CAMERA, "hand"), "wrist or fixed"),
        ((photos, 2 * poses, CAMERA, "wrist"), "robot pose 0"),
        ((photos, poses, plain_camera(320, 240), "wrist"), "calibrated for 320x240"),
        (([photos[0] / 255], poses, CAMERA, "wrist"), "uint8"),
    ]:
        with pytest.raises(SynpoError, match=message):
            calibrate_hand_eye(*arguments)


def test_the_transform_goes_to_the_root_of_the_drivers_frames():
    calibrated = CameraTransform(pose([0.1, 0.2, 1], [0.05, 0, 0.1]), "tool0", "optical")
    edges = {"optical": pose([-1.2, 1.2, -1.2], [0, 0, 0]), "colour": pose([0, 0, 0.1], [0, 1, 0])}
    edges["tool0"] = pose([0, 1, 0], [0, 0, 0.2])
    joint = missing_joint(calibrated, {"tool0": "flange"}, edges.get)
    assert joint.child == "optical"
    np.testing.assert_allclose(joint.child_to_robot, calibrated.camera_to_robot)

    parents = {"optical": "colour", "colour": "camera_link", "tool0": "flange"}
    joint = missing_joint(calibrated, parents, edges.get)
    link_to_tool = calibrated.camera_to_robot @ invert(edges["colour"] @ edges["optical"])
    assert joint.child == "camera_link"
    np.testing.assert_allclose(joint.child_to_robot, link_to_tool)

    parents["camera_link"], edges["camera_link"] = "flange", np.eye(4)
    with pytest.raises(SynpoError, match="already joins camera_link to flange") as refusal:
        missing_joint(calibrated, parents, edges.get)
    xyz, rpy = (np.array(text.split(), float) for text in str(refusal.value).split('"')[1::2])
    edges["camera_link"] = make_pose(Rotation.from_euler("xyz", rpy).as_matrix(), xyz)
    np.testing.assert_allclose(edges["camera_link"], edges["tool0"] @ link_to_tool, atol=1e-5)
    assert missing_joint(calibrated, parents, edges.get) is None
