"""Dataclasses of settings as described, validated ROS parameters."""

import difflib
import re
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from synpo_ros.documents import parse_document, parse_number
from synpo_ros.errors import SynpoError

Group = TypeVar("Group")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def declare(node: Node, kind: type[Group], fixed: bool = False) -> Group:
    """Declare a parameter for each field of the dataclass `kind`, and build one from them."""
    values = {}
    for setting in fields(kind):  # type: ignore[arg-type]
        # Typing is dynamic so that 1 passes for 1.0, and one path for a list of them.
        descriptor = ParameterDescriptor(
            description=setting.metadata["description"],
            read_only=fixed or setting.metadata["fixed"],
            dynamic_typing=True,
        )
        default = "" if setting.default == () else setting.default
        values[setting.name] = node.declare_parameter(setting.name, default, descriptor).value
    return kind(**_typed(kind, values))


def changed(settings: Any, values: Mapping[str, Any]) -> Any:
    """Return a copy of `settings` with those of `values` that are its fields."""
    return replace(settings, **_typed(type(settings), values))


def refuse_misspelt(node: Node) -> None:
    """Refuse near misses of declared names. Others pass, since /** in a file serves many nodes."""
    declared = list(node.get_parameters_by_prefix(""))
    for name in node._parameter_overrides.keys() - declared:
        if meant := difflib.get_close_matches(name, declared, 1, cutoff=0.8):
            raise SynpoError(f"there is no parameter {name!r}: did you mean {meant[0]!r}?")
        node.get_logger().warning(f"ignoring the unknown parameter {name!r}")


def _typed(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        setting.name: _convert(setting.name, values[setting.name], setting.type, setting.default)
        for setting in fields(kind)
        if setting.name in values
    }


def _convert(name: str, value: Any, wanted: Any, default: Any) -> Any:
    if value is None:  # how ROS reads an empty list in a file
        return default
    if isinstance(default, tuple):
        item = wanted.__args__[0]
        return tuple(_convert(name, each, item, None) for each in _items(name, value))
    if wanted is float and type(value) in (float, int, str):
        return parse_number(str(value), name)
    if wanted is int and isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value):
        return int(value)
    if type(value) is not wanted:
        raise SynpoError(f"{name} holds {value!r}, but needs {_KINDS[wanted]}")
    return value


def _items(name: str, value: Any) -> Iterable[Any]:
    # `ros2 param set` sends a list as text if it mixes 1 and 1.5, and so do our launch files.
    if isinstance(value, str) and value.startswith("["):
        value = parse_document(value, name)
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple | array) else [value]
