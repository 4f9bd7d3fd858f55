"""glTF 2.0, as JSON or GLB."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
from scipy.spatial.transform import Rotation

from synpo_ros.files import decode_text
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.readers.bodies import NO_FACES, Contents, make_body, placed, unroll
from synpo_ros.geometry.readers.polygons import check_indices, fan, strip
from synpo_ros.geometry.readers.source import MAX_FACES, MAX_NODES, NO_SURFACE, MeshSource
from synpo_ros.geometry.transforms import make_pose

Json = dict[str, Any]

_COMPONENTS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_WRAPS = {10497: "repeat", 33648: "mirror", 33071: "clamp"}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
# Required extensions that are read, or that change neither the shape nor its base colour.
_UNDERSTOOD = re.compile(r"KHR_mesh_quantization|[A-Z]+_(texture|materials|lights|techniques?)_\w+")
_INSTANCING = "EXT_mesh_gpu_instancing"


def read(source: MeshSource) -> Contents:
    return Gltf(source.read(), source).bodies(), 1.0


class Gltf:
    """A parsed file. `document` is its JSON."""

    def __init__(self, data: bytes, source: MeshSource) -> None:
        self._source = source
        self._buffers: dict[int, bytes] = {}
        self._embedded = b""
        if data.startswith(b"glTF"):
            version, total, length = struct.unpack_from("<3I", data, 4)
            if version != 2:
                raise source.unsupported(f"glTF version {version}", "export it as glTF 2.0")
            if total > len(data):
                raise ValueError("it is cut short")
            data, self._embedded = data[20 : 20 + length], data[28 + length :]
        self.document: Json = json.loads(decode_text(data).rstrip("\0"))
        if str(self.document.get("asset", {}).get("version", 2)).startswith("1"):
            raise source.unsupported("glTF version 1", "export it as glTF 2.0")
        for name in self.document.get("extensionsRequired", ()):
            if "compression" in name:
                raise source.unsupported(name, "export it with mesh compression turned off")
            if not _UNDERSTOOD.fullmatch(name):
                raise source.unsupported(f"the extension {name}")

    def bodies(self) -> Iterator[Mesh]:
        """Every primitive of the default scene, where its node puts it."""
        nodes, scenes = self.document.get("nodes", []), self.document.get("scenes")
        if scenes:
            roots = self._item("scenes", self.document.get("scene", 0)).get("nodes", [])
            if len(scenes) > 1:
                self._source.warn(f"has {len(scenes)} scenes, and only its default one is read")
        else:
            children = {child for node in nodes for child in node.get("children", ())}
            roots = [index for index in range(len(nodes)) if index not in children]
        pending = [(index, np.eye(4)) for index in reversed(roots)]
        for _ in range(MAX_NODES):
            if not pending:
                return
            index, parent = pending.pop()
            node = self._item("nodes", index)
            pose = parent @ _node_transform(node)
            pending += [(child, pose) for child in reversed(node.get("children", []))]
            if _INSTANCING in node.get("extensions", {}):
                raise self._source.unsupported(f"the extension {_INSTANCING}")
            if "skin" in node:
                self._source.warn("has a skeleton, and is read in its rest pose")
            if "mesh" in node:
                mesh = self._item("meshes", node["mesh"])
                weights = node.get("weights") or mesh.get("weights") or []
                for primitive in mesh["primitives"]:
                    yield placed(self._primitive(primitive, weights), pose)
        raise ValueError(f"its nodes form a loop, or number over {MAX_NODES:,}")

    def _primitive(self, primitive: Json, weights: list[float]) -> Mesh:
        attributes, mode = primitive["attributes"], primitive.get("mode", _TRIANGLES)
        if mode not in (_POINTS, _TRIANGLES, _STRIP, _FAN):
            self._source.warn(NO_SURFACE)
            return make_body(np.zeros((0, 3)))
        if not {"bufferView", "sparse"} & self._item("accessors", attributes["POSITION"]).keys():
            raise self._source.unsupported("compressed vertices", "turn mesh compression off")
        vertices = self._accessor(attributes["POSITION"]).astype(float)
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and "POSITION" in target:
                vertices += weight * self._accessor(target["POSITION"])
        indices = np.arange(len(vertices))
        if "indices" in primitive:
            indices = self._accessor(primitive["indices"]).ravel()
        faces: np.ndarray
        if mode == _TRIANGLES:
            if len(indices) % 3:
                raise ValueError("its triangles' corners are not a multiple of three")
            faces = indices.reshape(-1, 3)
        else:
            cut = strip if mode == _STRIP else fan
            faces = NO_FACES if mode == _POINTS else indices[cut(len(indices))]
        return make_body(vertices, faces, *self._look(primitive))

    def _look(self, primitive: Json) -> tuple[np.ndarray | None, ...]:
        """The primitive's colours, texture coordinates and texture."""
        attributes, factor, reference = primitive["attributes"], None, None
        if "material" in primitive:
            material = self._item("materials", primitive["material"])
            glossy = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
            base = material.get("pbrMetallicRoughness", {})
            factor = glossy.get("diffuseFactor", base.get("baseColorFactor"))
            reference = glossy.get("diffuseTexture", base.get("baseColorTexture"))
            if not reference and not (factor and any(factor[:3])):  # as unlit scans are exported
                reference = material.get("emissiveTexture")
                factor = None if reference else factor
        paint = None if factor is None else _to_srgb(np.array(factor[:3], float))
        # Only the factor's hue tints a pattern, since exporters write arbitrary greys there.
        tint = np.ones(3) if paint is None or not paint.any() else paint / paint.max()
        colours = None
        if "COLOR_0" in attributes:
            colours = self._accessor(attributes["COLOR_0"], normalise=True)[:, :3]
            # The format says linear, but the tools that write bytes put sRGB in them.
            is_bytes = self._item("accessors", attributes["COLOR_0"])["componentType"] == 5121
            colours = (colours * 255 if is_bytes else _to_srgb(colours)) * tint
        if reference is None:
            return paint if colours is None else colours, None, None
        texture, uv = self._texture(reference, attributes)
        if texture is not None and (tint < 1).any():
            texture = np.rint(texture * tint).astype(np.uint8)
        if texture is not None and colours is not None and np.ptp(colours, axis=0).any():
            self._source.warn("has vertex colours under a texture, and only the texture is used")
        return colours, uv, texture

    def _texture(self, reference: Json, attributes: Json) -> tuple[np.ndarray | None, ...]:
        """The image, and the coordinates into it with v upwards."""
        entry = self._item("textures", reference["index"])
        choices = [entry, *entry.get("extensions", {}).values()]
        index = next((choice["source"] for choice in choices if "source" in choice), None)
        change = reference.get("extensions", {}).get("KHR_texture_transform", {})
        name = f"TEXCOORD_{change.get('texCoord', reference.get('texCoord', 0))}"
        if index is None or name not in attributes:
            self._source.warn("has a texture without an image or coordinates: its colours are lost")
            return None, None
        image = self._item("images", index)
        if "bufferView" in image:
            texture = self._source.texture(f"#{index}", bytes(self._view(image["bufferView"])))
        elif image["uri"].startswith("data:"):
            texture = self._source.texture(f"#{index}", self._load(image["uri"]))
        else:
            texture = self._source.texture(unquote(image["uri"]))
        turn = Rotation.from_euler("z", change.get("rotation", 0)).as_matrix()[:2, :2]
        uv = self._accessor(attributes[name]) * change.get("scale", (1, 1)) @ turn
        uv = (uv + change.get("offset", (0, 0))) * (1, -1) + (0, 1)
        sampler = self._item("samplers", entry["sampler"]) if "sampler" in entry else {}
        wraps = [_WRAPS.get(sampler.get(key, 0), "repeat") for key in ("wrapS", "wrapT")]
        if texture is None or wraps == ["repeat", "repeat"]:
            return texture, uv
        return unroll(texture, np.nan_to_num(uv), wraps)

    def _accessor(self, index: int, normalise: bool = False) -> np.ndarray:
        accessor = self._item("accessors", index)
        shape = accessor["count"], _WIDTHS[accessor["type"]]
        if shape[0] > 3 * MAX_FACES:
            self._source.check_face_count(shape[0] // 3)
        values = self._array(accessor, accessor["componentType"], shape)
        if sparse := accessor.get("sparse"):
            where, count = sparse["indices"], sparse["count"]
            rows = self._array(where, where["componentType"], (count, 1)).ravel()
            check_indices(rows, len(values))
            values = values.copy()
            values[rows] = self._array(
                sparse["values"], accessor["componentType"], (count, shape[1])
            )
        if (normalise or accessor.get("normalized")) and values.dtype.kind != "f":
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def _array(self, place: Json, component: int, shape: tuple[int, int]) -> np.ndarray:
        dtype = np.dtype(_COMPONENTS[component])
        if "bufferView" not in place or shape[0] == 0:
            return np.zeros(shape, dtype)
        stride = self._item("bufferViews", place["bufferView"]).get("byteStride")
        strides = stride or dtype.itemsize * shape[1], dtype.itemsize
        view, start = self._view(place["bufferView"]), place.get("byteOffset", 0)
        if start + strides[0] * (shape[0] - 1) + strides[1] * shape[1] > len(view):
            raise ValueError("an accessor reaches beyond its buffer")
        return np.ndarray(shape, dtype, view, start, strides)

    def _view(self, index: int) -> memoryview:
        view = self._item("bufferViews", index)
        number, start = view["buffer"], view.get("byteOffset", 0)
        if number not in self._buffers:
            uri = self._item("buffers", number).get("uri")
            self._buffers[number] = self._embedded if uri is None else self._load(uri)
        return memoryview(self._buffers[number])[start : start + view["byteLength"]]

    def _load(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return self._source.side_file(unquote(uri), "buffer")

    def _item(self, table: str, index: int) -> Json:
        items = self.document.get(table, [])
        if not 0 <= index < len(items):
            raise ValueError(f"it names entry {index} of its {table}, which does not exist")
        return items[index]


def _node_transform(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    rotation = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix()
    return make_pose(rotation * node.get("scale", (1, 1, 1)), node.get("translation", (0, 0, 0)))


def _to_srgb(linear: np.ndarray) -> np.ndarray:
    """From linear light between 0 and 1 to the values from 0 to 255 that images hold."""
    linear = linear.clip(0, 1)
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
