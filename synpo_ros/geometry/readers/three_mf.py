"""3MF, with the production extension's model parts and the materials extension's colours."""

import io
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.readers.bodies import Contents, make_body, placed
from synpo_ros.geometry.readers.polygons import look_up
from synpo_ros.geometry.readers.source import MAX_MESH_BYTES, MAX_NODES, MeshSource

_UNITS = {
    "micron": 1e-6,
    "millimeter": 0.001,
    "centimeter": 0.01,
    "inch": 0.0254,
    "foot": 0.3048,
    "meter": 1.0,
}
_UNREAD_SHAPES = ("beamlattice", "booleanshape", "displacementmesh", "levelset")
_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_IDENTITY = "1 0 0 0 1 0 0 0 1 0 0 0"

Resources = dict[str | None, Element]


def read(source: MeshSource) -> Contents:
    package = _Package(source)
    links = fromstring(package.file("_rels/.rels"))
    roots = [link.attrib["Target"] for link in links if link.get("Type", "").endswith("/3dmodel")]
    root = roots[0] if roots else "3D/3dmodel.model"
    return package.bodies(root), _unit(package.model(root)[0])


class _Package:
    def __init__(self, source: MeshSource) -> None:
        self._source, self._archive = source, zipfile.ZipFile(io.BytesIO(source.read()))
        if sum(entry.file_size for entry in self._archive.infolist()) > MAX_MESH_BYTES:
            raise SynpoError(f"{source.path} unpacks to more than {MAX_MESH_BYTES >> 20} MB")
        self._names = {_part_name(name): name for name in self._archive.namelist()}
        self._models: dict[str, tuple[Element, Resources]] = {}

    def file(self, name: str) -> bytes:
        if _part_name(name) not in self._names:
            raise ValueError(f"its part {name!r} is missing")
        return self._archive.read(self._names[_part_name(name)])

    def model(self, name: str) -> tuple[Element, Resources]:
        """A model part, and its resources by id."""
        if name not in self._models:
            model = fromstring(self.file(name))
            self._models[name] = model, {e.get("id"): e for e in model.findall("{*}resources/*")}
        return self._models[name]

    def bodies(self, root: str) -> Iterator[Mesh]:
        """Every object that the build names, directly or through components."""
        main = self.model(root)[0]
        pending = [(item, root, np.eye(4)) for item in reversed(main.findall("{*}build/{*}item"))]
        for _ in range(MAX_NODES):
            if not pending:
                return
            link, part, parent = pending.pop()
            part, step = link.get(_PATH, part), np.eye(4)
            step[:3] = np.array(link.get("transform", _IDENTITY).split(), float).reshape(4, 3).T
            model, resources = self.model(part)
            if link.get("objectid") not in resources:
                raise ValueError(f"it names the object {link.get('objectid')}, which is missing")
            item, pose = resources[link.get("objectid")], parent @ step
            for shape in _UNREAD_SHAPES:
                if item.find(f".//{{*}}{shape}") is not None:
                    raise self._source.unsupported(f"a <{shape}>", "export it as a plain mesh")
            if "unit" in model.attrib and _unit(model) != _unit(main):
                raise self._source.unsupported("several units", "export it in one unit")
            pending += [(c, part, pose) for c in reversed(item.findall("{*}components/*"))]
            yield from (placed(body, pose) for body in self._object(item, resources))
        raise ValueError(f"its components form a loop, or number over {MAX_NODES:,}")

    def _object(self, item: Element, resources: Resources) -> Iterator[Mesh]:
        """One body for each group of colours or texture that the object's triangles use."""
        vertices = _table(item.findall("{*}mesh/{*}vertices/{*}vertex"), "x y z", float)
        groups: dict[str | None, list[Element]] = {}
        for triangle in item.findall("{*}mesh/{*}triangles/{*}triangle"):
            groups.setdefault(triangle.get("pid", item.get("pid")), []).append(triangle)
        for name, triangles in groups.items():
            corners = look_up(vertices, _table(triangles, "v1 v2 v3", int))
            if name is None:
                yield make_body(corners)
                continue
            first = [each.get("p1", item.get("pindex", "0")) for each in triangles]
            rows = zip(first, triangles, strict=True)
            indices = np.array([(p, t.get("p2", p), t.get("p3", p)) for p, t in rows], int)
            try:
                yield self._painted(corners, indices.ravel(), resources[name], resources)
            except (KeyError, ValueError):
                self._source.warn(f"loses the colours of group {name}: it is mixed or damaged")
                yield make_body(corners)

    def _painted(
        self, corners: np.ndarray, indices: np.ndarray, group: Element, resources: Resources
    ) -> Mesh:
        if group.tag.endswith("texture2dgroup"):
            name = resources[group.get("texid")].attrib["path"]
            uv = look_up(_table(list(group), "u v", float), indices)
            texture = self._source.texture(name, self.file(name))
            return make_body(corners, None, None, uv, texture)
        codes = [each.get("displaycolor") or each.attrib["color"] for each in group]
        colours = np.array([list(bytes.fromhex(code[1:7])) for code in codes])
        return make_body(corners, None, look_up(colours, indices))


def _table(elements: list[Element], attributes: str, kind: type) -> np.ndarray:
    names = attributes.split()
    return np.array([[e.attrib[name] for name in names] for e in elements], kind)


def _unit(model: Element) -> float:
    name = model.get("unit", "millimeter")
    if name not in _UNITS:
        raise ValueError(f"its unit {name!r} is not one of {', '.join(_UNITS)}")
    return _UNITS[name]


def _part_name(name: str) -> str:
    return unquote(name).lstrip("/").lower()
