"""Finding the colour camera in a calibration document, which may describe several cameras."""

import re
from collections import deque

from synpo_ros.errors import SynpoError
from synpo_ros.geometry import camera_keys as keys
from synpo_ros.geometry.camera_keys import Calibration, Entry

# The names of the nested sections that hold a key. The top level is ().
Section = tuple[str, ...]
Sections = dict[Section, list[Entry]]

# These sections only group the keys of one camera, so their keys belong to the section around them.
_GROUPS = {
    *("intrinsics", "intrinsic", "cameraintrinsics", "image", "lens"),
    *keys.MATRIX_KEYS,
    *keys.DISTORTION_KEYS,
    *keys.SIZE_KEYS,
}
_COLOUR, _DEPTH = "colou?r|rgb(?!d)", "depth|infra(?:red)?|^ir|ir$"
_MAX_SECTIONS = 20_000  # YAML's aliases can repeat a section millions of times in a small file.


def colour_calibration(document: object, source: str) -> Calibration:
    """The calibration of the colour camera, to which depth must be aligned."""
    sections = _sections(document, source)
    cameras = [name for name, entries in sections.items() if keys.has_intrinsics(entries)]
    if not cameras:
        raise SynpoError(
            f"{source} holds no intrinsics: give it camera_matrix, K, or fx, fy, cx and cy, "
            f"or {keys.HOW_TO_TYPE}"
        )
    not_depth = [name for name in cameras if not _is_about(name, _DEPTH)]
    if not (chosen := [name for name in cameras if _is_about(name, _COLOUR)] or not_depth):
        raise SynpoError(
            f"{source} has only the intrinsics of {'.'.join(cameras[0])}, but those of the colour "
            f"camera are needed: add them under color, or {keys.HOW_TO_TYPE}"
        )
    # Each section belongs to the outermost camera around it, or else to all cameras, under ().
    # That of a depth camera belongs to all, since it may give the unit of depth.
    owned: dict[Section, Sections] = {name: {} for name in ((), *not_depth)}
    owners = {}
    for name, entries in sections.items():
        outer = (name[:length] for length in range(1, len(name) + 1))
        owners[name] = next((each for each in outer if each in owned), ())
        owned[owners[name]][name] = entries
    calibrations = [
        keys.interpret(_entries_of(name, owned[()] | owned[owners[name]]), source)
        for name in chosen
    ]
    # BOP's scene_camera.json repeats one camera for every image.
    if other := next((n for n, each in zip(chosen, calibrations) if each != calibrations[0]), None):
        raise SynpoError(
            f"{source} holds more than one camera, such as {'.'.join(chosen[0]) or 'the top level'}"
            f" and {'.'.join(other)}. Which took the colour images? Keep only that one, or name "
            "its section color"
        )
    return calibrations[0]


def _entries_of(camera: Section, sections: Sections) -> list[Entry]:
    """A camera's own keys, and those of the other `sections` that apply to it."""
    own = sections[camera]
    found = list(own)
    for name, entries in sections.items():
        if name == camera:
            continue
        if keys.has_intrinsics(entries) or _is_about(name, _DEPTH):
            # Of another camera, only the unit of depth matters.
            found += filter(keys.is_depth_unit, entries)
        elif name == camera[: len(name)]:
            # The camera's own section overrides a value that is given for all cameras.
            found += [each for each in entries if all(each.key != mine.key for mine in own)]
        elif _is_about(name, _COLOUR):
            found += entries
        else:
            found += [each for each in entries if keys.is_lens(each) or keys.is_depth_unit(each)]
    return found


def _is_about(section: Section, pattern: str) -> bool:
    """Whether the innermost name that mentions colour or depth matches the pattern."""
    for name in reversed(section):
        if re.search(f"{_COLOUR}|{_DEPTH}", name):
            # A name with both, such as aligned_depth_to_color, describes the colour camera.
            return (pattern == _COLOUR) == bool(re.search(_COLOUR, name))
    return False


def _sections(document: object, source: str) -> Sections:
    """All the keys of the document that have a value, by the section that they belong to."""
    sections: Sections = {}
    waiting: deque[tuple[Section, object]] = deque([((), document)])
    for _ in range(_MAX_SECTIONS):
        if not waiting:
            return sections
        section, content = waiting.popleft()
        if isinstance(content, list):
            content = {str(index): each for index, each in enumerate(content)}
        if not isinstance(content, dict):
            continue
        if len({_plain(name) for name in content}) < len(content):
            raise SynpoError(f"{source} gives one key twice, in different spellings")
        for name, value in content.items():
            place, key = _split_key(section, _plain(name))
            if _is_section(value) and key != "roi":
                waiting.append((place if key in _GROUPS else (*place, key), value))
            elif value not in (None, "", "~", "null", []):
                sections.setdefault(place, []).append(Entry(key, name, value))
    raise SynpoError(f"{source} has more than {_MAX_SECTIONS:,} sections: keep one camera")


def _split_key(section: Section, key: str) -> tuple[Section, str]:
    """Read a key such as color_fx or K_depth as a section and a key within it."""
    if _is_about(section, _DEPTH) and re.fullmatch("scale|units?|factor", key):
        return section, f"depth{key}"
    for pattern in ("(?P<role>{})(?P<key>.+)", "(?P<key>.+?)(?P<role>{})"):
        match = re.fullmatch(pattern.format("colou?r|rgb|depth|ir"), key)
        if match and (match["key"] in keys.CAMERA_KEYS or match["key"] in _GROUPS):
            return (*section, match["role"]), match["key"]
    return section, key


def _is_section(value: object) -> bool:
    """ROS and OpenCV write a matrix as a mapping with `data`, which is a value and no section."""
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], dict)
    return isinstance(value, dict) and not isinstance(value.get("data"), list | str)


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())
