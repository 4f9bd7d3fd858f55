"""Cameras from calibration files, or typed."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from synpo_ros.documents import parse_document, parse_number
from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, read_text
from synpo_ros.geometry.camera import Camera, intrinsic_matrix

MAX_CAMERA_BYTES = 2**20

# Keys are compared in lower case, without dashes, underscores and spaces.
_MATRIX_KEYS = "cameramatrix", "k", "camk", "intrinsicmatrix", "mtx"
_DISTORTION_KEYS = (
    *("distortioncoefficients", "distortion", "distortioncoeffs", "distcoeffs", "distcoeff"),
    *("dist", "coeffs", "d"),
)
_COEFFICIENT_KEYS: tuple[str, ...] = "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"
_MODEL_NAMES = {"brown_conrady": "plumb_bob", "radtan": "plumb_bob", "fisheye": "equidistant"}

Size = tuple[int, int]


@dataclass(frozen=True)
class Calibration:
    """What a file says. Many leave out the image size, which the images then supply.

    Attributes:
        depth_scale: Metres per unit of the depth images, if the file gives it.
    """

    source: str
    K: np.ndarray
    size: Size | None = None
    distortion: list[float] = field(default_factory=list)
    model: str = "plumb_bob"
    depth_scale: float | None = None

    def camera(self, size: Size | None = None) -> Camera:
        """The camera, for images of this width and height."""
        known = self.size or size
        if known is None:
            raise SynpoError(
                f"{self.source} gives no image size: add its width and height, "
                "or pass size=(width, height)"
            )
        try:
            camera = Camera(self.K, *known, self.distortion, self.model)
            camera.check_size(*(size or known))
        except SynpoError as error:
            raise SynpoError(f"{self.source}: {error}") from error
        if min(camera.fx, camera.fy) < 0.08 * min(camera.width, camera.height):
            raise SynpoError(
                f"{self.source}: the focal length is {camera.fx:g}, but must be in pixels, "
                "not in millimetres or image widths"
            )
        off_centre = max(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5))
        if self.size is None and off_centre > 0.11:
            raise SynpoError(
                f"{self.source} seems made for images of about {2 * camera.cx:.0f}x"
                f"{2 * camera.cy:.0f}, not {camera.width}x{camera.height}: use the calibration of "
                "this resolution or, if the images are cropped, add their width and height to it"
            )
        return camera


def find_calibration(given: str) -> Calibration:
    """From what a user passes as --camera: a file, or fx,fy,cx,cy with width,height optional."""
    if os.path.exists(given) or not re.fullmatch(r"[-+\d.eE]+([,; ]+[-+\d.eE]+)+", given.strip()):
        return read_calibration(given)
    return _from_numbers(re.split(r"\s*,\s*|\s+", given.strip()), f"the camera {given}")


def read_calibration(path: PathLike) -> Calibration:
    text, source = read_text(path, "camera file", MAX_CAMERA_BYTES), f"the camera file {path}"
    rows = [row.strip() for row in re.sub(r"(?m)#.*|^\s*;.*", "", text).splitlines() if row.strip()]
    if "[image]" in rows:
        return _from_fields(_ini_fields(rows, source), source)
    if rows and all(re.fullmatch(r"[-+\d.eE,\s]+", row) for row in rows):
        return _from_numbers(re.split(r"\s*,\s*|\s+", " ".join(rows)), source)
    document = parse_document(text, source)
    fields = _plain_keys(document, source)
    for section in ("color", "colour", "rgb", "intrinsics"):  # depth is aligned to colour
        if isinstance(fields.get(section), dict):
            fields |= _plain_keys(fields[section], source)
    return _from_fields(fields, source)


def _from_numbers(words: list[str], source: str) -> Calibration:
    numbers = [parse_number(word, source) for word in words]
    if len(numbers) == 9:
        return Calibration(source, np.reshape(numbers, (3, 3)))
    if len(numbers) not in (4, 6):
        raise SynpoError(
            f"{source} has {len(numbers)} numbers: give fx,fy,cx,cy, or fx,fy,cx,cy,width,height, "
            "or the nine of K, with a point for decimals"
        )
    size = _whole_size(numbers[4:], source) if len(numbers) == 6 else None
    return Calibration(source, intrinsic_matrix(*numbers[:4]), size)


def _ini_fields(rows: list[str], source: str) -> dict[str, Any]:
    """ROS's INI form: a name on one line, and its numbers on the next ones."""
    fields: dict[str, Any] = {}
    values: list[str] = []
    for row in rows:
        if row[0].isalpha():
            key = row.lower().replace(" ", "")
            if key in fields:
                raise SynpoError(f"{source} holds more than one camera: keep the colour one")
            values = fields[key] = []
        elif not row.startswith("["):
            values.extend(row.split())
    return fields


