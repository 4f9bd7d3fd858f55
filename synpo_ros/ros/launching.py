"""Launch arguments from settings. `ros2 launch` runs this without the project's pip packages."""

from dataclasses import fields
from typing import Any

import yaml
from launch import LaunchContext
from launch.actions import DeclareLaunchArgument


def declare_arguments(*kinds: Any) -> list[DeclareLaunchArgument]:
    """One for each field of these dataclasses. An empty one leaves the parameter as it is."""
    return [
        DeclareLaunchArgument(each.name, default_value="", description=each.metadata["description"])
        for kind in kinds
        for each in fields(kind)
    ]


def given_parameters(context: LaunchContext, *kinds: Any) -> dict[str, Any]:
    parameters = {}
    for each in (each for kind in kinds for each in fields(kind)):
        if text := context.launch_configurations[each.name]:
            is_text = isinstance(each.default, str | tuple) and not text.startswith("[")
            parameters[each.name] = text if is_text else yaml.safe_load(text)
    return parameters
