"""Measuring, sampling, simplifying and resting a mesh."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import pdist

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh, sphere_directions
from synpo_ros.geometry.resting import resting_rotations
from synpo_ros.geometry.simplification import simplify
from synpo_ros.geometry.surface import has_real_colours, sample_surface
from synpo_ros.geometry.topology import area_vectors
from synpo_ros.geometry.transforms import make_pose, random_rotations
from synpo_ros.rendering.raster import render_depth
from synpo_ros.synthesis.demo_part import demo_part


def from_trimesh(body, **look):
    return Mesh(np.array(body.vertices), np.array(body.faces, np.int32), **look)


def subdivided(mesh, times):
    vertices, faces = mesh.vertices, mesh.faces
    for _ in range(times):
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)
    return Mesh(vertices, faces.astype(np.int32))


def area(mesh):
    return np.linalg.norm(area_vectors(mesh.vertices, mesh.faces), axis=1).sum()


@pytest.mark.parametrize("seed", range(6))
def test_the_diameter_is_exact_for_few_points_and_near_for_a_ball(seed):
    rng = np.random.default_rng(seed)
    few = rng.normal(size=(300, 3)) * rng.uniform(0.1, 1, 3) + 50
    assert Mesh(few, None).diameter == pytest.approx(pdist(few).max(), rel=1e-9)
    ball = sphere_directions(4500) * rng.uniform(1, 1.001, (4500, 1))
    assert 0.999 <= Mesh(ball, None).diameter / pdist(ball).max() <= 1 + 1e-9


def test_the_directions_behind_the_diameter_leave_no_gap_of_two_and_a_half_degrees():
    probes = random_rotations(np.random.default_rng(0), 3000)[:, 0]
    nearest = np.abs(probes @ sphere_directions(6000)[:3000].T).max(1)
    assert np.degrees(np.arccos(nearest.min())) < 2.5


def test_simplifying_keeps_creases_despite_mixed_winding_and_split_vertices():
    part, rng = demo_part(), np.random.default_rng(0)
    dense = subdivided(part, 3)
    faces = rng.permuted(dense.faces, axis=1)
    soup = Mesh(dense.vertices[faces.ravel()], np.arange(faces.size, dtype=np.int32).reshape(-1, 3))
    light = simplify(soup, 800)
    assert len(light.faces) <= 800
    camera = Camera(intrinsic_matrix(500, 500, 100, 100), 200, 200)
    for rotation in random_rotations(rng, 5):
        pose = make_pose(rotation, (0, 0, 0.3))
        change = np.abs(render_depth(light, pose, camera) - render_depth(part, pose, camera))
        assert (change > 5e-5).mean() < 0.001


def test_a_small_mesh_is_left_alone():
    box = from_trimesh(trimesh.creation.box())
    assert simplify(box, 12) is box


def test_an_open_sheet_keeps_its_border():
    sheet = Mesh(np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0.0]]), [[0, 1, 2], [0, 2, 3]])
    light = simplify(subdivided(Mesh(sheet.vertices, np.array(sheet.faces)), 5), 20)
    assert area(light) == pytest.approx(2, rel=1e-3)


def test_loose_triangles_still_reach_the_limit():
    rng = np.random.default_rng(0)
    corners = (rng.random((900, 1, 3)) + 0.05 * rng.random((900, 3, 3))).reshape(-1, 3)
    assert 0 < len(simplify(Mesh(corners, np.arange(2700).reshape(-1, 3)), 100).faces) <= 100


@pytest.mark.parametrize(("look", "faces"), [("scan", 4000), ("scan", 300), ("texture", 300)])
def test_simplifying_keeps_the_pattern(look, faces):
    def pattern(x, y):
        return np.stack([128 + 120 * np.sin(9 * x), 128 + 120 * np.cos(7 * y), 0 * x], -1)

    ball = trimesh.creation.icosphere(4)
    x, y, _ = ball.vertices.T
    if look == "scan":
        mesh = from_trimesh(ball, colours=pattern(x, y).astype(np.uint8))
    else:
        texture = pattern(*np.meshgrid(np.linspace(-1, 1, 256), np.linspace(1, -1, 256)))
        uv = (np.c_[x, y].astype(np.float32) + 1) / 2
        mesh = from_trimesh(ball, uv=uv, texture=texture.astype(np.uint8))
    light = simplify(mesh, faces)
    points, _, colours = sample_surface(light, 2000, np.random.default_rng(1))
    assert has_real_colours(light)
    assert np.abs(colours - pattern(*points.T[:2]))[:, :2].mean() < 12


def test_simplifying_does_not_turn_paint_into_a_scan():
    ball = trimesh.creation.icosphere(4)
    colours = np.where(ball.vertices[:, :1] > 0, (255, 0, 0), (0, 0, 255)).astype(np.uint8)
    light = simplify(from_trimesh(ball, colours=colours), 300)
    assert len(np.unique(light.colours, axis=0)) == 2


def test_samples_follow_area_and_lie_on_their_faces():
    box = from_trimesh(trimesh.creation.box([1, 2, 4]))
    points, normals, colours = sample_surface(box, 1400, np.random.default_rng(0))
    assert colours is None
    np.testing.assert_allclose(np.abs(normals).sum(0), (800, 400, 200), atol=8)
    np.testing.assert_allclose((points * normals).sum(1), np.abs(normals) @ (0.5, 1, 2))


def test_a_box_rests_on_its_six_sides_and_most_often_flat():
    rotations, chances = resting_rotations(from_trimesh(trimesh.creation.box([1, 2, 4])))
    assert np.abs(rotations[:, 2]).argmax(1).tolist() == [0, 0, 1, 1, 2, 2]
    np.testing.assert_allclose(np.abs(rotations[:, 2]).max(1), 1, atol=1e-6)
    assert chances.sum() == pytest.approx(1)
    assert chances[0] == pytest.approx(chances[1])


def test_a_leaning_tower_does_not_stand():
    box = from_trimesh(trimesh.creation.box([1, 1, 4]))
    leaning = Mesh(box.vertices + box.vertices[:, 2:] * (0.5, 0, 0), box.faces)
    rotations, _ = resting_rotations(leaning)
    assert len(rotations) == 4
    assert np.abs(rotations[:, 2, 2]).max() < 0.9
