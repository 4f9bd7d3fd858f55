"""Small YAML, JSON and OpenCV XML files, read without running code or guessing types."""

import json
import math
import re
from typing import Any
from xml.etree import ElementTree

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
    """Parse YAML (its first document), JSON or XML into nested dicts and lists of strings."""
    try:
        if text.lstrip().startswith("<"):
            return _xml_value(ElementTree.fromstring(text.lstrip()))
        if re.match(r'\s*(\[\s*)?\{\s*"', text):  # YAML would refuse JSON's tabs
            return json.loads(
                text, object_pairs_hook=_unique, parse_float=str, parse_int=str, parse_constant=str
            )
        # OpenCV misspells the version line, and text pasted from a web page has no-break spaces.
        text = re.sub(r"(?m)^%YAML[: ]1\.\d", "", text).replace("\xa0", " ")
        return next(yaml.load_all(text, _TextLoader), None)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SynpoError(f"{source}{line} is not valid YAML: {error.problem}") from error
    except ElementTree.ParseError as error:
        raise SynpoError(f"{source} is not valid UTF-8 XML: {one_line(error)}") from error
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise SynpoError(f"{source} is not valid UTF-8 YAML or JSON: {one_line(error)}") from error


def parse_number(value: object, name: str) -> float:
    """Convert text to a finite number. The error for any other value starts with `name`."""
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()) and math.isfinite(float(value)):
        return float(value)
    shown = repr(value[:40]) if isinstance(value, str) else "no single number"
    raise SynpoError(f"{name} holds {shown}, where a number such as 0.25 or 615.3 belongs")


def _xml_value(element: ElementTree.Element) -> Any:
    """OpenCV separates the numbers of a list by spaces, and tags other list items with `_`."""
    if len(element) == 0:
        words = (element.text or "").replace('"', "").split()
        return words[0] if len(words) == 1 else words
    if element[0].tag == "_":
        return [_xml_value(child) for child in element]
    return _unique([(child.tag, _xml_value(child)) for child in element])


def _unique(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping
