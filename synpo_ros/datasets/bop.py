"""Data sets in the BOP layout. The files hold millimetres; everything here is in metres."""

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, one_line, read_text
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import about_point, turns_about
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.sensors.image_files import IMAGE_SUFFIXES, read_colour, read_depth

MM = 0.001
_MAX_JSON_BYTES = 512 * 2**20
_CONTINUOUS_STEPS = math.ceil(math.pi / 0.01)


@dataclass(frozen=True, eq=False)
class Label:
    """One object in one frame. `visibility` is the share of its silhouette that is seen."""

    object_id: int
    pose: np.ndarray
    visibility: float = 1.0


@dataclass(frozen=True, eq=False)
class BopObject:
    """An entry of models_info.json.

    Attributes:
        bounds: (2, 3), the lowest and the highest corner of its box.
        symmetries: (S, 4, 4), the identity first, continuous ones sampled as BOP does.
    """

    name: str
    diameter: float
    bounds: np.ndarray
    symmetries: np.ndarray


@dataclass(frozen=True, eq=False)
class BopFrame:
    """A frame's labels, and where its images are."""

    folder: Path
    scene_id: int
    image_id: int
    K: np.ndarray
    depth_scale: float
    labels: tuple[Label, ...]

    def read(self) -> tuple[np.ndarray, Camera, np.ndarray | None]:
        """The colour image, the camera, and the depth if the scene has any."""
        rgb = read_colour(self._image("gray" if (self.folder / "gray").is_dir() else "rgb"))
        has_depth = (self.folder / "depth").is_dir()
        depth = read_depth(self._image("depth"), self.depth_scale) if has_depth else None
        if depth is not None and depth.shape != rgb.shape[:2]:
            raise SynpoError(f"{self._image('depth')} is not of the size of its colour image")
        return rgb, Camera(self.K, rgb.shape[1], rgb.shape[0]), depth

    def _image(self, kind: str) -> Path:
        paths = [self.folder / kind / f"{self.image_id:06d}{end}" for end in IMAGE_SUFFIXES]
        return next((path for path in paths if path.exists()), paths[0])


class BopDataset:
    """One split of a data set.

    Args:
        folder: The data set, one of its splits, or one scene.
        split: Such as test or train_pbr. By default the test split, or the only one.
    """

    def __init__(self, folder: PathLike, split: str | None = None) -> None:
        scenes = _find_scenes(Path(folder).absolute(), split)
        self.split, self.root = scenes[0].parent.name, scenes[0].parent.parent
        self.frames = [frame for scene in scenes for frame in _read_scene(scene)]
        self.object_ids = sorted({x.object_id for frame in self.frames for x in frame.labels})

    @cached_property
    def objects(self) -> dict[int, BopObject]:
        path = self._models("models_eval", "models", "models_cad") / "models_info.json"
        with _reading(path) as entries:
            objects = {int(key): _read_object(int(key), entry) for key, entry in entries.items()}
        if missing := set(self.object_ids) - set(objects):
            raise SynpoError(
                f"{path} lacks object {min(missing)}, which the frames are labelled with"
            )
        return objects

    @cached_property
    def targets(self) -> dict[tuple[int, int], dict[int, int]] | None:
        """The benchmark's list, if there is one: by scene and image, how many of each object."""
        path = self.root / "test_targets_bop19.json"
        if not (self.split.startswith("test") and path.exists()):
            return None
        targets: dict[tuple[int, int], dict[int, int]] = {}
        with _reading(path) as entries:
            for entry in entries:
                counts = targets.setdefault((int(entry["scene_id"]), int(entry["im_id"])), {})
                counts[int(entry["obj_id"])] = max(int(entry["inst_count"]), 0)
        return targets

    def mesh(self, object_id: int) -> Mesh:
        """The object's mesh, cleaned as it is for training."""
        from synpo_ros.geometry.mesh_files import load_mesh  # only meshes need its libraries

        return load_mesh(self._models("models", "models_cad") / mesh_name(object_id), "mm")

    def scoring_mesh(self, object_id: int) -> Mesh:
        """The mesh that BOP scores with, with exactly the file's vertices."""
        from synpo_ros.geometry.mesh_files import read_mesh_file

        path = self._models("models_eval", "models", "models_cad") / mesh_name(object_id)
        mesh = read_mesh_file(path)[0]
        return Mesh(mesh.vertices * MM, mesh.faces)

    def _models(self, *names: str) -> Path:
        return next(
            (self.root / n for n in names if (self.root / n).is_dir()), self.root / "models"
        )


def mesh_name(object_id: int) -> str:
    return f"obj_{object_id:06d}.ply"


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, "BOP file", _MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise SynpoError(f"{path} is not valid JSON: {one_line(error)}") from error


