"""Libraries that only some jobs need."""

import importlib
from typing import Any

from synpo_ros.errors import SynpoError
from synpo_ros.files import one_line

EXTRAS = {  # module: the package's extra that installs it
    "cascadio": "step",
    "onnx": "train",
    "open3d": "open3d",
    "rosbags": "bags",
    "torch": "train",
}


def install_command(module: str) -> str:
    return f'in the synpo_ros folder, run pip install ".[{EXTRAS[module]}]"'


def require(module: str, purpose: str) -> Any:
    """Import one of `EXTRAS`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise SynpoError(
            f"{purpose} needs {module} ({one_line(error)}): {install_command(module)}"
        ) from error
