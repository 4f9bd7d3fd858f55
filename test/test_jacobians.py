"""Each least-squares term against finite differences of the quantity that it measures."""

import numpy as np
import pytest
from scenery import demo_model

from synpo_ros.estimation.common.frame_arrays import FrameArrays
from synpo_ros.estimation.common.least_squares import (
    NormalEquations,
    empty_equations,
    marginalise_offset,
    take_step,
)
from synpo_ros.estimation.common.view import EdgePoints, View
from synpo_ros.estimation.propose.label_term import MODES, Correspondences, add_label_term
from synpo_ros.estimation.refine.depth_term import add_depth_term
from synpo_ros.estimation.refine.edge_term import EdgeMatches, add_edge_term
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.transforms import invert, make_pose, rotation_from_vector, transform_points
from synpo_ros.networks.region_table import REGIONS, RegionTable

# Nothing is square or centred, so that no swapped or missing term can hide.
CAMERA = Camera(intrinsic_matrix(500, 620, 300, 260), 640, 480)
POSE = make_pose(rotation_from_vector([0.5, -0.9, 0.3]), [0.11, -0.07, 0.5])
CENTRE = 0.13, -0.05, 0.52
POINT = np.array([[0.03, -0.02, -0.025]])
EDGES = EdgePoints(POINT, np.array([[0.6, -0.8]]), np.array([True]))


def stepped(step):
    """POSE after a translation, and a rotation about CENTRE."""
    rotation = rotation_from_vector(step[3:])
    return make_pose(rotation, step[:3] + CENTRE - rotation @ CENTRE) @ POSE


def jacobian(measure, point):
    """Of a function of the point's place in the optical frame, by central differences."""
    ahead, behind = (
        np.array([measure(transform_points(stepped(step), point)) for step in size * np.eye(6)])
        for size in (1e-6, -1e-6)
    )
    return np.atleast_2d((ahead - behind).T / 2e-6)


def assert_linearises(equations, rows, residuals):
    """The equations are J^T J and J^T r, times one positive weight."""
    weight = np.trace(equations.information) / np.trace(rows.T @ rows)
    assert weight > 0
    np.testing.assert_allclose(equations.information / weight, rows.T @ rows, 1e-5, 1e-9)
    np.testing.assert_allclose(equations.gradient / weight, rows.T @ residuals, 1e-4, 1e-10)


def frame_arrays(depth=None):
    readings = np.zeros((0, 0), np.float32) if depth is None else depth
    rgb = np.zeros((480, 640, 3), np.uint8)
    return FrameArrays(rgb, readings, depth is not None, *CAMERA.intrinsics.tolist())


def test_a_step_moves_the_pose_as_the_jacobians_assume():
    rng, pose = np.random.default_rng(0), POSE.copy()
    rows, step = rng.normal(size=(9, 6)), rng.normal(0, 0.2, 6)
    size = take_step(NormalEquations(rows.T @ rows, rows.T @ rows @ step), pose, CENTRE)
    np.testing.assert_allclose(pose, stepped(step), atol=1e-9)
    assert size == pytest.approx(np.linalg.norm(rows @ step))


def test_the_depth_term_measures_along_the_surface_normal():
    placed, normals = transform_points(POSE, POINT[0]), np.array([[0.36, 0.48, -0.8]])
    depth = np.full((480, 640), placed[2] + 0.004, np.float32)
    reading = np.linalg.solve(CAMERA.K, [*np.rint(CAMERA.project(placed)), 1]) * float(depth[0, 0])
    equations, view = empty_equations(), View(POINT, normals, EDGES, 1.0)
    add_depth_term(equations, frame_arrays(depth), view, POSE, CENTRE, 0.02, 0)
    normal = POSE[:3, :3] @ normals[0]
    rows = jacobian(lambda point: normal @ point, POINT[0])
    assert_linearises(equations, rows, [normal @ (reading - placed)])


def test_the_edge_term_measures_pixels_across_the_edge():
    shift, normal = np.array([1.5, -0.7]), EDGES.normals[0]
    pixels = CAMERA.project(transform_points(POSE, POINT)) + shift
    equations, matches = empty_equations(), EdgeMatches(np.array([0]), pixels, np.ones(1))
    add_edge_term(equations, frame_arrays(), EDGES, matches, POSE, CENTRE, 1.0, np.zeros(2))
    rows = jacobian(lambda point: normal @ CAMERA.project(point), POINT[0])
    assert_linearises(equations, rows, [normal @ shift])


@pytest.mark.parametrize("rays_only", [False, True])
def test_the_label_term_measures_in_space_or_else_across_the_ray(rays_only):
    table, diameter = RegionTable.from_arrays(demo_model().arrays), demo_model().mesh.diameter
    region = np.linalg.norm(table.anchors[:, 0] - invert(POSE)[:3, 3], axis=1).argmin()
    anchor = table.anchors[region, 0]
    placed = transform_points(POSE, anchor)
    seen, kept = placed + (0.002, -0.001, 0.003), np.eye(3)
    votes, modes = np.zeros((1, REGIONS), np.float32), np.full((1, MODES), region)
    cell = Correspondences(seen[None], votes, modes, np.eye(1, MODES), 1, diameter, rays_only)
    equations = empty_equations()
    add_label_term(equations, table, cell, POSE, CENTRE)
    if rays_only:
        kept -= np.outer(placed, placed) / (placed @ placed)
        seen *= np.linalg.norm(placed) / np.linalg.norm(seen)
    assert_linearises(equations, jacobian(lambda point: kept @ point, anchor), seen - placed)


def test_marginalising_the_offset_equals_solving_for_it():
    rng, deviation = np.random.default_rng(0), 0.4
    rows, residuals = rng.normal(size=(20, 6)), rng.normal(size=20)
    with_offset = np.block([[rows, rows[:, :2]], [np.zeros((2, 6)), np.eye(2) / deviation]])
    expected = np.linalg.lstsq(with_offset, np.append(residuals, [0, 0]), rcond=None)[0]
    equations = NormalEquations(rows.T @ rows, rows.T @ residuals)
    marginalise_offset(equations, deviation)
    np.testing.assert_allclose(np.linalg.solve(*equations), expected[:6])
    covariance = np.linalg.inv(with_offset.T @ with_offset)[:6, :6]
    np.testing.assert_allclose(np.linalg.inv(equations.information), covariance)
