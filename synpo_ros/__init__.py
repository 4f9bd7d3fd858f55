"""6DoF object poses from a CAD file and a camera."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from synpo_ros.errors import SynpoError
    from synpo_ros.estimation.detection import Detection
    from synpo_ros.estimation.estimator import Estimator
    from synpo_ros.estimation.tracker import Tracker
    from synpo_ros.geometry.camera import Camera
    from synpo_ros.geometry.camera_fit import fit_camera
    from synpo_ros.grasping.bins import Bin
    from synpo_ros.grasping.gripper import ParallelGripper, SuctionCup
    from synpo_ros.grasping.planner import Grasp, GraspPlan, GraspPlanner, Outcome
    from synpo_ros.sensors.cloud_files import read_cloud
    from synpo_ros.settings import Settings

# Importing ONNX Runtime starts a thread that reports to its maker, and for which a forked child
# waits for ever as it exits.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.2.0"
__all__ = [
    "Bin",
    "Camera",
    "Detection",
    "Estimator",
    "Grasp",
    "GraspPlan",
    "GraspPlanner",
    "Outcome",
    "ParallelGripper",
    "Settings",
    "SuctionCup",
    "SynpoError",
    "Tracker",
    "fit_camera",
    "read_cloud",
]

_MODULES = {
    "Bin": "grasping.bins",
    "Camera": "geometry.camera",
    "Detection": "estimation.detection",
    "Estimator": "estimation.estimator",
    "Grasp": "grasping.planner",
    "GraspPlan": "grasping.planner",
    "GraspPlanner": "grasping.planner",
    "Outcome": "grasping.planner",
    "ParallelGripper": "grasping.gripper",
    "Settings": "settings",
    "SuctionCup": "grasping.gripper",
    "SynpoError": "errors",
    "Tracker": "estimation.tracker",
    "fit_camera": "geometry.camera_fit",
    "read_cloud": "sensors.cloud_files",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `synpo --help` does not wait for numba.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
