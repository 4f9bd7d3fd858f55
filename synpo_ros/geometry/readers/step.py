"""STEP, tessellated by OpenCASCADE."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from synpo_ros.extras import require
from synpo_ros.files import decode_text
from synpo_ros.geometry.readers.bodies import Contents
from synpo_ros.geometry.readers.gltf import Gltf
from synpo_ros.geometry.readers.source import MeshSource, silenced_stdout

# An inch is defined in terms of a metric unit, so a file in inches names both.
_UNITS = {
    r"CONVERSION_BASED_UNIT\s*\(\s*'INCH": 0.0254,
    r"CONVERSION_BASED_UNIT\s*\(\s*'FOOT": 0.3048,
    r"\.MILLI\.\s*,\s*\.METRE\.": 0.001,
    r"\.CENTI\.\s*,\s*\.METRE\.": 0.01,
    r"\.MICRO\.\s*,\s*\.METRE\.": 1e-6,
}
_LINK = re.compile(r"(?:DOCUMENT_FILE|EXTERNAL_IDENTIFICATION_ASSIGNMENT)\s*\(\s*'((?:[^']|'')+)'")
_FACE = re.compile(r"=\s*(?:ADVANCED_FACE|FACE_SURFACE)\s*\(")


def read(source: MeshSource) -> Contents:
    cascadio = require("cascadio", "reading a STEP file")
    text = decode_text(source.read())
    _check_whole(text, source)
    with tempfile.TemporaryDirectory() as folder, silenced_stdout():
        converted = Path(folder) / "converted.glb"
        # Unmerged, each face keeps its own colour, and the faces can be counted.
        cascadio.step_to_glb(str(source.path), str(converted), merge_primitives=False)
        if not converted.exists():
            raise ValueError("OpenCASCADE finds no surface in it")
        gltf = Gltf(converted.read_bytes(), source)
    declared = len(_FACE.findall(text))
    meshed = sum(len(mesh["primitives"]) for mesh in gltf.document.get("meshes", ()))
    if meshed < declared:
        source.warn(
            f"has {declared} faces, of which OpenCASCADE could mesh only {meshed}: "
            "check its shape, or export it as STL"
        )
    unit = next((m for name, m in _UNITS.items() if re.search(name, text, re.I)), 1.0)
    # OpenCASCADE has already converted to metres.
    return (replace(body, vertices=body.vertices / unit) for body in gltf.bodies()), unit


def _check_whole(text: str, source: MeshSource) -> None:
    """OpenCASCADE would read what is there, and skip the rest without an error."""
    if "END-ISO-10303-21" not in text:
        raise ValueError("it does not end with END-ISO-10303-21")
    for written in _LINK.findall(text):
        name = written.replace("\n", "")
        if name.lower().endswith((".step", ".stp", ".stpz")):
            raise source.unsupported(
                f"a link to the part {name!r}", "export the assembly as one STEP file"
            )
        if "." in name:
            source.warn(f"links to {name!r}, which is left out")
