"""Meshes from the files that CAD tools and scanners write."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, check_readable, one_line, write_atomically
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.point_clouds import mesh_point_cloud
from synpo_ros.geometry.readers import clouds, collada, gltf, obj, ply, step, stl, three_mf
from synpo_ros.geometry.readers.bodies import join_bodies
from synpo_ros.geometry.readers.source import MAX_MESH_BYTES, MeshSource
from synpo_ros.geometry.surface import texture_colours
from synpo_ros.geometry.topology import orient, weld

METRES_PER_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254, "ft": 0.3048, "um": 1e-6}
SIZE_RANGE = 0.002, 5.0  # metres, of the longest side

_READERS = {
    "stl": stl.read,
    "obj": obj.read,
    "ply": ply.read,
    "glb": gltf.read,
    "gltf": gltf.read,
    "dae": collada.read,
    "3mf": three_mf.read,
    "step": step.read,
    "stp": step.read,
    "pcd": clouds.read,
    "xyz": clouds.read,
}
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
        mesh = weld(mesh_point_cloud(mesh, path))
    return orient(mesh), unit


def read_mesh_file(path: PathLike) -> tuple[Mesh, float | None]:
    """The file's numbers, unrepaired (a cloud has no faces), and its unit in metres if stated."""
    check_readable(path, "mesh", MAX_MESH_BYTES)
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _READERS:
        raise SynpoError(f"cannot read {path} as a mesh: export it as {', '.join(_READERS)}")
    source = MeshSource(Path(path))
    try:
        with np.errstate(all="ignore"):
            bodies, unit = _READERS[kind](source)
            mesh = join_bodies(bodies, source)
    except SynpoError:
        raise
    except ImportError as error:
        raise SynpoError(f"reading {path} needs {error.name}: install synpo_ros again") from error
    except Exception as error:  # a damaged file can make a parser raise nearly anything
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise SynpoError(f"{path} is damaged or not {kind.upper()}: {cause}") from error
    if not (np.abs(mesh.vertices) < 1e15).all():
        raise SynpoError(f"the mesh {path} is damaged: some coordinates are NaN or infinite")
    return mesh, unit


def write_ply(path: PathLike, mesh: Mesh, units: str) -> None:
    """Binary PLY. A texture becomes vertex colours."""
    import trimesh

    vertices, colours = mesh.vertices / _metres_per(units), mesh.colours
    if mesh.texture is not None and mesh.uv is not None:
        colours = texture_colours(mesh.texture, mesh.uv)
    body = trimesh.Trimesh(vertices, mesh.faces, vertex_colors=colours, process=False)
    write_atomically(path, trimesh.exchange.ply.export_ply(body))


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
