"""Each layer imports only from those before it, and only the nodes import ROS."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "synpo_ros"
LAYERS = [
    "geometry",
    "sensors",
    "rendering",
    "domain",
    "synthesis",
    "networks",
    "datasets",
    "estimation",
    "grasping",
    "evaluation",
    "benchmarks",
    "training",
    "cli",
    "ros",
]
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "write imports in full"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def rank(folder):
    """Modules at the top of the package come before every layer."""
    return LAYERS.index(folder) if folder in LAYERS else -1


def forbidden_imports(folder, source):
    for name in imported_names(source):
        top, second, *_ = [*name.split("."), ""]
        is_ros = top in ("rclpy", "tf2_ros") or top.endswith(("_msgs", "_srvs"))
        # The public names at the top of the package lead to the estimation layer.
        layer = "estimation" if second[:1].isupper() else second
        is_later = top == "synpo_ros" and rank(layer) > rank(folder)
        if (is_ros and folder != "ros") or is_later:
            yield name


def test_layers_import_only_from_those_before():
    found = {
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in MODULES
        for name in forbidden_imports(path.relative_to(PACKAGE).parts[0], path.read_text("utf-8"))
    }
    assert not found


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize(
    "line",
    [
        "import rclpy.node",
        "from sensor_msgs.msg import Image",
        "from synpo_ros import training",
        "from synpo_ros import Estimator",
        "def late():\n    from synpo_ros.networks.model import Model",
    ],
)
def test_a_wrong_import_is_noticed(line):
    assert list(forbidden_imports("rendering", line))
