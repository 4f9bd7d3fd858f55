"""Small YAML and JSON files, read without running code or guessing types."""

import json
import math
import re
from typing import Any

import yaml

from synpo_ros.errors import SynpoError
from synpo_ros.files import one_line

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text and ignores tags: YAML 1.1 would read 010 as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        return _unique(
            [(self.construct_scalar(k), self.construct_object(v)) for k, v in node.value]
        )


def parse_document(text: str, source: str) -> Any:
    """Nested dicts and lists of strings, from YAML (its first document, OpenCV's too) or JSON."""
    try:
        if re.match(r'\s*(\[\s*)?\{\s*"', text):  # YAML would refuse JSON's tabs
            return json.loads(
                text, object_pairs_hook=_unique, parse_float=str, parse_int=str, parse_constant=str
            )
        # OpenCV misspells the version line, and text pasted from a web page has no-break spaces.
        text = re.sub(r"(?m)^%YAML[: ]1\.\d", "", text).replace("\xa0", " ")
        return next(yaml.load_all(text, _TextLoader), None)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SynpoError(f"{source}{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise SynpoError(f"{source} is not valid UTF-8 YAML or JSON: {one_line(error)}") from error


def parse_number(value: object, name: str) -> float:
    """A value of `parse_document`, or a typed one, as a finite number. `name` says where it is."""
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()) and math.isfinite(float(value)):
        return float(value)
    shown = repr(value[:40]) if isinstance(value, str) else "no single number"
    raise SynpoError(f"{name} holds {shown}, where a number such as 0.25 or 615.3 belongs")


def _unique(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping
