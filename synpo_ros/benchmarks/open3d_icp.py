"""The baseline for refinement: ICP as it is usually written with Open3D."""

import numpy as np

from synpo_ros.extras import require
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.geometry.zoom import pixel_rays

POINTS = 1000
_VOXEL = 0.004
# In diameters: the crop's radius, and the correspondence distance of each round.
_CROP, _REACHES = 0.7, (0.1, 0.03)


def refine_with_open3d(
    visible: np.ndarray,
    start: np.ndarray,
    extent: tuple[np.ndarray, float],
    camera: Camera,
    depth: np.ndarray,
) -> np.ndarray:
    """Crop, 4 mm voxels, normals, then two rounds of point-to-plane ICP.

    Args:
        visible: (POINTS, 3) in the mesh's frame: the surface that faces the camera at `start`.
        extent: The mesh's centre and diameter.
    """
    open3d = require("open3d", "the benchmark's peer")
    centre, radius = transform_points(start, extent[0]), _CROP * extent[1]
    middle, reach = camera.project(centre), camera.fx * radius / centre[2]
    (left, top), (right, bottom) = np.maximum([middle - reach, middle + reach], 0).astype(int)
    rows, columns = np.nonzero(depth[top:bottom, left:right])
    rows, columns = rows + top, columns + left
    points = pixel_rays(np.array([columns, rows]).T, camera) * depth[rows, columns, None]

    def cloud(points: np.ndarray) -> object:
        return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))

    scene = open3d.geometry.PointCloud.voxel_down_sample(
        cloud(points[np.linalg.norm(points - centre, axis=1) < radius]), _VOXEL
    )
    if scene.is_empty():
        return start
    scene.estimate_normals(open3d.geometry.KDTreeSearchParamHybrid(3 * _VOXEL, 30))
    registration, model, pose = open3d.pipelines.registration, cloud(visible), start
    for share in _REACHES:
        method = registration.TransformationEstimationPointToPlane()
        pose = registration.registration_icp(
            model, scene, share * extent[1], pose, method
        ).transformation
    return np.array(pose)
