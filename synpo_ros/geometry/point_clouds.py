"""Scanned point clouds, meshed by Open3D."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.extras import require
from synpo_ros.files import PathLike, read_text
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_files import MAX_MESH_BYTES

_FEWEST_POINTS = 100
_NO_FACES = np.empty((0, 3), np.int32)


def read_point_cloud(path: Path, kind: str) -> Mesh:
    """A PCD or XYZ file as a mesh without faces."""
    if kind == "xyz":
        points, colours = _read_xyz(path)
    else:
        open3d = _open3d()
        with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
            cloud = open3d.io.read_point_cloud(str(path), "pcd", True, True)
        points = np.array(cloud.points)
        colours = np.rint(np.asarray(cloud.colors) * 255) if cloud.has_colors() else None
    if len(points) == 0:
        raise ValueError("it holds no points")
    return Mesh(points, _NO_FACES, None if colours is None else colours.astype(np.uint8))


def mesh_point_cloud(points: Mesh, path: PathLike) -> Mesh:
    """Poisson's surface through the points, without the parts that no point is near."""
    from scipy.spatial import cKDTree

    # Open3D works partly in single precision, which surveyors' coordinates would exhaust.
    centre, size = points.centre, np.ptp(points.bounds, axis=0).max()
    scaled = (points.vertices - centre) / size
    kept = np.unique(np.rint(scaled * 256), axis=0, return_index=True)[1]
    scaled = scaled[kept]
    if len(kept) < _FEWEST_POINTS or np.linalg.eigvalsh(np.cov(scaled.T))[0] < 1e-8:
        raise SynpoError(
            f"{path} has no faces, and its {len(kept)} distinct points are too few or too flat "
            f"to make a surface: it takes {_FEWEST_POINTS} or more, from all sides of the object"
        )
    open3d = _open3d()
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(scaled))
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(12))
        cloud.orient_normals_consistent_tangent_plane(12)
        poisson = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson
        surface = poisson(cloud, depth=7, n_threads=1)[0]
    vertices, faces = np.array(surface.vertices), np.array(surface.triangles, np.int32)
    tree = cKDTree(scaled)
    gaps, nearest = tree.query(vertices)
    spacing = np.median(tree.query(scaled, 7)[0][:, -1])
    faces = faces[(gaps[faces] < 1.5 * spacing).all(1)]
    if len(faces) == 0:
        raise SynpoError(f"the points of {path} do not lie on a surface")
    colours = None if points.colours is None else points.colours[kept][nearest]
    return Mesh(vertices * size + centre, faces, colours)


def _read_xyz(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Rows of x y z, then perhaps colours from 0 to 255, normals or anything else."""
    text = read_text(path, "point cloud", MAX_MESH_BYTES)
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


def _open3d() -> Any:
    return require("open3d", "meshing a point cloud")
