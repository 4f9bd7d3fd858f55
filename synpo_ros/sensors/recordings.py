"""Unlabelled frames from image files."""

import glob
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.camera_files import Calibration
from synpo_ros.sensors.image_files import IMAGE_SUFFIXES, read_colour, read_depth

FramePaths = tuple[Path, Path | None]


class RecordedFrame(NamedTuple):
    """A frame, with its file's name or its number in the recording, and its time in seconds.

    Attributes:
        camera_to_header: 4x4 to the frame that poses are reported in, if rectification turned it.
    """

    name: str
    stamp: float
    rgb: np.ndarray
    camera: Camera
    depth: np.ndarray | None
    camera_to_header: np.ndarray = np.eye(4)


def find_images(rgb: PathLike, depth: PathLike | None) -> list[FramePaths]:
    """Pair colour with depth, each given as a file, a folder or a pattern, in natural order."""
    colours = _list_files(rgb, IMAGE_SUFFIXES)
    if depth is None:
        return [(path, None) for path in colours]
    depths = _list_files(depth, (*IMAGE_SUFFIXES, ".npy"))
    if set(colours) & set(depths):
        raise SynpoError(
            f"{rgb} and {depth} hold the same files: tell colour from depth with quoted "
            "patterns, such as 'frames/*-color.png'"
        )
    if len(colours) == len(depths) == 1:
        return [(colours[0], depths[0])]
    for key in (lambda path: path.stem, _numbers):
        partners = {key(path): path for path in depths}
        if len(partners) == len(depths) and all(key(path) in partners for path in colours):
            return [(path, partners[key(path)]) for path in colours]
    known = [_numbers(path) for path in depths]
    alone = next((path for path in colours if known.count(_numbers(path)) != 1), colours[0])
    raise SynpoError(f"{depth} must have exactly one file with the name or the number of {alone}")


def image_frames(
    paths: list[FramePaths],
    calibration: Calibration,
    depth_scale: float | None = None,
    fps: float = 30.0,
) -> Iterator[RecordedFrame]:
    """Read the pairs of `find_images`, stamped as if taken at `fps`."""
    for index, (colour, depth) in enumerate(paths):
        rgb = read_colour(colour)
        camera = calibration.camera((rgb.shape[1], rgb.shape[0]))
        metres = None if depth is None else read_depth(depth, depth_scale, calibration.depth_scale)
        yield RecordedFrame(colour.name, index / fps, rgb, camera, metres)


def _list_files(given: PathLike, suffixes: tuple[str, ...]) -> list[Path]:
    path = Path(given)
    if path.is_dir():
        found = list(path.glob("[!.]*"))
    elif path.exists() or not re.search(r"[*?\[]", str(path)):
        return [path]
    else:
        found = list(map(Path, glob.glob(str(path.expanduser()))))
    found = [file for file in found if file.suffix.lower() in suffixes]
    if not found:
        raise SynpoError(f"{given} holds no images ({', '.join(suffixes)})")
    return sorted(found, key=_natural_order)


def _numbers(path: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", path.stem)))


def _natural_order(path: Path) -> list[str | Decimal]:
    """frame_9 before frame_10, and the stamp 12.25 before 12.5."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", str(path))
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]
