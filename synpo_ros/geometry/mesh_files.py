"""Meshes from the files that CAD tools and scanners write."""

import gc
import io
import logging
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from synpo_ros.errors import SynpoError
from synpo_ros.extras import require
from synpo_ros.files import (
    PathLike,
    check_readable,
    decode_text,
    one_line,
    read_bytes,
    write_atomically,
)
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_looks import SideFiles, join_bodies, vertex_colours
from synpo_ros.geometry.topology import orient, weld

METRES_PER_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254, "ft": 0.3048, "um": 1e-6}
MAX_FACES = 5_000_000
MAX_MESH_BYTES = 512 * 2**20
SIZE_RANGE = 0.002, 5.0  # metres, of the longest side

_CLOUDS = ("pcd", "xyz")
_FORMATS = ("stl", "obj", "ply", "glb", "gltf", "dae", "3mf", "step", "stp", *_CLOUDS)
_UNIT_SPELLINGS = {
    "mm": "millimet(er|re)s?",
    "cm": "centimet(er|re)s?",
    "m": "met(er|re)s?",
    "in": "inch(es)?",
    "ft": "f(oo|ee)t",
    "um": "microns?|micromet(er|re)s?",
}

log = logging.getLogger(__name__)


def load_mesh(path: PathLike, units: str | None = None) -> Mesh:
    """All the file's bodies as one welded mesh, in metres and in the file's own frame.

    Args:
        units: What the file's numbers mean (mm, cm, m, in, ft or um). Overrides what the file
            says, and is required if it says nothing.
    """
    return load_mesh_and_unit(path, units)[0]


def load_mesh_and_unit(path: PathLike, units: str | None = None) -> tuple[Mesh, float]:
    """As `load_mesh`, with the metres that one of the file's units was taken for."""
    given = None if units is None else _metres_per(units)
    mesh, stated = read_mesh_file(path)
    unit = given or stated
    if len(mesh.faces) and len((mesh := weld(mesh)).faces) == 0:
        raise SynpoError(f"the mesh {path} has no surface: all its faces have zero area")
    sides = np.ptp(mesh.bounds, axis=0)
    if unit is None:
        raise SynpoError(f"{path} does not state its unit: {_readings(sides)}")
    if not SIZE_RANGE[0] <= sides.max() * unit <= SIZE_RANGE[1]:
        raise SynpoError(
            f"{path} would be {sides.max() * unit:.3g} m long, but objects must be {SIZE_RANGE[0]} "
            f"to {SIZE_RANGE[1]:g} m long: {_readings(sides)}"
        )
    if stated is not None and not np.isclose(unit, stated):
        log.warning("%s states a unit of %g m, but is read in %s as asked", path, stated, units)
    mesh = replace(mesh, vertices=mesh.vertices * unit)
    if len(mesh.faces) == 0:
        from synpo_ros.geometry.point_clouds import mesh_point_cloud

        mesh = weld(mesh_point_cloud(mesh, path))
    return orient(mesh), unit


def read_mesh_file(path: PathLike) -> tuple[Mesh, float | None]:
    """The file's numbers, unrepaired (a cloud has no faces), and its unit in metres if stated."""
    check_readable(path, "mesh", MAX_MESH_BYTES)
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise SynpoError(f"cannot read {path} as a mesh: export it as {', '.join(_FORMATS)}")
    if kind in ("step", "stp"):
        require("cascadio", "reading a STEP file")
    try:
        with np.errstate(all="ignore"):
            mesh, unit = _parse(Path(path), kind)
    except SynpoError:
        raise
    except Exception as error:  # the parsers raise whatever they happen to trip over
        raise SynpoError(f"{path} is damaged or not {kind.upper()}: {one_line(error)}") from error
    if len(mesh.faces) > 100_000:
        gc.collect()  # trimesh's objects form cycles, which hold several copies of the mesh
    if not (np.abs(mesh.vertices) < 1e15).all():
        raise SynpoError(f"the mesh {path} is damaged: some coordinates are NaN or infinite")
    return mesh, unit


def write_ply(path: PathLike, mesh: Mesh, units: str) -> None:
    """Binary PLY. A texture becomes vertex colours."""
    vertices, colours = mesh.vertices / _metres_per(units), vertex_colours(mesh)
    body = trimesh.Trimesh(vertices, mesh.faces, vertex_colors=colours, process=False)
    write_atomically(path, trimesh.exchange.ply.export_ply(body))


