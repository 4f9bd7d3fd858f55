"""Where `synpo estimate` puts its poses and grasps: tables, JSON, CSV, pictures and video."""

import contextlib
import csv
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.detection import Detection
from synpo_ros.files import replacing
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import rotation_vector
from synpo_ros.grasping.gripper import Gripper
from synpo_ros.grasping.planner import Grasp, GraspPlan
from synpo_ros.rendering.overlay import draw_axes, draw_outline
from synpo_ros.sensors.image_files import IMAGE_SUFFIXES, write_image
from synpo_ros.sensors.recordings import RecordedFrame
from synpo_ros.synthesis.shapes.solids import cuboid

Record = dict[str, Any]

_CODECS = {".mp4": b"mp4v", ".avi": b"MJPG"}
_POSE = *"xyz", "qx", "qy", "qz", "qw"
_COLUMNS = "frame", "stamp", "name", "id", "score", "visibility", *_POSE, "alternatives"
_WHITE = 255, 255, 255


def frame_record(
    frame: RecordedFrame, detections: Sequence[Detection], plan: GraspPlan | None = None
) -> Record:
    """A frame's result as plain JSON, in metres."""
    found = []
    for detection in detections:
        found.append(
            {
                "name": detection.name,
                "id": detection.id,
                "score": float(detection.score),
                "visibility": float(detection.visibility),
                **_pose_fields(frame.camera_to_header @ detection.pose),
                "covariance": detection.covariance_in(frame.camera_to_header).tolist(),
                "alternatives": (frame.camera_to_header @ detection.alternatives).tolist(),
            }
        )
    record: Record = {"frame": frame.name, "stamp": frame.stamp, "detections": found}
    if plan is None:
        return record
    grasps = [
        {
            "detection": detections.index(grasp.detection),
            "name": grasp.name,
            **_pose_fields(frame.camera_to_header @ grasp.pose),
            "opening": grasp.opening,
            "width": grasp.width,
        }
        for grasp in plan.grasps
    ]
    return record | {"outcome": str(plan.outcome), "reason": plan.reason, "grasps": grasps}


def _pose_fields(pose: np.ndarray) -> Record:
    quaternion = Rotation.from_rotvec(rotation_vector(pose[:3, :3])).as_quat().tolist()
    return {"position": pose[:3, 3].tolist(), "quaternion": quaternion, "pose": pose.tolist()}


def table_rows(records: Sequence[Record]) -> list[list[str]]:
    """A header and a row for each pose, without the columns that would say nothing."""
    rows = [row for record in records for row in _flat(record)]
    unused = {"stamp"} | ({"frame"} if len(records) == 1 else set())
    unused |= {"id"} if all(row["id"] is None for row in rows) else set()
    unused |= set() if any(row["alternatives"] for row in rows) else {"alternatives"}
    columns = [name for name in _COLUMNS if name not in unused]

    def shown(name: str, value: object) -> str:
        decimals = 2 if name in ("score", "visibility") else 4
        return f"{value:.{decimals}f}" if isinstance(value, float) else str(value)

    header = [f"{name} (m)" if name in "xyz" else name for name in columns]
    return [header, *([shown(name, row[name]) for name in columns] for row in rows)]


def grasp_rows(records: Sequence[Record]) -> list[list[str]]:
    """A header and a row for each frame, with its outcome and its best grasp."""
    lengths = [f"{name} (m)" for name in "xyz"]
    rows = [["frame", "outcome", "best grasp", *lengths, "qx", "qy", "qz", "qw", "opening (m)"]]
    for record in records:
        row = [record["frame"], record["outcome"]]
        for best in record["grasps"][:1]:
            numbers = [*best["position"], *best["quaternion"], best["opening"]]
            row.append(f"{record['detections'][best['detection']]['name']}/{best['name']}")
            row += ["" if number is None else f"{number:.4f}" for number in numbers]
        rows.append(row + [""] * (len(rows[0]) - len(row)))
    return rows if len(records) > 1 else [row[1:] for row in rows]


def draw_grasp(picture: np.ndarray, camera: Camera, grasp: Grasp, gripper: Gripper | None) -> None:
    """On an undistorted picture, outline the fingers or the cup, or else draw the grasp's axes."""
    pinhole = Camera(camera.K, camera.width, camera.height)
    if gripper is None:
        draw_axes(picture, pinhole, grasp.pose, 0.05 * grasp.pose[2, 3])
        return
    for low, high in gripper.boxes(grasp.opening or 0.0)[:-1]:
        draw_outline(picture, pinhole, cuboid(low, high), grasp.pose, _WHITE)


@contextlib.contextmanager
def record_writer(path: Path, is_sequence: bool) -> Iterator[Callable[[Record], object]]:
    """CSV with a row for each pose, or JSON with a line for each frame."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".jsonl") and (is_sequence or suffix != ".json"):
        raise SynpoError(f"--output {path} must end in .csv or .jsonl, or for one frame .json")
    with replacing(path) as temporary, temporary.open("w", -1, "utf-8", "replace", "") as file:
        if suffix != ".csv":
            yield lambda record: print(json.dumps(record), file=file)
            return
        writer = csv.DictWriter(file, _COLUMNS)
        writer.writeheader()
        yield lambda record: writer.writerows(
            {name: _as_text(value) for name, value in row.items()} for row in _flat(record)
        )


@contextlib.contextmanager
def picture_writer(
    path: Path, is_sequence: bool, fps: float
) -> Iterator[Callable[[np.ndarray], None]]:
    """One picture, or a video."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES and not is_sequence:
        yield lambda picture: write_image(path, picture)
        return
    if suffix not in _CODECS:
        raise SynpoError(
            f"--overlay {path} must end in .mp4 or .avi, or for one frame .png or .jpg"
        )
    with replacing(path) as temporary:
        video, sizes = cv2.VideoWriter(), []

        def add(picture: np.ndarray) -> None:
            sizes.append(picture.shape[1::-1])
            codec = int.from_bytes(_CODECS[suffix], "little")
            if len(sizes) == 1 and not video.open(str(temporary), codec, fps, sizes[0]):
                raise SynpoError(f"this OpenCV cannot write {path}: try .avi")
            # OpenCV silently drops a frame of another size.
            video.write(cv2.cvtColor(cv2.resize(picture, sizes[0]), cv2.COLOR_RGB2BGR))

        try:
            yield add
        finally:
            video.release()
        # Nor does it report a full disk.
        if cv2.VideoCapture(str(temporary)).get(cv2.CAP_PROP_FRAME_COUNT) < len(sizes):
            raise SynpoError(f"{path} could not be written whole: is the disk full?")


def _flat(record: Record) -> Iterator[Record]:
    for found in record["detections"]:
        values = record | found | dict(zip(_POSE, found["position"] + found["quaternion"]))
        values["alternatives"] = len(found["alternatives"])
        yield {name: values[name] for name in _COLUMNS}


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
