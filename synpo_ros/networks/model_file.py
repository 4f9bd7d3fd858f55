"""The .synpo file."""

from dataclasses import asdict, fields

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.networks.archive import read_archive, reporting_damage, write_archive
from synpo_ros.networks.model import MAX_MODEL_FACES, Model, StoredNetwork
from synpo_ros.settings import TrainSettings

MAX_MODEL_BYTES = 512 * 2**20
_KIND = "model"
_MESH_TYPES = {
    "vertices": np.float64,
    "faces": np.int32,
    "colours": np.uint8,
    "uv": np.float32,
    "texture": np.uint8,
}


def save_model(model: Model, path: PathLike) -> None:
    """Write atomically: an earlier file at `path` survives any failure."""
    if fault := _mesh_fault(model.mesh):
        raise SynpoError(f"the model {path} cannot be saved: {fault}")
    arrays = {f"arrays/{name}": np.asarray(array) for name, array in model.arrays.items()}
    for part in fields(Mesh):
        if (array := getattr(model.mesh, part.name)) is not None:
            arrays[f"mesh/{part.name}"] = array
    for name, network in model.networks.items():
        arrays[f"networks/{name}.onnx"] = np.frombuffer(network.onnx, np.uint8)
        if network.quantised:
            arrays[f"networks/{name}.int8.onnx"] = np.frombuffer(network.quantised, np.uint8)
    contents = {
        "name": model.name,
        "symmetry": model.symmetry.to_dict(),
        "settings": asdict(model.settings),
        "networks": {name: [net.architecture, net.config] for name, net in model.networks.items()},
        "info": model.info,
    }
    write_archive(path, _KIND, contents, arrays, MAX_MODEL_BYTES)


def load_model(path: PathLike) -> Model:
    """Read and check a model. Nothing in the file is run as code."""
    contents, arrays = read_archive(path, _KIND, MAX_MODEL_BYTES)
    with reporting_damage(path, _KIND):
        parts = _folder(arrays, "mesh/")
        mesh = Mesh(**{name: array.astype(_MESH_TYPES[name]) for name, array in parts.items()})
        if fault := _mesh_fault(mesh):
            raise ValueError(fault)
        if not isinstance(contents["name"], str) or not contents["name"]:
            raise ValueError("it has no name")
        graphs = {name: array.tobytes() for name, array in _folder(arrays, "networks/").items()}
        networks = {
            name: StoredNetwork(
                str(kind),
                dict(config),
                graphs[f"{name}.onnx"],
                graphs.get(f"{name}.int8.onnx", b""),
            )
            for name, (kind, config) in contents["networks"].items()
        }
        return Model(
            name=contents["name"],
            mesh=mesh,
            symmetry=Symmetry.from_dict(contents["symmetry"]),
            settings=TrainSettings(**contents["settings"]),
            networks=networks,
            arrays=_folder(arrays, "arrays/"),
            info=dict(contents["info"]),
        )


def _folder(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _mesh_fault(mesh: Mesh) -> str | None:
    """The compiled kernels check no bounds, so a mesh must be sound before it reaches them."""
    count = len(mesh.vertices)
    if mesh.vertices.shape[1:] != (3,) or not np.isfinite(mesh.vertices).all():
        return "the vertices are not finite points"
    if mesh.faces.shape[1:] != (3,) or not 0 < len(mesh.faces) <= MAX_MODEL_FACES:
        return f"the mesh must have 1 to {MAX_MODEL_FACES} triangles, and has {len(mesh.faces)}"
    if mesh.faces.min() < 0 or mesh.faces.max() >= count:
        return "a face names a vertex that does not exist"
    if not np.ptp(mesh.vertices, axis=0).any():
        return "the mesh has no size"
    if mesh.colours is not None and mesh.colours.shape != (count, 3):
        return "the colours do not match the vertices"
    if mesh.uv is None and mesh.texture is None:
        return None
    if mesh.uv is None or mesh.uv.shape != (count, 2) or not np.isfinite(mesh.uv).all():
        return "the texture coordinates do not match the vertices"
    if mesh.texture is None or mesh.texture.shape[2:] != (3,) or not mesh.texture.size:
        return "the texture is not an RGB image"
    return None
