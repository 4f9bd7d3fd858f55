"""The pose node's parameters, and the files that they name."""

from dataclasses import dataclass
from pathlib import Path

from synpo_ros.estimation.estimator import Estimator
from synpo_ros.estimation.tracker import Tracker
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.grasping.grasp_file import read_grasps
from synpo_ros.grasping.grasps import Grasps
from synpo_ros.ros.instances import ros_names
from synpo_ros.ros.node_settings import InputSettings, NodeSettings
from synpo_ros.settings import Settings

# Setting one of these reads its files again, even if the value is the same.
RELOADS_MODELS = {"model", "device", "threads"}
RELOADS_GRASPS = {"grasp_file", *RELOADS_MODELS}


@dataclass(frozen=True, eq=False)
class Models:
    """The loaded files. They are built whole before they replace the running ones."""

    estimator: Estimator
    tracker: Tracker
    meshes: dict[str, Mesh]
    ros_names: dict[str, str]
    grasps: dict[str, Grasps]

    @property
    def use_depth(self) -> bool:
        return any(model.settings.sensor != "rgb" for model in self.estimator.models.values())


@dataclass(frozen=True)
class Configuration:
    estimation: Settings
    input: InputSettings
    node: NodeSettings

    def load(self, keep: Models | None = None) -> Models:
        """Read the files. With `keep`, only the grasps are read, and its tracking continues."""
        paths = [Path(path).expanduser() for path in self.node.model]
        estimator = keep.estimator if keep else Estimator(paths, self.estimation)
        meshes = {name: model.mesh for name, model in estimator.models.items()}
        grasp_file = self.node.grasp_file
        named = read_grasps(Path(grasp_file).expanduser(), meshes) if grasp_file else {}
        grasps = {name: Grasps(named[name], estimator.models[name].symmetry) for name in named}
        tracker = keep.tracker if keep else Tracker(estimator)
        return Models(estimator, tracker, meshes, ros_names(meshes), grasps)