def pose_from_numbers(rotation: Any, millimetres: Any) -> np.ndarray:
    """From BOP's nine and three numbers. Raises ValueError unless they are a pose."""
    pose = make_pose(_array(rotation, 3, 3), _array(millimetres, 3) * MM)
    turn = pose[:3, :3]
    # Loose, because LINEMOD-Occlusion's own labels are up to 1% off.
    if np.abs(turn @ turn.T - np.eye(3)).max() > 0.1 or np.linalg.det(turn) < 0:
        raise ValueError("the rotation matrix is not a rotation")
    return pose


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Any]:
    """Yield a JSON file's contents, and turn errors in reading them into a `SynpoError`."""
    contents = read_json(path)
    try:
        yield contents
    except KeyError as error:
        raise SynpoError(f"{path} lacks the entry {error}") from error
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise SynpoError(f"{path} is not in the BOP format: {one_line(error)}") from error


def _array(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, np.float64).reshape(shape)
    if not (np.abs(array) < 1e12).all():
        raise ValueError("a number is NaN or out of range")
    return array


def _find_scenes(folder: Path, split: str | None) -> list[Path]:
    if not folder.is_dir():
        raise SynpoError(f"the BOP folder {folder} does not exist")
    for pattern in ("scene_gt.json", "*/scene_gt.json"):
        if split is None and (found := sorted(folder.glob(pattern))):
            return [path.parent for path in found]
    splits = sorted({path.parents[1].name for path in folder.glob("*/*/scene_gt.json")})
    if not splits:
        raise SynpoError(
            f"{folder} is not a labelled BOP data set: it has no SPLIT/SCENE/scene_gt.json"
        )
    # T-LESS and HomebrewedDB have a split for each camera, and the benchmark uses the PrimeSense.
    usual = "test", "test_primesense", "val", "val_primesense", *splits[: len(splits) == 1]
    chosen = next((name for name in ([split] if split else usual) if name in splits), None)
    if chosen is None:
        raise SynpoError(
            f"choose with --split one of the labelled splits of {folder}: {', '.join(splits)}"
        )
    return _find_scenes(folder / chosen, None)


def _read_scene(folder: Path) -> list[BopFrame]:
    if not folder.name.isdecimal():
        raise SynpoError(f"the scene folder {folder} must be named by its number, such as 000001")
    with _reading(folder / "scene_gt.json") as entries:
        labels = {
            int(key): [
                Label(int(x["obj_id"]), pose_from_numbers(x["cam_R_m2c"], x["cam_t_m2c"]))
                for x in entry
            ]
            for key, entry in entries.items()
        }
    if (folder / "scene_gt_info.json").exists():
        with _reading(folder / "scene_gt_info.json") as entries:
            for image_id, found in labels.items():
                shares = _array([x["visib_fract"] for x in entries[str(image_id)]], len(found))
                found[:] = [replace(x, visibility=s) for x, s in zip(found, shares.tolist())]
    with _reading(folder / "scene_camera.json") as entries:
        cameras = {image_id: entries[str(image_id)] for image_id in sorted(labels)}
        return [
            BopFrame(
                folder,
                int(folder.name),
                image_id,
                _array(camera["cam_K"], 3, 3),
                float(camera.get("depth_scale") or 1) * MM,
                tuple(labels[image_id]),
            )
            for image_id, camera in cameras.items()
        ]


def _read_object(object_id: int, entry: dict[str, Any]) -> BopObject:
    listed = _array(entry.get("symmetries_discrete", []), -1, 16).reshape(-1, 4, 4)
    symmetries = np.array([np.eye(4), *(pose_from_numbers(s[:3, :3], s[:3, 3]) for s in listed)])
    turns = []
    for continuous in entry.get("symmetries_continuous", [])[:3]:
        axis, offset = _array(continuous["axis"], 3), _array(continuous["offset"], 3) * MM
        if not np.linalg.norm(axis):
            raise ValueError("an axis of symmetry is zero")
        turns.append(
            about_point(turns_about(axis / np.linalg.norm(axis), _CONTINUOUS_STEPS), offset)
        )
    if turns:
        symmetries = (np.concatenate(turns) @ symmetries[:, None]).reshape(-1, 4, 4)
    low, size = (_array([entry[f"{k}_{axis}"] for axis in "xyz"], 3) * MM for k in ("min", "size"))
    diameter = _array(entry["diameter"], 1).item() * MM
    if diameter <= 0:
        raise ValueError("a diameter is not above 0")
    name = str(entry.get("name") or Path(mesh_name(object_id)).stem)
    return BopObject(name, diameter, np.array([low, low + size]), symmetries)
