"""Runs the estimator on renders, so that numba compiles its kernels before a real frame comes."""

import copy

import numpy as np

from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detection import Detection
from synpo_ros.estimation.estimator import Estimator
from synpo_ros.estimation.object_estimator import ObjectEstimator
from synpo_ros.estimation.refine.line_refinement import FINE_ROUNDS, refine_by_lines
from synpo_ros.estimation.tracker import Tracker
from synpo_ros.estimation.verify.differences import draw_together, edge_evidence, pixel_costs
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.simplification import simplify
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, transform_points
from synpo_ros.grasping.bins import Bin
from synpo_ros.grasping.planner import GraspPlanner
from synpo_ros.rendering.overlay import draw_poses
from synpo_ros.rendering.scene import Body, Lighting, Scene, Shape, render
from synpo_ros.settings import Settings
from synpo_ros.synthesis.frames import plain_camera

_DISTANCE = 3.0  # diameters
_FEW_FACES = 500


def warm_up(estimator: Estimator, has_depth: bool) -> None:
    """Search for, refine, track and draw a render of each model.

    Raises a SynpoError if a model cannot work on frames of this kind.
    """
    camera, settings = plain_camera(320, 240), estimator.settings
    try:
        for name, model in estimator.models.items():
            # The user's workspace or threshold could end the search before its later stages.
            estimator.settings = Settings(max_distance=2 * _DISTANCE * model.mesh.diameter)
            rgb, depth, pose = _render(model.mesh, camera)
            frame = rgb, camera, depth if has_depth else None
            estimator.estimate(*frame, names=[name])
            estimator.refine(name, pose, *frame)
            _run_rare_stages(estimator.for_object(name), Frame(*frame, estimator.settings), pose)
        tracker = Tracker(estimator)
        for stamp in (0.0, 1.0):
            tracker.update(*frame, stamp)
    finally:
        estimator.settings = settings
    # The overlay, the markers and the collision objects have kernels too.
    draw_poses(rgb, camera, [(model.mesh, pose, name)])
    largest = max((model.mesh for model in estimator.models.values()), key=lambda m: len(m.faces))
    simplify(Mesh(largest.vertices, largest.faces), _FEW_FACES)


def _run_rare_stages(obj: ObjectEstimator, frame: Frame, pose: np.ndarray) -> None:
    """Those that a search reaches only in a heap, or with a doubtful pose."""
    renders = draw_together(frame.arrays, obj.surface.fine, np.array([pose, pose]))
    pixel_costs(renders)
    edge_evidence(frame.arrays, renders, np.zeros(2))
    refine_by_lines(frame.arrays, obj.surface, pose, FINE_ROUNDS)
    if obj.aligner and frame.has_depth:
        points = transform_points(pose, obj.refine_fine(frame, pose, None).view.points)
        for seed in points[:: len(points) // 3 + 1]:
            obj.aligner.align(frame.arrays, points, np.full(len(points), 1 / len(points)), seed)


def warm_up_planner(planner: GraspPlanner, estimator: Estimator) -> None:
    """Choose grasps on a render of each model, and ask whether the bin is empty."""
    camera, planner = plain_camera(320, 240), copy.copy(planner)
    for name, model in estimator.models.items():
        _, depth, pose = _render(model.mesh, camera)
        from_above = make_pose(np.diag([1, -1, -1]), (0, 0, depth.max()))
        planner.bin = planner.bin and Bin(planner.bin.size, from_above)
        for found in ([Detection(name, pose, 1.0, 1e-8 * np.eye(6), 1.0)], []):
            planner.plan(found, camera, depth)


def _render(mesh: Mesh, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the colour image and the depth of two copies before a wall, and the first's pose."""
    rotation, distance = rotation_from_vector([2.2, 0.5, -0.3]), _DISTANCE * mesh.diameter
    # The copies are close, since some kernels run only to compare neighbouring instances.
    centres = np.array([[0, -0.2, _DISTANCE - 0.3], [0, 0.25, _DISTANCE]]) * mesh.diameter
    poses = [make_pose(rotation, centre - rotation @ mesh.centre) for centre in centres]
    shape, lighting = Shape(mesh), Lighting(0.4, np.array([[0.3, -0.3, -0.4]]))
    picture = render(Scene([Body(shape, pose) for pose in poses], lighting), camera)
    wall = picture.body_ids < 0
    picture.rgb[wall], picture.depth[wall] = 60, distance + mesh.diameter / 2
    return picture.rgb, picture.depth, poses[0]
