"""Times what users start as processes: the commands and, where ROS is installed, the node."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import trimesh

from synpo_ros.benchmarks.scaling import SIZES
from synpo_ros.benchmarks.timing import Shot, Timing
from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_files import write_ply
from synpo_ros.sensors.image_files import write_image
from synpo_ros.synthesis.sensor import in_millimetres

_FACES = 1_000, 100_000, 2_000_000
_FOLDER_FRAMES = 100


def _run(module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", f"synpo_ros.{module}", *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        raise SynpoError(f"{' '.join(command)} failed: {run.stderr.strip()[-300:]}")
    return run.stdout


def _timed(repeats: int, *arguments: object) -> Timing:
    timing = Timing()
    for _ in range(repeats):
        timing.call(partial(_run, "cli.main", *arguments))
    return timing


def _lumpy_ring(faces: int) -> Mesh:
    sections = round((faces / 8) ** 0.5)
    ring = trimesh.creation.torus(0.04, 0.015, 4 * sections, sections)
    vertices = ring.vertices + 0.004 * np.sin(ring.vertices[:, ::-1] * (90, 70, 110) + (1, 2, 3))
    return Mesh(np.array(vertices), ring.faces.astype(np.int32))


def time_commands(model: Path, shot: Shot) -> Iterator[tuple[str, Timing]]:
    """From the start of the process to its end."""
    yield "synpo --help", _timed(5, "--help")
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_image(folder / "rgb" / "0.png", shot.rgb)
        write_image(folder / "depth" / "0.png", in_millimetres(shot.depth))
        words = ["estimate", model, "--rgb", folder / "rgb", "--depth", folder / "depth"]
        words += ["--camera", ",".join(map(str, shot.camera.intrinsics))]
        yield "synpo estimate, 1 frame", _timed(3, *words)
        for kind in "rgb", "depth":
            for number in range(1, _FOLDER_FRAMES):
                (folder / kind / f"{number}.png").hardlink_to(folder / kind / "0.png")
        yield f"synpo estimate, {_FOLDER_FRAMES} frames", _timed(1, *words)
        for faces in _FACES:
            write_ply(folder / "mesh.ply", _lumpy_ring(faces), "mm")
            words = ["inspect", folder / "mesh.ply", "--units", "mm", "-o", folder / "mesh.png"]
            yield f"synpo inspect, {faces:,} faces", _timed(1, *words)


def time_node(model: Path) -> Iterator[tuple[str, str]]:
    """The endurance benchmark's report, briefly at each size; nothing without ROS."""
    for width, height in SIZES if find_spec("rclpy") else ():
        size = "--width", width, "--height", height
        yield f"node, {width}x{height}", _run("ros.soak", model, "--seconds", 10, *size)
