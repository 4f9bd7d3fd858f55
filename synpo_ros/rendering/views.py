"""A mesh on its own, to show where its frame is."""

import numpy as np

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.rendering.overlay import contact_sheet, draw_axes, draw_text
from synpo_ros.rendering.scene import Body, Lighting, Scene, Shape, render

_SIDE = 400
_VIEWPOINTS = {"+x -y +z": (0.8, -1, 0.7), "-x +y +z": (-0.8, 1, 0.7), "+x +y -z": (1, 0.8, -0.7)}
_LIGHT = Lighting(0.35, np.array([[-0.2, -0.35, -0.45]]))


def axes_picture(mesh: Mesh) -> np.ndarray:
    """Three views with the file's axes, drawn at its origin unless that is far from the part."""
    camera = Camera(intrinsic_matrix(2 * _SIDE, 2 * _SIDE, _SIDE / 2, _SIDE / 2), _SIDE, _SIDE)
    shape, offset = Shape(mesh), float(np.linalg.norm(mesh.centre))
    is_far = offset > 1.5 * mesh.diameter
    origin = mesh.centre if is_far else np.zeros(3)
    length = 0.5 * mesh.diameter
    reach = max(np.linalg.norm(origin + length * np.eye(4, 3) - mesh.centre, axis=1).max(), length)
    pictures = []
    for name, viewpoint in _VIEWPOINTS.items():
        forward = -np.array(viewpoint) / np.linalg.norm(viewpoint)
        right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
        rotation = np.array([right, np.cross(forward, right), forward])
        pose = make_pose(rotation, (0, 0, 4.6 * reach) - rotation @ mesh.centre)
        rendering = render(Scene([Body(shape, pose)], _LIGHT), camera)
        picture = np.where(rendering.depth[..., None] > 0, rendering.rgb, np.uint8(56))
        draw_axes(picture, camera, pose @ make_pose(np.eye(3), origin), length, named=True)
        draw_text(picture, f"seen from {name}", (0, 0))
        if is_far:
            draw_text(picture, f"axes moved here: the origin is {offset:.3g} m away", (0, _SIDE))
        pictures.append(picture)
    return contact_sheet(pictures, len(pictures))
