"""What the keys of calibration files mean.

A key that concerns the intrinsics, the lens or the unit of depth is either used or refused.
Other keys, such as names, dates and extrinsics, cannot change a pose.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from synpo_ros.documents import parse_number
from synpo_ros.errors import SynpoError

Size = tuple[int, int]
Numbers = tuple[float, ...]

HOW_TO_TYPE = "type the camera as fx,fy,cx,cy"

# Keys are compared in lower case, without dashes, underscores and spaces.
MATRIX_KEYS = (
    "cameramatrix",  # ROS and OpenCV
    "k",  # CameraInfo and MegaPose
    "camk",  # BOP
    "intrinsicmatrix",  # Open3D and MATLAB, which store it by columns
    "mtx",  # OpenCV's Python tutorial
    "intrinsics",  # Kalibr, as fx, fy, cx, cy
    "intrinsic",
)
_PINHOLE_KEYS = ("fx",), ("fy",), ("cx", "ppx"), ("cy", "ppy")
_SIDE_KEYS = ("imagewidth", "width"), ("imageheight", "height")
SIZE_KEYS = "resolution", "imagesize"
DISTORTION_KEYS = (
    *("distortioncoefficients", "distortion", "distortioncoeffs", "distcoeffs", "distcoeff"),
    *("dist", "coeffs", "d"),
)
# Single coefficients, in OpenCV's order.
_PINHOLE_LENS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4")
_FISHEYE_LENS = ("k1", "k2", "k3", "k4")
_MODEL_KEYS = "distortionmodel", "distortiontype", "model"  # The first that is present counts.
_MODEL_NAMES = {
    # librealsense projects points with the coefficients of all three of its Brown-Conrady models,
    # despite the word "inverse". Two of them apply the tangential terms after the radial ones,
    # which for its lenses differs from OpenCV by a few hundredths of a pixel.
    **dict.fromkeys(("brownconrady", "modifiedbrownconrady", "inversebrownconrady"), "plumb_bob"),
    **dict.fromkeys(("plumbbob", "radtan", "radialtangential", "opencv"), "plumb_bob"),
    **dict.fromkeys(("equidistant", "equi", "fisheye", "opencvfisheye"), "equidistant"),
    "kannalabrandt4": "equidistant",
    "rationalpolynomial": "rational_polynomial",
}
_NOT_PINHOLES = "omni", "ds", "eucm"  # Kalibr's other values of camera_model

# Tools state the unit of depth in three ways. For real sensors their ranges do not overlap.
_METRES, _MILLIMETRES, _PER_METRE = "metres per unit", "millimetres per unit", "units per metre"
_DEPTH_UNIT_KEYS = {
    "depthscale": (_METRES, _MILLIMETRES, _PER_METRE),  # RealSense, BOP and Open3D in turn
    **dict.fromkeys(("depthunit", "depthunits"), (_METRES,)),  # RealSense
    **dict.fromkeys(("depthfactor", "depthmapfactor", "factordepth"), (_PER_METRE,)),
}
_UNIT_NAMES = {
    **dict.fromkeys(("mm", "millimeter", "millimeters", "millimetres"), 0.001),
    **dict.fromkeys(("m", "meter", "meters", "metres"), 1.0),
}

CAMERA_KEYS = {
    *(MATRIX_KEYS + SIZE_KEYS + DISTORTION_KEYS + _PINHOLE_LENS + _MODEL_KEYS),
    *(key for synonyms in _PINHOLE_KEYS + _SIDE_KEYS for key in synonyms),
}
# Unknown keys that match these patterns would change the result, so they are refused.
_LENS_WORDS = re.compile(r"(?<!un)distort|coef|radial|tangential|skew|^(xi|[kps]\d|tau[xy])$")
_DEPTH_UNIT_WORDS = re.compile(
    r"depth.*(scal|factor|unit|shift|divi|multipl)|(scal|factor|unit).*depth|^scal(e|ing)(factor)?$"
)
# These mark the statistics and the options of a calibration, rather than its result.
_REPORT_WORDS = re.compile("std|sigma|error|fix|assume|estimate|^num")


class Entry(NamedTuple):
    """A key in its plain spelling, its name as the file spells it, and its value."""

    key: str
    name: str
    value: Any


@dataclass(frozen=True)
class Calibration:
    """What a file says about a camera. Many files leave out the image size.

    Attributes:
        K: The nine numbers of the camera matrix, row by row.
        depth_scale: Metres per unit of the depth images, if the file gives it.
        cropped: Whether the file says that the images are cropped.
    """

    source: str
    K: Numbers
    size: Size | None
    distortion: Numbers
    model: str
    depth_scale: float | None
    cropped: bool


def has_intrinsics(entries: Iterable[Entry]) -> bool:
    return any(entry.key in (*MATRIX_KEYS, "fx") for entry in entries)


def is_lens(entry: Entry) -> bool:
    """Whether the key describes a lens wherever it stands. A bare `d` or `model` need not."""
    return bool(_LENS_WORDS.search(entry.key)) and not _REPORT_WORDS.search(entry.key)


def is_depth_unit(entry: Entry) -> bool:
    return "depth" in entry.key and bool(_DEPTH_UNIT_WORDS.search(entry.key))


def interpret(entries: list[Entry], source: str) -> Calibration:
    """The calibration that one camera's keys describe."""
    try:
        _refuse_unsupported(entries)
        K, model = _matrix(entries), _lens_model(entries)
        size, distortion = _size(entries, K), _distortion(entries, model)
        scale, cropped = _depth_scale(entries), _is_set(entries, "cropped")
    except SynpoError as error:
        raise SynpoError(f"{source}: {error}") from error
    return Calibration(source, K, size, distortion, model, scale, cropped)


