"""STL, binary or text."""

import re

import numpy as np

from synpo_ros.files import decode_text
from synpo_ros.geometry.readers.bodies import Contents, make_body
from synpo_ros.geometry.readers.source import MeshSource

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])
_LOOP = re.compile(r"outer\s+loop" + r"\s+vertex\s+(\S+\s+\S+\s+\S+)" * 3 + r"\s+end\s*loop")


def read(source: MeshSource) -> Contents:
    data = source.read()
    # A binary file may start with "solid" too, but it has zeros among its numbers.
    if b"\0" not in data[:4096] and b"facet" in data[:4096].lower():
        return [make_body(_text_corners(decode_text(data).lower()))], None
    count = int.from_bytes(data[80:84], "little")
    if (len(data) - 84) // _FACET.itemsize != count:
        raise ValueError("its length does not match the number of faces that it declares")
    source.check_face_count(count)
    facets = np.frombuffer(data, _FACET, count, 84)
    if (facets["colour"] != facets["colour"][:1]).any():
        source.warn("has face colours, which STL does not standardise: export PLY to keep them")
    return [make_body(facets["corners"])], None


def _text_corners(text: str) -> np.ndarray:
    loops = _LOOP.findall(text)
    if not loops or len(loops) != len(re.findall(r"\bend\s*facet", text)):
        raise ValueError("a facet does not have three vertices of three numbers each")
    if not re.search(r"end\s*solid", text[text.rfind("vertex") :]):
        raise ValueError("it is cut short before its endsolid line")
    return np.loadtxt((" ".join(loop).replace("\n", " ") for loop in loops), comments=None)
