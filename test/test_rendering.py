import numpy as np
import pytest
from scenery import CAMERA, box

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_edges import corner_normals, find_edges
from synpo_ros.geometry.transforms import make_pose, random_rotations, transform_points
from synpo_ros.rendering.raster import render_depth
from synpo_ros.rendering.scene import Body, Lighting, Scene, Shape, render
from synpo_ros.synthesis.shapes.solids import random_solid

AHEAD = make_pose(np.eye(3), [0, 0, 0.55])


def test_a_square_covers_exactly_its_pixels():
    depth = render_depth(box(0.1, 0.1, 0.1), AHEAD, CAMERA)
    assert np.count_nonzero(depth) == 120 * 120
    assert depth[180:300, 260:380] == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(5))
def test_coordinates_and_depth_agree_with_the_camera(seed):
    rng = np.random.default_rng(seed)
    pose = make_pose(random_rotations(rng, 1)[0], [0.3, -0.2, 2])
    picture = render(Scene([Body(Shape(random_solid(rng, 3)), pose)]), CAMERA)
    rows, columns = np.nonzero(picture.body_ids == 0)
    points = transform_points(pose, picture.coordinates[rows, columns])
    assert len(points) > 1000
    assert np.abs(CAMERA.project(points) - np.column_stack([columns, rows])).max() < 1e-2
    assert np.abs(points[:, 2] - picture.depth[rows, columns]).max() < 1e-5
    assert np.linalg.norm(picture.normals[rows, columns], axis=1) == pytest.approx(1, abs=1e-4)


def test_winding_does_not_matter():
    rng = np.random.default_rng(0)
    solid = random_solid(rng, 2)
    mixed = np.where(rng.random((len(solid.faces), 1)) < 0.5, solid.faces, solid.faces[:, ::-1])
    lighting, pose = Lighting(0.2, np.array([[0.3, 0.2, -0.6]])), make_pose(np.eye(3), [0, 0, 2])
    first, second = (
        render(Scene([Body(Shape(Mesh(solid.vertices, faces)), pose)], lighting), CAMERA)
        for faces in (solid.faces, np.ascontiguousarray(mixed))
    )
    assert first.rgb.std() > 10
    assert np.abs(first.rgb.astype(int) - second.rgb).max() <= 1


def test_a_floor_that_passes_the_camera_has_no_holes():
    depth = render_depth(box(50, 0.02, 50), make_pose(np.eye(3), [0, 0.51, 0]), CAMERA)
    rows = np.arange(260, 480)[:, None]
    assert np.abs(depth[260:] * (rows - CAMERA.cy) / CAMERA.fy - 0.5).max() < 1e-5
    assert not depth[:240].any()


def test_the_nearer_body_hides_the_farther():
    bodies = [Body(Shape(box(0.1, 0.1, 0.1)), make_pose(np.eye(3), [0, 0, z])) for z in (1, 0.5, 2)]
    assert np.unique(render(Scene(bodies), CAMERA).body_ids).tolist() == [-1, 1]


def test_a_texture_is_drawn_the_right_way_up():
    corners = np.array([[-0.1, 0.1, 0], [0.1, 0.1, 0], [0.1, -0.1, 0], [-0.1, -0.1, 0]])
    uv = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    texture = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [9, 9, 9]]], np.uint8)
    card = Mesh(corners, np.array([[0, 1, 2], [0, 2, 3]], np.int32), uv=uv, texture=texture)
    rgb = render(Scene([Body(Shape(card), AHEAD)]), CAMERA).rgb
    assert np.array_equal(rgb[np.ix_([200, 280], [280, 360])], texture)


def test_a_cube_has_twelve_sharp_creases():
    cube = box(1, 1, 1)
    assert sorted(np.degrees(find_edges(cube).bends).round()) == [0] * 6 + [90] * 12
    assert np.abs(corner_normals(cube)).max(2) == pytest.approx(1)