def _refuse_unsupported(entries: list[Entry]) -> None:
    for entry in entries:
        key, name, value = entry
        if key == "cameramodel" and value in _NOT_PINHOLES:
            raise SynpoError(f"{name} is {value}, but must be pinhole: calibrate with that model")
        binned = key in ("binning", "binningx", "binningy") and max((1, *_numbers(entry))) > 1
        window = [value.get(f"{axis}_offset") for axis in "xy"] if isinstance(value, dict) else []
        if binned or (key == "roi" and not _is_zero(window)):
            raise SynpoError("it uses binning or a region of interest: give the images' own K")
        if key in CAMERA_KEYS or key in _DEPTH_UNIT_KEYS or _is_zero(value):
            continue
        if is_lens(entry):
            raise SynpoError(
                f"the key {name:.40} is not known: rename the lens's values to "
                "distortion_coefficients (k1, k2, p1, p2, k3), or remove it"
            )
        if _DEPTH_UNIT_WORDS.search(key):
            raise SynpoError(
                f"the key {name:.40} is not known: if it is the unit of depth, give that as "
                "depth_scale in metres per unit; otherwise remove it"
            )


def _matrix(entries: list[Entry]) -> Numbers:
    matrices = [(e.name, _as_matrix(_numbers(e), e.name)) for e in _named(entries, MATRIX_KEYS)]
    pinhole = [_agreed(entries, synonyms) for synonyms in _PINHOLE_KEYS]
    if all(len(value) == 1 for value in pinhole):
        matrices.append(("fx, fy, cx, cy", _as_matrix(sum(pinhole, ()), "fx")))
    elif not matrices:
        raise SynpoError(f"it needs one number each for fx, fy, cx and cy; or {HOW_TO_TYPE}")
    return _only_value(matrices)


def _as_matrix(numbers: Numbers, name: str) -> Numbers:
    if len(numbers) == 4 and name.lower() != "k":  # Fisheye tools call their coefficients k.
        fx, fy, cx, cy = numbers
        return fx, 0, cx, 0, fy, cy, 0, 0, 1
    if len(numbers) == 16 and numbers[3::4] == numbers[12:] == (0, 0, 0, 1):
        numbers = numbers[0:3] + numbers[4:7] + numbers[8:11]
    if len(numbers) != 9:
        raise SynpoError(f"{name} has {len(numbers)} numbers, not the 9 of a camera matrix")
    by_columns = numbers[2] == numbers[5] == 0
    return numbers[0::3] + numbers[1::3] + numbers[2::3] if by_columns else numbers


def _size(entries: list[Entry], K: Numbers) -> Size | None:
    sides = sum((_agreed(entries, synonyms) for synonyms in _SIDE_KEYS), ())
    # Kalibr puts the width first, but MegaPose and MATLAB the height, under the same keys.
    sides = sides or tuple(sorted(_agreed(entries, SIZE_KEYS), reverse=K[2] >= K[5]))
    if not sides:
        return None
    if len(sides) != 2 or not all(side.is_integer() for side in sides):
        raise SynpoError(f"the image size is {list(sides)}, not a whole width and height")
    return int(sides[0]), int(sides[1])


def _lens_model(entries: list[Entry]) -> str:
    """The model under its ROS name. `Camera` refuses a name that it does not know."""

    def known(value: object) -> str | None:
        return _MODEL_NAMES.get(re.sub(r"^(rs2_)?distortion|[\W_]", "", _text(value).lower()))

    projections = [known(entry.value) for entry in _named(entries, ["cameramodel"])]
    if "equidistant" in projections or _is_set(entries, "fisheye", "fisheyemodel", "isfisheye"):
        return "equidistant"
    stated = [entry.value for key in _MODEL_KEYS for entry in _named(entries, [key])]
    return (known(stated[0]) or _text(stated[0])) if stated else "plumb_bob"


def _distortion(entries: list[Entry], model: str) -> Numbers:
    order = _FISHEYE_LENS if model == "equidistant" else _PINHOLE_LENS
    singles = {e.key: parse_number(e.value, e.name) for e in _named(entries, _PINHOLE_LENS)}
    for key in singles:
        _agreed(entries, [key])
    if stray := [key for key in singles if key not in order and singles[key]]:
        raise SynpoError(f"the {model} lens model has no {stray[0]}")
    if singles.get("k4") and model != "equidistant" and "k5" not in singles:
        raise SynpoError("it has k4 without k5 and k6: for a fisheye, add model: equidistant")
    lists = [(entry.name, _numbers(entry)) for entry in _named(entries, DISTORTION_KEYS)]
    if singles:
        count = 12 if singles.keys() & _PINHOLE_LENS[8:] else 8 if "k4" in singles else 5
        lists.append((", ".join(singles), tuple(singles.get(key, 0.0) for key in order[:count])))
    if not lists:
        return (0.0,) * 4
    _only_value((name, (*numbers, *[0] * 16)[:16]) for name, numbers in lists)
    numbers = lists[0][1]
    if any(numbers) and _is_set(entries, "rectified", "undistorted"):
        raise SynpoError("it says that the images are rectified, yet gives distortion: remove one")
    # RealSense gives five coefficients for every model.
    return numbers[:4] if model == "equidistant" and not any(numbers[4:]) else numbers


def _depth_scale(entries: list[Entry]) -> float | None:
    is_bop = bool(_named(entries, ["camk"]))
    stated = [entry for entry in _named(entries, _DEPTH_UNIT_KEYS) if not _is_zero(entry.value)]
    scales = [(entry.name, (_metres_per_unit(entry, is_bop),)) for entry in stated]
    return _only_value(scales)[0] if scales else None


def _metres_per_unit(entry: Entry, is_bop: bool) -> float:
    if _text(entry.value) in _UNIT_NAMES:
        return _UNIT_NAMES[entry.value]
    value, meanings = parse_number(entry.value, entry.name), _DEPTH_UNIT_KEYS[entry.key]
    if _MILLIMETRES in meanings and 0 < value <= 10 and (is_bop or value >= 0.05):
        return value / 1000
    if _METRES in meanings and 0 < value < 0.05:
        return value
    if _PER_METRE in meanings and value >= 100:
        return 1 / value
    raise SynpoError(
        f"{entry.name} is {value:g}, which is no usual number of {' or '.join(meanings)}: "
        "give depth_scale in metres per unit, such as 0.001"
    )


def _named(entries: list[Entry], keys: Collection[str]) -> list[Entry]:
    return [entry for entry in entries if entry.key in keys]


def _agreed(entries: list[Entry], synonyms: Collection[str]) -> Numbers:
    """The numbers that these keys give, or none if the keys are absent."""
    found = [(entry.name, _numbers(entry)) for entry in _named(entries, synonyms)]
    return _only_value(found) if found else ()


def _only_value(statements: Iterable[tuple[str, Numbers]]) -> Numbers:
    """The first of several statements of one value, which may differ only by rounding."""
    (first_name, first), *others = statements
    for name, numbers in others:
        if len(numbers) != len(first) or not np.allclose(numbers, first, rtol=1e-3, atol=1e-6):
            raise SynpoError(f"{first_name} and {name} disagree: keep the right one")
    return first


def _numbers(entry: Entry) -> Numbers:
    """Flatten a number, a list, a list of rows, or the `data` of a ROS or OpenCV matrix."""
    value = entry.value.get("data") if isinstance(entry.value, dict) else entry.value
    items = value if isinstance(value, list) else [value]
    rows = [item if isinstance(item, list) else [item] for item in items]
    if sum(map(len, rows)) > 16:
        raise SynpoError(f"{entry.name} holds too many numbers: decimals take a point, not a comma")
    return tuple(parse_number(word, entry.name) for row in rows for word in row)


def _is_set(entries: list[Entry], *keys: str) -> bool:
    return any(not _is_zero(entry.value) for entry in _named(entries, keys))


def _is_zero(value: object) -> bool:
    """Whether a value, or each value of a list, is zero, false or absent."""
    words = value if isinstance(value, list) else [value]
    return all(not x or re.fullmatch(r"(?i)-?[0.]+(e[-+]?\d+)?|false|no", _text(x)) for x in words)


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