def _plain_keys(document: object, source: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise _no_intrinsics(source)
    fields = {re.sub(r"[-_\s]", "", key.lower()): value for key, value in document.items()}
    if len(fields) < len(document):
        raise SynpoError(f"{source} gives one key twice, in different spellings")
    return fields


def _no_intrinsics(source: str) -> SynpoError:
    return SynpoError(
        f"{source} holds no intrinsics: it must be YAML, JSON or ROS INI with camera_matrix, K, "
        "cam_K, or fx, fy, cx and cy"
    )


def _from_fields(fields: dict[str, Any], source: str) -> Calibration:
    def numbers(*keys: str) -> list[float]:
        present = [key for key in keys if key in fields]
        return _flatten(fields[present[0]], f"{source}: {present[0]}") if present else []

    entries = numbers(*_MATRIX_KEYS)
    pinhole = numbers("fx") + numbers("fy") + numbers("cx", "ppx") + numbers("cy", "ppy")
    if not entries and len(pinhole) != 4:
        raise _no_intrinsics(source)
    if entries and len(entries) != 9:
        raise SynpoError(f"{source}: the camera matrix has {len(entries)} numbers, not 9")
    K = np.reshape(entries, (3, 3)) if entries else intrinsic_matrix(*pinhole)
    if not K[:2, 2].any():  # Open3D and MATLAB store it by columns
        K = K.T
    if any(n > 1 for n in numbers("binningx") + numbers("binningy")) or _has_window(fields, source):
        raise SynpoError(f"{source} uses binning or a region of interest: give the images' own K")

    sides = numbers("imagewidth", "width") + numbers("imageheight", "height")
    if not sides:
        # Tools disagree on this pair's order; the principal point tells it.
        sides = sorted(numbers("resolution", "imagesize"), reverse=bool(K[0, 2] >= K[1, 2]))
    size = _whole_size(sides, source) if sides else None

    model = fields.get("distortionmodel", fields.get("model", "plumb_bob"))
    model = (
        model.lower().removeprefix("distortion.").replace(" ", "_")
        if isinstance(model, str)
        else ""
    )
    model = "equidistant" if any(numbers("fisheyemodel")) else _MODEL_NAMES.get(model, model)
    names = _COEFFICIENT_KEYS if "k4" in fields else _COEFFICIENT_KEYS[:5]
    names = ("k1", "k2", "k3", "k4") if model == "equidistant" else names
    unread = [key for key in fields if re.search("distort|coeff", key) and key != "distortionmodel"]
    if unread and not any(key in fields for key in (*_DISTORTION_KEYS, "k1")):
        raise SynpoError(
            f"{source}: rename {unread[0]} to distortion_coefficients (k1, k2, p1, p2, k3)"
        )
    distortion = numbers(*_DISTORTION_KEYS) or [sum(numbers(name)) for name in names]

    # BOP's scale is in millimetres (1 or 0.1), and RealSense's in metres (0.001 or less).
    scale = sum(numbers("depthscale")) if fields.get("depthscale") else 0
    scale = scale / 1000 if "camk" in fields or scale >= 0.05 else scale
    return Calibration(source, K, size, distortion, model, scale if 0 < scale < 0.05 else None)


def _has_window(fields: dict[str, Any], source: str) -> bool:
    window = fields.get("roi")
    offsets = (
        [window.get(k, "0") for k in ("x_offset", "y_offset")] if isinstance(window, dict) else []
    )
    return any(parse_number(offset, f"{source}: roi") for offset in offsets)


def _flatten(value: object, name: str) -> list[float]:
    """A number, a list, a list of rows, or the `data` of a ROS or OpenCV matrix."""
    value = value.get("data") if isinstance(value, dict) else value
    items = value if isinstance(value, list) else [value]
    rows = [item if isinstance(item, list) else [item] for item in items]
    if sum(map(len, rows)) > 16:
        raise SynpoError(f"{name} holds too many numbers: decimals take a point, not a comma")
    return [parse_number(entry, name) for row in rows for entry in row]


def _whole_size(sides: list[float], source: str) -> Size:
    if len(sides) != 2 or not all(side.is_integer() for side in sides):
        raise SynpoError(f"{source}: the image size is {sides}, not a whole width and height")
    return int(sides[0]), int(sides[1])
