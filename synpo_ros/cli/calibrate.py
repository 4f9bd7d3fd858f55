"""`synpo calibrate`."""

import logging
import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from synpo_ros.cli import board_options, options
from synpo_ros.cli.printing import print_table, printable, with_progress
from synpo_ros.errors import SynpoError
from synpo_ros.files import PICTURE, check_outputs

if TYPE_CHECKING:
    from synpo_ros.calibration.hand_eye import HandEye

_log = logging.getLogger(__name__)

_poses = partial(options.in_panel, "The robot's poses")
_frames = partial(options.in_panel, "TF frames")


def calibrate(
    photos: Annotated[
        Path | None,
        typer.Argument(help="Step 2: a folder or a quoted pattern, or the collector's folder."),
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option("--print", help="Step 1: write the board, as .pdf or .png.")
    ] = None,
    mounting: Annotated[
        str | None,
        typer.Option(help="wrist if the robot carries the camera, fixed if it carries the board."),
    ] = None,
    camera: options.CameraOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The transform to write, as YAML.")
    ] = None,
    poses: Annotated[Path | None, _poses("The tool in the base frame, for each photo.")] = None,
    units: Annotated[str | None, _poses("m, mm, cm or in.")] = None,
    rotation: Annotated[
        str | None, _poses("xyzw, wxyz, rotvec, rpy, abc, xyz, zyz or matrix.")
    ] = None,
    inverse: Annotated[
        bool, _poses("They give the base in the tool's frame.", "--inverse")
    ] = False,
    trust_mounting: Annotated[
        bool, _poses("Accept a camera or board far from the tool.", "--trust-mounting")
    ] = False,
    robot_frame: Annotated[
        str, _frames("The poses' tool frame (wrist) or base frame (fixed).")
    ] = "",
    camera_frame: Annotated[str, _frames("The frame_id of the camera's images.")] = "",
    kind: board_options.Kind = "charuco",
    grid: board_options.Grid = "7x9",
    square: board_options.Square = 27,
    marker: board_options.Marker = 20,
    dictionary: board_options.Dictionary = "DICT_4X4_250",
    exact_board: Annotated[
        bool, board_options.option("Its size is known to 0.02%, so do not fit it.", "--exact-board")
    ] = False,
) -> None:
    """Print a marker board, or find the camera's place on or beside a robot from photos of it."""
    from synpo_ros.calibration.collection import CAMERA_NAME, POSES_NAME, read_frames
    from synpo_ros.calibration.hand_eye import calibrate_hand_eye
    from synpo_ros.calibration.pose_files import read_robot_poses
    from synpo_ros.calibration.transform_file import TRANSFORM, CameraTransform, write_transform
    from synpo_ros.datasets.boards import Board, parse_grid
    from synpo_ros.geometry.camera import calibrated_camera
    from synpo_ros.geometry.camera_files import find_calibration
    from synpo_ros.geometry.transforms import invert
    from synpo_ros.sensors.file_pairing import find_images
    from synpo_ros.sensors.image_files import read_colour

    if any((photos, poses, camera, output)) if sheet else not (photos and mounting and output):
        raise SynpoError("give either --print, or the photos with --mounting and --output")
    board = Board(kind, *parse_grid(grid), square / 1000, marker / 1000, dictionary)
    if sheet:
        from synpo_ros.datasets.board_sheet import write_sheet

        check_outputs([(sheet, PICTURE)])
        write_sheet(sheet, *board.draw())
        size = f"{board.columns} cells must measure {board.columns * square:g} mm"
        print(printable(f"Wrote {sheet}. Print it at 100%: {size}."))
        return

    assert photos and mounting and output
    paths, frames = [path for path, _ in find_images(photos, None)], read_frames(photos)
    collected = frames.tool if mounting == "wrist" else frames.base
    for option, given, own in (
        ("robot", robot_frame, collected),
        ("camera", camera_frame, frames.camera),
    ):
        if own and not poses and given.lstrip("/") not in ("", own.lstrip("/")):
            raise SynpoError(
                f"--{option}-frame is {given}, but the views were collected in {own}: leave it out"
            )
    if frames.camera:
        poses, camera = poses or photos / POSES_NAME, camera or str(photos / CAMERA_NAME)
    if not (poses and camera):
        raise SynpoError(f"{photos} is not the collector's folder: give --poses and --camera")
    check_outputs([(output, TRANSFORM)], [poses, camera, *paths])
    robot = read_robot_poses(poses, units, rotation, inverse)
    paired = robot.pair(paths)
    rows, paths = list(paired), list(paired.values())
    height, width = read_colour(paths[0]).shape[:2]
    result = calibrate_hand_eye(
        with_progress(map(read_colour, paths), "Finding the board", len(paths)),
        robot.tool_to_base()[rows],
        calibrated_camera(find_calibration(camera), (width, height)),
        mounting,
        board,
        exact_board=exact_board,
        trust_mounting=trust_mounting,
        other_readings={name: reading[rows] for name, reading in robot.other_readings().items()},
    )
    transform = CameraTransform(
        result.camera_to_robot @ invert(frames.camera_to_header),
        robot_frame or collected,
        camera_frame or frames.camera,
    )
    error = round(1000 * result.held_out_error, 3)
    write_transform(output, transform, mounting=mounting, held_out_error_mm=error)
    _report(result, paths)
    if transform.robot_frame and transform.camera_frame:
        print(printable(f"Wrote {output}. Publish it with pose.launch.py hand_eye:={output}"))
    else:
        print(printable(f"Wrote {output}. For ROS, fill in its robot_frame and camera_frame."))


def _report(result: "HandEye", paths: list[Path]) -> None:
    for number, reason in sorted(result.left_out.items()):
        _log.warning("left out %s: %s", printable(paths[number].name), reason)
    errors = result.held_out_errors
    rows = [[paths[number].name, f"{1000 * error:.2f}"] for number, error in errors.items()]
    print_table([["photo", "held-out error (mm)"], *rows])
    position = ", ".join(f"{1000 * value:.1f}" for value in result.camera_to_robot[:3, 3])
    print(
        f"Held-out error: {1000 * result.held_out_error:.2f} mm RMS over {len(errors)} of "
        f"{len(paths)} photos.\n"
        f"The camera is at {position} mm in the "
        f"{'tool' if result.mounting == 'wrist' else 'base'}'s frame, with a standard error of "
        f"{1000 * result.position_uncertainty:.2f} mm and "
        f"{math.degrees(result.angle_uncertainty):.3f} degrees.\n"
        f"The board measures {100 * result.board_scale:.2f}% of its stated size."
    )
