"""Reading a calibration from a file, or from numbers that the user typed."""

import os
import re
from pathlib import Path
from typing import Any

from synpo_ros.array_files import ARRAY_SUFFIXES, read_arrays
from synpo_ros.documents import parse_document
from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, read_text
from synpo_ros.geometry.camera_keys import HOW_TO_TYPE, Calibration
from synpo_ros.geometry.camera_sections import colour_calibration

MAX_CAMERA_BYTES = 2**20


def find_calibration(given: str) -> Calibration:
    """Read what a user passes as --camera: a file, or fx,fy,cx,cy with width,height optional."""
    if os.path.exists(given) or not re.fullmatch(r"[-+\d.eE]+([,; ]+[-+\d.eE]+)+", given.strip()):
        return read_calibration(given)
    source = f"the camera {given}"
    return colour_calibration(_number_document(given, source), source)


def read_calibration(path: PathLike) -> Calibration:
    """Read the calibration of the colour camera from a file in any of the known forms."""
    source = f"the camera file {path}"
    if Path(path).suffix.lower() in ARRAY_SUFFIXES:
        arrays = read_arrays(path, "camera file", MAX_CAMERA_BYTES)
        document = {name or "K": array.astype(str).tolist() for name, array in arrays.items()}
    else:
        document = _text_document(read_text(path, "camera file", MAX_CAMERA_BYTES), source)
    return colour_calibration(document, source)


def _text_document(text: str, source: str) -> Any:
    rows = [row.strip() for row in re.sub(r"(?m)#.*|^\s*;.*", "", text).splitlines() if row.strip()]
    if "[image]" in rows:
        return _ini_document(rows, source)
    # Programs print a matrix with brackets. Spreadsheets add quotes and empty cells at the ends.
    bare = re.sub(r'^(np\.)?array|[][()"]', " ", " ".join(row.rstrip(",;") for row in rows))
    if re.fullmatch(r"[-+\d.eE,;\s]+", bare.strip()):
        return _number_document(bare, source)
    try:
        return parse_document(text, source)
    except SynpoError as error:
        raise SynpoError(f"{error}. Correct the file, or {HOW_TO_TYPE}") from error


def _number_document(text: str, source: str) -> dict[str, Any]:
    """Name the values of a bare list of numbers."""
    words = re.split(r"\s*[,;]\s*|\s+", text.strip())
    if len(words) == 6:
        return {"intrinsics": words[:4], "width": words[4], "height": words[5]}
    if len(words) not in (4, 9, 16):
        raise SynpoError(
            f"{source} has {len(words)} numbers: give fx,fy,cx,cy, or fx,fy,cx,cy,width,height, "
            "or the nine of K, with a point for decimals"
        )
    return {"intrinsics": words}


def _ini_document(rows: list[str], source: str) -> dict[str, Any]:
    """Read ROS's INI form, which has a name on one line and its numbers on the next ones."""
    document: dict[str, Any] = {}
    values: list[str] = []
    for row in rows:
        if row[0].isalpha():
            if row in document:
                raise SynpoError(f"{source} holds more than one camera: keep the colour one")
            values = document[row] = []
        elif not row.startswith("["):
            values.extend(row.split())
    return document