def _parse(path: Path, kind: str) -> tuple[Mesh, float | None]:
    if kind in _CLOUDS:
        from synpo_ros.geometry.point_clouds import read_point_cloud

        return read_point_cloud(path, kind), None
    data = _tidied(read_bytes(path, "mesh", MAX_MESH_BYTES), kind)
    _check_declared_size(path, kind, data)
    scene = trimesh.load_scene(io.BytesIO(data), kind, resolver=SideFiles(path), process=False)
    mesh = join_bodies(scene, path, MAX_FACES)
    if kind in ("step", "stp"):  # its reader has already converted to metres
        unit = _step_unit(data)
        return replace(mesh, vertices=mesh.vertices / unit), unit
    if kind in ("glb", "gltf"):
        return mesh, 1.0
    if kind in ("dae", "3mf"):
        # COLLADA's unit is the metre unless stated; 3MF's reader always reports one.
        stated = scene.units or ("meters" if kind == "dae" else None)
        return mesh, trimesh.units.unit_conversion(stated, "meters") if stated else None
    return mesh, None


def _tidied(data: bytes, kind: str) -> bytes:
    """Without the harmless variations that trimesh refuses or, worse, skips."""
    if kind == "obj":
        return re.sub(rb"\n +", b"\n", decode_text(data).encode().replace(b"\t", b" "))
    if kind == "stl" and _is_text_stl(data):
        return decode_text(data).encode()
    if kind == "stl":
        return data[: len(data) - (len(data) - 84) % 50]
    if kind == "ply" and (end := data.find(b"end_header")) > 0:
        return decode_text(data[:end]).encode() + data[end:]
    return data


def _check_declared_size(path: Path, kind: str, data: bytes) -> None:
    """Refuse by the header what would take long to read, or would be read in part."""
    if kind == "3mf":
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked > MAX_MESH_BYTES:
            raise SynpoError(f"{path} unpacks to more than the limit of {MAX_MESH_BYTES >> 20} MB")
    if kind == "stl" and not _is_text_stl(data):
        count = int.from_bytes(data[80:84], "little")
        if len(data) != 84 + 50 * count:
            raise ValueError("its length does not match the number of faces that it declares")
        if count > MAX_FACES:
            raise _too_many_faces(path, count)
    if kind == "ply":
        header, _, body = data.partition(b"end_header")
        counts = {name: int(n) for name, n in re.findall(rb"\nelement +(\w+) +(\d+)", header)}
        if counts.get(b"face", 0) > MAX_FACES:
            raise _too_many_faces(path, counts[b"face"])
        if b"format ascii" in header and body.rstrip().count(b"\n") < sum(counts.values()):
            raise SynpoError(f"the mesh {path} is cut short: it has fewer rows than it declares")


def _is_text_stl(data: bytes) -> bool:
    """A binary one may start with "solid" too, but has zeros among its numbers."""
    return b"\0" not in data[:4096] and b"facet" in data[:4096].lower()


def _too_many_faces(path: PathLike, count: int) -> SynpoError:
    return SynpoError(f"{path} has {count:,} faces; the limit is {MAX_FACES:,}: export it coarser")


def _step_unit(data: bytes) -> float:
    # An inch is defined in terms of a metric unit, so a file in inches names both.
    for pattern, name in [
        (rb"CONVERSION_BASED_UNIT\s*\(\s*'INCH", "in"),
        (rb"CONVERSION_BASED_UNIT\s*\(\s*'FOOT", "ft"),
        (rb"\.MILLI\.\s*,\s*\.METRE\.", "mm"),
        (rb"\.CENTI\.\s*,\s*\.METRE\.", "cm"),
    ]:
        if re.search(pattern, data, re.IGNORECASE):
            return METRES_PER_UNIT[name]
    return 1.0


def unit_name(metres: float) -> str:
    names = [name for name, length in METRES_PER_UNIT.items() if np.isclose(length, metres)]
    return names[0] if names else f"{metres:g} m"


def _metres_per(units: str) -> float:
    for name, spelt_out in _UNIT_SPELLINGS.items():
        if re.fullmatch(f"{name}|{spelt_out}", units.strip(), re.IGNORECASE):
            return METRES_PER_UNIT[name]
    raise SynpoError(f"units is {units!r}, but must be one of {', '.join(METRES_PER_UNIT)}")


def _readings(sides: np.ndarray) -> str:
    def size(name: str) -> str:
        return " x ".join(f"{side:.4g}" for side in sides * METRES_PER_UNIT[name])

    return "it is " + ", ".join(f"{size(n)} m with --units {n}" for n in ("mm", "cm", "in", "m"))
