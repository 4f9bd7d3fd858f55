"""Wavefront OBJ, with its MTL files."""

import io
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from synpo_ros.files import decode_text, read_text
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.readers.bodies import (
    NO_FACES,
    UNPAINTED,
    Contents,
    byte_scaled,
    make_body,
    unroll,
)
from synpo_ros.geometry.readers.polygons import look_up, triangulate
from synpo_ros.geometry.readers.source import MAX_MESH_BYTES, NO_SURFACE, MeshSource

# Statements that change neither the surface nor its colour.
_IGNORED = re.compile(r"v[np]|[gos]|mg|lod|bevel|[cd]_interp|\w+_obj|cstype|deg|parm|end|[cs]tech")
_MAP_OPTION = re.compile(
    r"-(?:(o|s|t|mm)((?:\s+[-+]?[\d.]+(?:e[-+]?\d+)?){1,3})"
    r"|(blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type)\s+(\S+))\s+"
)
_NO_UV = np.iinfo(np.int64).min


class _Material(NamedTuple):
    """An MTL material: its `Kd` numbers, its `map_Kd` line, and the folder of its file."""

    colour: str = ""
    map: str = ""
    folder: Path | None = None


class _Statements:
    """What the lines of an OBJ file say, with every index counted from 0."""

    def __init__(self, source: MeshSource) -> None:
        self.source = source
        self.positions, self.colours, self.uv = array("d"), array("d"), array("d")
        self.coloured = array("q")  # the vertices that have a colour
        self.corners, self.corner_uv = array("q"), array("q")
        self.counts, self.face_materials = array("q"), array("q")
        self.libraries: list[str] = []
        self.material_ids = {"": 0}
        self.material = 0
        self.has_lines = False

    def add(self, line: str) -> None:
        keyword, *words = line.partition("#")[0].split() or [""]
        keyword = keyword.lower()
        if keyword == "v":
            self._add_vertex(words)
        elif keyword == "f":
            self._add_face(words)
        elif keyword == "vt":
            self.uv.extend((float(words[0]), float(words[1]) if len(words) > 1 else 0))
        elif keyword == "usemtl":
            self.material = self.material_ids.setdefault(_argument(line), len(self.material_ids))
        elif keyword == "mtllib":
            self.libraries.append(_argument(line))
        elif keyword in ("l", "p", "curv", "curv2"):
            self.has_lines = True
        elif keyword == "surf":
            raise self.source.unsupported("free-form surfaces", "export it as polygons")
        elif line.startswith("#MRGB"):
            self.source.warn("has ZBrush polypaint, which is not read: export a texture instead")
        elif keyword and not _IGNORED.fullmatch(keyword):
            if re.match(r"\W*(v|vt|f)([\W\d]|$)", keyword):
                raise ValueError
            self.source.warn(f"has lines that start with {keyword[:20]!r}, which are ignored")

    def _add_vertex(self, words: list[str]) -> None:
        if len(words) not in (3, 4, 6, 7):  # x y z, then perhaps a weight, or r g b and alpha
            raise ValueError
        if len(words) >= 6:
            self.coloured.append(len(self.positions) // 3)
            self.colours.extend(map(float, words[3:6]))
        self.positions.extend(map(float, words[:3]))

    def _add_face(self, words: list[str]) -> None:
        if len(words) < 2:
            raise ValueError
        self.has_lines |= len(words) == 2
        # A negative index counts back from the latest vertex.
        vertex_count, uv_count = len(self.positions) // 3, len(self.uv) // 2
        for word in words:
            parts = word.split("/")
            vertex, uv = int(parts[0]), int(parts[1]) if len(parts) > 1 and parts[1] else 0
            self.corners.append(vertex + vertex_count if vertex < 0 else vertex - 1)
            self.corner_uv.append(uv + uv_count if uv < 0 else uv - 1 if uv else _NO_UV)
        self.counts.append(len(words))
        self.face_materials.append(self.material)


def read(source: MeshSource) -> Contents:
    statements = _Statements(source)
    text = re.sub(r"(?m)^([^#\n]*)\\[ \t]*\n", r"\1 ", decode_text(source.read()).rstrip("\0\x1a"))
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    for match in re.finditer(r".+", text):
        try:
            statements.add(match[0])
        except (ValueError, IndexError, OverflowError):
            number = text.count("\n", 0, match.start()) + 1
            raise ValueError(f"cannot read line {number}, {match[0][:60]!r}") from None
    return _bodies(statements, source), None


def _bodies(statements: _Statements, source: MeshSource) -> Iterator[Mesh]:
    """One body for each material."""
    vertices, colours = np.array(statements.positions).reshape(-1, 3), None
    if statements.coloured:
        colours = np.full(vertices.shape, UNPAINTED, float)
        given = np.array(statements.colours).reshape(-1, 3)
        colours[np.array(statements.coloured)] = byte_scaled(given)
    if not statements.counts:
        if statements.has_lines or statements.uv:
            raise ValueError("it has no faces")
        yield make_body(vertices, NO_FACES, colours)
        return
    if statements.has_lines:
        source.warn(NO_SURFACE)
    indices, counts = np.array(statements.corners), np.array(statements.counts)
    triangles = triangulate(vertices, indices, counts)
    owners = np.repeat(statements.face_materials, counts)[triangles[:, 0]]
    materials = _read_libraries(statements.libraries, source)
    corner_uv, all_uv = np.array(statements.corner_uv), np.array(statements.uv).reshape(-1, 2)
    for name, owner in statements.material_ids.items():
        corners = triangles[owners == owner]
        if len(corners) == 0:
            continue
        material = _choose(materials, name, source)
        if material.map:
            mapped = (corner_uv[corners] != _NO_UV).all(1) & (len(all_uv) > 0)
            uv = look_up(all_uv, corner_uv[corners[mapped]].ravel(), "texture coordinate")
            if not mapped.all():
                source.warn("has faces without texture coordinates, which lose their texture")
            if mapped.any() and (look := _texture(material, uv, source)) is not None:
                yield make_body(vertices[indices[corners[mapped]]], uv=look[1], texture=look[0])
                corners = corners[~mapped]
        faces = indices[corners]
        paint = None if material.map else _colour(material, source)
        if len(faces) == len(triangles):
            yield make_body(vertices, faces, paint if colours is None else colours)
        else:
            yield make_body(vertices[faces], None, paint if colours is None else colours[faces])


def _argument(line: str) -> str:
    """All that follows a line's keyword. Names may hold spaces and #."""
    return "".join(line.split(None, 1)[1:]).split(" # ")[0].strip()


def _read_libraries(lines: list[str], source: MeshSource) -> dict[str, _Material]:
    materials: dict[str, _Material] = {}
    for line in dict.fromkeys(lines):
        # One line may name several files, or one file with spaces in its name.
        for name in [line] if source.find(line) else re.split(r"(?i)(?<=\.mtl)\s+", line):
            if (path := source.find(name)) is None:
                source.warn(f"names {name!r}, which is not beside it: its colours are lost")
            elif path.stat().st_size:
                materials |= _read_library(path)
    return materials


def _read_library(path: Path) -> dict[str, _Material]:
    materials, name = {}, ""
    for line in io.StringIO(read_text(path, "material file", MAX_MESH_BYTES)):
        keyword = "".join(line.lower().split()[:1])
        if keyword == "newmtl":
            name = _argument(line)
            materials[name] = _Material(folder=path.parent)
        elif keyword == "kd" and materials:
            materials[name] = materials[name]._replace(colour=_argument(line).partition("#")[0])
        elif keyword == "map_kd" and materials:
            materials[name] = materials[name]._replace(map=_argument(line))
    return materials


def _choose(materials: dict[str, _Material], name: str, source: MeshSource) -> _Material:
    if name in materials:
        return materials[name]
    if len(materials) == 1:
        only, material = next(iter(materials.items()))
        if name:
            source.warn(f"names the material {name!r}, but has only {only!r}, which is used")
        return material if name or material.map else _Material()
    if name and materials:
        source.warn(f"names the material {name!r}, which is not defined: its colours are lost")
    return _Material()


def _colour(material: _Material, source: MeshSource) -> np.ndarray | None:
    if not material.colour:
        return None
    try:
        return byte_scaled(np.broadcast_to(np.array(material.colour.split()[:3], float), 3))
    except ValueError:
        source.warn(f"loses the colour {material.colour[:40]!r}, which is not r g b")
        return None


def _texture(
    material: _Material, uv: np.ndarray, source: MeshSource
) -> tuple[np.ndarray, np.ndarray] | None:
    """The image that `map_Kd` names, and the coordinates after its options."""
    name, options = material.map, {}
    while option := _MAP_OPTION.match(name):
        options[option[1] or option[3]] = (option[2] or option[4]).split()
        name = name[option.end() :]
    texture = source.texture(name, folder=material.folder)
    if texture is None:
        return None
    scale = np.array([*options.get("s", ()), 1, 1][:2], float)
    uv = uv * scale + np.array([*options.get("o", ()), 0, 0][:2], float)
    return unroll(texture, uv, ["clamp"] * 2) if options.get("clamp") == ["on"] else (texture, uv)
