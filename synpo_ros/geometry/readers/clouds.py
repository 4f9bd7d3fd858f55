"""Point clouds in XYZ and PCD files."""

import io

import numpy as np

from synpo_ros.extras import require
from synpo_ros.files import decode_text
from synpo_ros.geometry.readers.bodies import NO_FACES, Contents, make_body
from synpo_ros.geometry.readers.source import MeshSource, silenced_stdout


def read(source: MeshSource) -> Contents:
    data = source.read()  # also for Open3D, so that the run knows the file as one of its inputs
    if source.path.suffix.lower() == ".xyz":
        points, colours = _read_xyz(decode_text(data))
    else:
        open3d = require("open3d", "reading a PCD file")
        with silenced_stdout():
            cloud = open3d.io.read_point_cloud(str(source.path), "pcd", True, True)
        points = np.array(cloud.points)
        colours = np.asarray(cloud.colors) * 255 if cloud.has_colors() else None
    return [make_body(points, NO_FACES, colours)], None


def _read_xyz(text: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Rows of x y z, then perhaps colours from 0 to 255, normals or anything else."""
    first = next((row for row in io.StringIO(text) if row[0] not in "#/\r\n"), None)
    if first is None:
        raise ValueError("it holds no points")
    # With a comma between spaces or semicolons it is a decimal comma, which fails to parse.
    delimiter = ";" if ";" in first else "," if len(first.replace(", ", ",").split()) == 1 else None
    rows = np.loadtxt(io.StringIO(text), comments=("#", "//"), delimiter=delimiter, ndmin=2)
    if rows.shape[1] < 3:
        raise ValueError("its rows must start with x, y and z")
    rows = rows[np.isfinite(rows[:, :3]).all(1)]
    extra = rows[:, 3:6]
    coloured = extra.shape[1] == 3 and (extra == np.rint(extra).clip(0, 255)).all()
    return rows[:, :3], extra if coloured and (extra > 1).any() else None
