"""Scanned point clouds, meshed by Open3D."""

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.extras import require
from synpo_ros.files import PathLike
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.readers.source import silenced_stdout

_FEWEST_POINTS = 100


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
    open3d = require("open3d", "meshing a point cloud")
    with silenced_stdout():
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
