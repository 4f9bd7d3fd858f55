"""Estimated poses in BOP's results CSV."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from synpo_ros.datasets.bop import MM, pose_from_numbers
from synpo_ros.documents import parse_number
from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, one_line, read_text, write_atomically

_HEADER = ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"]
_MAX_BYTES = 512 * 2**20


@dataclass(frozen=True, eq=False)
class Estimate:
    object_id: int
    pose: np.ndarray
    score: float


@dataclass(frozen=True)
class Answer:
    """A method's poses for one frame, and how long it took if that is known."""

    estimates: list[Estimate] = field(default_factory=list)
    seconds: float | None = None


def write_results(path: PathLike, answers: Mapping[tuple[int, int], Answer]) -> None:
    """`answers` is by scene id and image id."""
    rows = [",".join(_HEADER)]
    for (scene_id, image_id), answer in answers.items():
        seconds = -1 if answer.seconds is None else round(answer.seconds, 6)
        for found in answer.estimates:
            parts = found.pose[:3, :3].ravel(), found.pose[:3, 3] / MM
            R, t = (" ".join(map(repr, part.tolist())) for part in parts)
            rows.append(f"{scene_id},{image_id},{found.object_id},{found.score},{R},{t},{seconds}")
    write_atomically(path, "".join(f"{row}\n" for row in rows).encode())


def read_results(path: PathLike) -> dict[tuple[int, int], Answer]:
    reader = csv.reader(io.StringIO(read_text(path, "results file", _MAX_BYTES), newline=""))
    answers: dict[tuple[int, int], Answer] = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells == _HEADER:
                continue
            if len(cells) != len(_HEADER):
                raise ValueError(f"a row must have the comma-separated fields {','.join(_HEADER)}")
            scene_id, image_id, object_id = map(int, cells[:3])
            where = f"{path}, line {reader.line_num}"
            score, seconds = (parse_number(cells[i], f"{where}: {_HEADER[i]}") for i in (3, 6))
            pose = pose_from_numbers(cells[4].split(), cells[5].split())
            first = Answer([], seconds if seconds >= 0 else None)
            answers.setdefault((scene_id, image_id), first).estimates.append(
                Estimate(object_id, pose, score)
            )
    except (csv.Error, ValueError) as error:
        raise SynpoError(f"{path}, line {reader.line_num}: {one_line(error)}") from error
    return answers
