"""COLLADA (DAE). A broken material costs a body its colours, never its shape."""

from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.readers.bodies import Contents, byte_scaled, make_body, placed, unroll
from synpo_ros.geometry.readers.polygons import clip_ears, fan, look_up, strip, triangulate
from synpo_ros.geometry.readers.source import MAX_NODES, NO_SURFACE, MeshSource
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector

_SURFACES = ("triangles", "polylist", "polygons", "tristrips", "trifans")
_WRAPS = {"MIRROR": "mirror", "CLAMP": "clamp", "BORDER": "clamp"}


class _BrokenLinkError(ValueError):
    """An element names another that is not in the file."""


def read(source: MeshSource) -> Contents:
    root = fromstring(source.read().lstrip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    stated = root.find("asset/unit")
    unit = 1.0 if stated is None else _metres(stated)
    if not 0 < unit < np.inf:
        raise ValueError(f"its unit is {unit} m")
    nested = root.findall(".//node/asset/unit") + root.findall(".//geometry/asset/unit")
    if any(not np.isclose(_metres(each), unit) for each in nested):
        raise source.unsupported("several units", "export it in one unit")
    return _Collada(root, source).bodies(), unit


class _Collada:
    def __init__(self, root: Element, source: MeshSource) -> None:
        self._root, self._source = root, source
        # Exporters reuse one id for, say, a node and its geometry, so the tag is part of the key.
        self._ids = {(each.tag, each.get("id")): each for each in root.iter() if each.get("id")}
        self._arrays: dict[Element, np.ndarray] = {}

    def bodies(self) -> Iterator[Mesh]:
        chosen = self._root.find("scene/instance_visual_scene")
        scene = self._root.find(".//visual_scene")
        if chosen is not None and len(self._root.findall(".//visual_scene")) > 1:
            scene = self._linked("visual_scene", chosen.get("url"))
        if scene is None:
            for geometry in self._root.iter("geometry"):
                yield from self._geometry(geometry, geometry)
            return
        pending = [(scene, np.eye(4))]
        for _ in range(MAX_NODES):
            if not pending:
                return
            node, parent = pending.pop()
            pose = parent @ self._transform(node)
            links = [self._linked("node", i.get("url")) for i in node.findall("instance_node")]
            pending += [(child, pose) for child in reversed(node.findall("node") + links)]
            for instance in node:
                if instance.tag in ("instance_geometry", "instance_controller"):
                    geometry, shape = self._instanced(instance.get("url"))
                    for body in self._geometry(geometry, instance):
                        yield placed(body, pose @ shape)
        raise ValueError(f"its nodes form a loop, or number over {MAX_NODES:,}")

    def _linked(self, tag: str, url: str | None) -> Element:
        url = (url or "").strip()
        for name in (url, unquote(url)):
            if (found := self._ids.get((tag, name.removeprefix("#")))) is not None:
                return found
        raise _BrokenLinkError(f"it names the {tag} {url!r}, which is not in the file")

    def _instanced(self, url: str | None) -> tuple[Element, np.ndarray]:
        """The geometry that `url` leads to, through any controllers, and its bind transform."""
        controller = self._ids.get(("controller", (url or "").removeprefix("#")))
        if controller is None:
            return self._linked("geometry", url), np.eye(4)
        self._source.warn("has a skeleton or morph targets, and is read in its rest pose")
        geometry, shape = self._instanced(controller.findall("*[@source]")[0].get("source"))
        bind = controller.find("skin/bind_shape_matrix")
        return geometry, shape if bind is None else _numbers(bind).reshape(4, 4) @ shape

    def _transform(self, node: Element) -> np.ndarray:
        pose = np.eye(4)
        for step in node:
            if step.tag == "matrix":
                pose = pose @ _numbers(step).reshape(4, 4)
            elif step.tag == "translate":
                pose = pose @ make_pose(np.eye(3), _numbers(step))
            elif step.tag == "scale":
                pose = pose @ np.diag([*_numbers(step), 1])
            elif step.tag == "rotate" and (values := _numbers(step))[:3].any():
                vector = values[:3] / np.linalg.norm(values[:3]) * np.radians(values[3])
                pose = pose @ make_pose(rotation_from_vector(vector), np.zeros(3))
            elif step.tag in ("lookat", "skew") and node.find(".//instance_geometry") is not None:
                raise self._source.unsupported(f"a <{step.tag}> transform", "bake its transforms")
        return pose

    def _geometry(self, geometry: Element, instance: Element) -> Iterator[Mesh]:
        mesh = geometry.find("mesh")
        if geometry.find("brep") is not None or geometry.find("convex_mesh") is not None:
            raise self._source.unsupported("a B-rep or a convex hull", "export it as triangles")
        if mesh is None or any(part.tag in ("lines", "linestrips") for part in mesh):
            self._source.warn(NO_SURFACE)
        bindings = {each.get("symbol"): each for each in instance.iter("instance_material")}
        for part in () if mesh is None else mesh:
            if part.tag in _SURFACES and any(p.text and p.text.strip() for p in part.iter("p")):
                yield self._surface(geometry, part, bindings.get(part.get("material")))

    def _surface(self, geometry: Element, part: Element, binding: Element | None) -> Mesh:
        inputs = [(each, int(each.get("offset", 0))) for each in part.findall("input")]
        stride = 1 + max(offset for _, offset in inputs)
        shared = next((at for each, at in inputs if each.get("semantic") == "VERTEX"), 0)
        inputs += [(each, shared) for each in geometry.findall("mesh/vertices/input")]
        rings = [_numbers(e, int).reshape(-1, stride) for e in part.iter() if e.tag in ("p", "h")]
        indices = np.concatenate(rings)

        def per_corner(semantic: str, width: int, number: str | None = None) -> np.ndarray | None:
            matching = [pair for pair in inputs if pair[0].get("semantic") == semantic]
            if not matching:
                return None
            chosen, offset = min(matching, key=lambda pair: pair[0].get("set") != number)
            values = self._values(geometry, chosen.get("source", ""))[:, :width]
            return look_up(values, indices[:, offset])

        points = per_corner("POSITION", 3)
        if points is None:
            raise ValueError("a mesh has no positions")
        corners = _triangles(part, points, [len(ring) for ring in rings])
        try:
            colours, texture, wraps, uv_set = self._material(binding)
            if (painted := per_corner("COLOR", 3)) is not None:
                colours = byte_scaled(painted)[corners]
            uv = None if texture is None else per_corner("TEXCOORD", 2, uv_set)
        except ValueError as error:
            self._source.warn(f"loses the colours or texture of a body: {error}")
            return make_body(points[corners])
        if texture is not None and uv is None:
            self._source.warn("has faces without texture coordinates, which lose their texture")
        if texture is not None and uv is not None and wraps != ["repeat", "repeat"]:
            texture, uv = unroll(texture, np.nan_to_num(uv), wraps)
        uv = None if uv is None else uv[corners]
        return make_body(points[corners], None, colours, uv, texture)

    def _values(self, geometry: Element, url: str) -> np.ndarray:
        """The rows of a <source>. Some exporters give each geometry's sources the same ids."""
        own = (each for each in geometry.findall("mesh/source") if f"#{each.get('id')}" == url)
        source = next(own, None)
        source = self._linked("source", url) if source is None else source
        if source not in self._arrays:
            accessor, numbers = source.find(".//accessor"), source.find("float_array")
            if accessor is None:
                raise ValueError(f"the source {url!r} has no accessor")
            if numbers is None:
                numbers = self._linked("float_array", accessor.get("source"))
            values = _numbers(numbers)[int(accessor.get("offset", 0)) :]
            self._arrays[source] = values.reshape(-1, int(accessor.get("stride", 1)))
        return self._arrays[source]

    def _material(
        self, binding: Element | None
    ) -> tuple[np.ndarray | None, np.ndarray | None, list[str], str | None]:
        """The diffuse colour, or else the texture, its wrapping and its set of coordinates."""
        link = None
        if binding is not None:
            link = self._linked("material", binding.get("target")).find("instance_effect")
        if binding is None or link is None:
            return None, None, [], None
        effect = self._linked("effect", link.get("url"))
        places = ("diffuse/texture", "emission/texture", "diffuse/color", "constant/emission/color")
        found = [each for place in places for each in effect.findall(f".//{place}")]
        if not found or found[0].tag == "color":
            return byte_scaled(_numbers(found[0])[:3]) if found else None, None, [], None

        # A texture names its image directly, or through a sampler and a surface.
        name = found[0].get("texture", "")
        parameters = {each.get("sid"): each for each in effect.iter("newparam")}
        sampler = parameters.get(name, found[0])
        wraps = [_WRAPS.get(sampler.findtext(f".//wrap_{axis}", ""), "repeat") for axis in "st"]
        surface = parameters.get(sampler.findtext(".//source", "").strip(), sampler)
        direct = sampler.find(".//instance_image")
        name = surface.findtext(".//init_from", name) if direct is None else direct.get("url", "")
        image = self._linked("image", name)
        embedded = image.findtext(".//hex") or image.findtext("data")
        file = (image.findtext("init_from/ref") or image.findtext("init_from") or "").strip()
        if not (file or embedded):
            raise ValueError(f"the image {name!r} names no file")
        data = bytes.fromhex("".join(embedded.split())) if embedded else None
        texture = self._source.texture(unquote(file).removeprefix("file://") or name, data)
        sets = {e.get("semantic"): e.get("input_set") for e in binding.iter("bind_vertex_input")}
        return None, texture, wraps, sets.get(found[0].get("texcoord"))


def _triangles(part: Element, points: np.ndarray, ring_sizes: list[int]) -> np.ndarray:
    """(T, 3) indices into the corners `points`, which come in one ring for each <p> or <h>."""
    corners, starts = np.arange(len(points)), np.cumsum([0, *ring_sizes])
    if part.tag == "triangles":
        if len(points) % 3 or len(points) < 3 * int(part.get("count", 0)):
            raise ValueError("a list of triangles is shorter than it declares")
        return corners.reshape(-1, 3)
    if part.tag == "polylist":
        return triangulate(points, corners, _numbers(part.findall("vcount")[0], int))
    if part.tag != "polygons":
        cut = strip if part.tag == "tristrips" else fan
        return np.concatenate([starts[i] + cut(size) for i, size in enumerate(ring_sizes)])
    if part.find("ph") is None:
        return triangulate(points, corners, np.array(ring_sizes))
    triangles, ring = [], 0
    for polygon in (each for each in part if each.tag in ("p", "ph")):
        ends = starts[ring + 1 : ring + 1 + max(len(polygon), 1)] - starts[ring]
        own = points[starts[ring] :][: ends[-1]]
        outline = own[: ends[0]] - own[0]
        if (normal := np.cross(outline[:-1], outline[1:]).sum(0)).any():
            triangles.append(starts[ring] + clip_ears(own, normal, ends.tolist()))
        ring += len(ends)
    return np.concatenate(triangles)


def _numbers(element: Element, kind: type = float) -> np.ndarray:
    # 3ds Max writes decimal commas in some locales. Only spaces separate numbers.
    return np.array((element.text or "").replace(",", ".").split(), kind)


def _metres(unit: Element) -> float:
    return float(unit.get("meter", "1").replace(",", "."))
