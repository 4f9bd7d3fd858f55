import json

import numpy as np
import pytest
import trimesh
from trimesh import creation

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_files import load_mesh
from synpo_ros.geometry.symmetry.group import Symmetry, about_point, turns_about
from synpo_ros.geometry.symmetry.search import find_symmetry
from synpo_ros.geometry.transforms import (
    make_pose,
    random_rotations,
    rotation_angle,
    rotation_from_vector,
    transform_points,
)
from synpo_ros.synthesis.demo_part import demo_part

X, Y, Z = np.eye(3)
PLACE = make_pose(rotation_from_vector([0.4, -1.1, 0.7]), [0.3, -0.1, 0.2])


def misplaced(solid, colours=None):
    """10 cm or so across, far from the origin, askew, and with mixed winding."""
    faces = np.array(solid.faces, np.int32)
    faces[::3] = faces[::3, ::-1]
    return Mesh(transform_points(PLACE, solid.vertices * 0.05), faces, colours)


def tube(outer, inner, height):
    """A prism between two outlines with as many points each."""
    rings = [np.c_[ring, np.full(len(ring), z)] for ring, z in
             [(outer, 0), (outer, height), (inner, height), (inner, 0)]]  # fmt: skip
    grid = np.arange(4 * len(outer)).reshape(4, -1)
    a, b, c, d = grid, np.roll(grid, -1, 1), np.roll(grid, (-1, -1), (0, 1)), np.roll(grid, -1, 0)
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    return trimesh.Trimesh(np.concatenate(rings), faces, process=False)


def circle(radius, count=96):
    angles = np.arange(count) * 2 * np.pi / count
    return np.c_[np.cos(angles), np.sin(angles)] * np.reshape(radius, (-1, 1))


def polygon(sides, count):
    """A regular polygon as an outline of `count` points."""
    from_middle = np.arange(count) % (count // sides) * 2 * np.pi / count - np.pi / sides
    return circle(np.cos(np.pi / sides) / np.cos(from_middle), count)


def placed(solid, *offset):
    return solid.copy().apply_translation(offset)


def channel():
    wall = creation.box([1, 9, 600])
    return (
        placed(creation.box([10, 1, 600]), 0, -5, 0)
        + placed(wall, 4.5, 0, 0)
        + placed(wall, -4.5, 0, 0)
    )


def flanged(shaft):
    return shaft + placed(creation.cylinder(80, 5, sections=48), 0, 0, 150)


def painted(solid, paint):
    vertices, faces = trimesh.remesh.subdivide_to_size(solid.vertices, solid.faces, 0.25)
    return misplaced(trimesh.Trimesh(vertices, faces, process=False), np.uint8(paint(vertices)))


def unevenly_tessellated_cube():
    cube = creation.box()
    return cube.subdivide([0, 1, 5]).subdivide([2, 3, 11])


@pytest.mark.parametrize(
    ("solid", "members", "axes"),
    [
        (creation.box(), 24, 0),
        (unevenly_tessellated_cube(), 24, 0),
        (creation.box([1, 2, 0.5]), 4, 0),
        (creation.box([1, 1, 2]), 8, 0),
        (creation.icosahedron(), 60, 0),
        (creation.cone(1, np.sqrt(2), sections=3), 12, 0),
        (creation.cone(1, 1.5, sections=5), 5, 0),
        (creation.cylinder(0.1, 3, sections=6), 12, 0),
        (tube(circle(np.tile([1, 1, 0.88, 0.88], 23), 92), circle(0.3, 92), 0.3), 46, 0),
        (creation.box([12, 8, 300]), 4, 0),
        (creation.box([10, 10, 600]), 8, 0),
        (channel(), 2, 0),
        (flanged(creation.box([6, 4, 300])), 2, 0),
        (flanged(creation.cylinder(3, 300, sections=12)), 1, 1),
        (tube(circle(1, 48), circle(0.43, 48), 0.13), 2, 1),  # a washer
        (tube(circle(1, 12), circle(0.43, 12), 0.3), 2, 1),
        (tube(circle(1) * [1, 0.96], circle(0.4), 0.3), 4, 0),  # slightly oval
        (tube(polygon(6, 48), polygon(16, 48) / 2, 0.8), 12, 0),  # a nut with a coarse bore
        (creation.cylinder(1, 0.5, sections=8), 16, 0),
        (creation.cylinder(0.5, 2, sections=24), 2, 1),
        (creation.cylinder(1, np.sqrt(3), sections=48), 2, 1),  # its inertia is a sphere's
        (creation.cone(1, 2, sections=40), 1, 1),
        (creation.uv_sphere(count=[24, 24]), 1, 3),
    ],
)
def test_finds_the_group_in_any_frame(solid, members, axes):
    mesh = misplaced(solid)
    symmetry = find_symmetry(mesh)
    assert (len(symmetry.rotations), len(symmetry.axes)) == (members, axes)
    np.testing.assert_allclose(symmetry.transforms()[0], np.eye(4), atol=1e-12)
    directions = random_rotations(np.random.default_rng(0), 50)[:, 0]
    outline = (mesh.vertices @ directions.T).max(0)
    for member in symmetry.transforms(7):
        moved = (transform_points(member, mesh.vertices) @ directions.T).max(0)
        assert np.abs(moved - outline).max() < (0.02 if axes else 0.002) * mesh.diameter


def test_a_keyway_leaves_one_half_turn_and_makes_the_rest_flips():
    bore = circle(np.where(np.arange(96) < 8, 0.38, 0.3))
    symmetry = find_symmetry(misplaced(tube(circle(1), bore, 0.6)))
    assert (len(symmetry.rotations), len(symmetry.axes)) == (2, 0)
    assert len(symmetry.flips) >= 7


@pytest.mark.parametrize("teeth", [11, 24, 40])
def test_a_keyed_gear_lists_every_tooth_turn_as_a_flip(teeth):
    count = 4 * teeth
    outline = circle(np.tile([1, 1, 0.85, 0.85], teeth), count)
    bore = circle(np.where(np.arange(count) < 2 + 4 * (teeth // 10), 0.38, 0.29), count)
    symmetry = find_symmetry(misplaced(tube(outline, bore, 0.45)))
    assert (len(symmetry.rotations), len(symmetry.axes)) == (2, 0)
    for turn in PLACE @ about_point(turns_about(Z, teeth)[1:], np.zeros(3)) @ np.linalg.inv(PLACE):
        listed = symmetry.flips[rotation_angle(symmetry.flips, turn).argmin()]
        assert np.degrees(rotation_angle(listed, turn)) < 0.5
        np.testing.assert_allclose(transform_points(listed, PLACE[:3, 3]), PLACE[:3, 3], atol=4e-4)


@pytest.mark.parametrize(("share_of_circle", "axes"), [(0.9, 1), (0.3, 0)])
def test_a_circlip_leaves_a_pulley_round_and_a_key_does_not(share_of_circle, axes):
    ring = tube(circle(0.6, 40), circle(0.5, 40), 0.05)
    ring.update_faces((ring.faces % 40).max(1) < 40 * share_of_circle)
    pulley = tube(circle(1, 24), circle(0.58, 24), 0.7) + placed(ring, 0, 0, 0.1)
    assert len(find_symmetry(misplaced(pulley)).axes) == axes


@pytest.mark.parametrize(
    ("attached", "spins"),
    [
        ([], True),
        ([placed(creation.box([0.3, 0.1, 0.8]), 0.62, 0, 0)], False),  # a handle
        ([placed(creation.box([0.2, 0.01, 0.01]), 0.58, 0, 0)], False),  # a thin pin
    ],
)
def test_only_a_printed_round_shape_has_a_near_spin(attached, spins):
    solid = trimesh.util.concatenate([creation.cylinder(0.5, 1.5, sections=24), *attached])
    flips = PLACE @ about_point(turns_about(Z, 12)[1:], np.zeros(3)) @ np.linalg.inv(PLACE)
    spin = Symmetry(np.eye(3)[None], np.zeros(3), flips=flips).near_spin(misplaced(solid))
    assert (spin is not None) == spins
    if spins:
        assert abs(spin.axes[0] @ PLACE[:3, 2]) == pytest.approx(1)
        np.testing.assert_allclose(spin.centre, PLACE[:3, 3], atol=2e-3)


@pytest.mark.parametrize(("number", "spins"), [(4, True), (14, False)])
def test_a_scanned_can_has_a_near_spin_and_a_mug_has_none(real_data, number, spins):
    mesh = load_mesh(real_data / f"ycbv/models/obj_{number:06}.ply", "mm")
    assert (find_symmetry(mesh).near_spin(mesh) is not None) == spins


def test_a_real_faceted_pulley_is_continuous(real_data):
    pulley = find_symmetry(load_mesh(real_data / "bins/metal/models/obj_000004.ply", "mm"))
    assert (len(pulley.rotations), len(pulley.axes)) == (1, 1)


def test_a_small_offset_hole_in_a_thin_plate_makes_flips():
    outline = circle(1, 8) / np.abs(circle(1, 8)).max(1, keepdims=True) * [1, 0.6]
    symmetry = find_symmetry(misplaced(tube(outline, circle(0.05, 8) + [0.3, 0.2], 0.04)))
    assert symmetry.is_trivial
    assert np.degrees(rotation_angle(symmetry.flips, np.eye(4))) == pytest.approx([180] * 3, abs=1)


def test_a_printed_box_has_its_half_turns_as_flips():
    mesh = painted(creation.box([1, 2, 0.5]), lambda v: 255 * (v > 0.1))
    symmetry = find_symmetry(mesh)
    assert symmetry.is_trivial
    assert len(symmetry.flips) == 3
    for flip in symmetry.flips:
        np.testing.assert_allclose(transform_points(flip, PLACE[:3, 3]), PLACE[:3, 3], atol=2e-4)


def test_a_band_of_colour_keeps_a_can_continuous_and_a_label_does_not():
    can = creation.cylinder(0.5, 1.5, sections=24)
    banded = find_symmetry(painted(can, lambda v: 255 * (v[:, [2, 2, 2]] > 0.74)))
    assert (len(banded.rotations), len(banded.axes), len(banded.flips)) == (1, 1, 1)
    labelled = find_symmetry(painted(can, lambda v: 255 * (v > 0.1)))
    assert labelled.is_trivial
    axis = PLACE[:3, 2]
    kept = labelled.flips[:, :3, :3] @ axis @ axis
    assert (kept > 0.99).sum() >= 8
    assert (kept < -0.99).sum() >= 8


def test_the_demo_part_is_closed_and_has_no_symmetry():
    part = demo_part()
    assert trimesh.Trimesh(part.vertices, part.faces).is_volume
    assert part.diameter == pytest.approx(0.1, abs=0.005)
    assert find_symmetry(part).is_trivial


def test_a_scanned_bowl_is_continuous_and_a_drill_is_not(real_data):
    bowl = find_symmetry(load_mesh(real_data / "ycbv/models/obj_000013.ply", "mm"))
    assert (len(bowl.rotations), len(bowl.axes)) == (1, 1)
    assert find_symmetry(load_mesh(real_data / "lm/models/obj_000008.ply", "mm")).is_trivial


@pytest.mark.parametrize(
    ("spec", "members", "axes"),
    [
        ("none", 1, 0),
        ("z:inf,x:2", 2, 1),
        ("Z:4, x:4", 24, 0),
        ("z:3", 3, 0),
        ("x:inf,y:inf", 1, 3),
    ],
)
def test_the_user_overrides_the_search(spec, members, axes):
    solid = creation.cylinder(0.03, 0.1, sections=24)
    offset = np.array([0.2, 0, 0.1])
    symmetry = find_symmetry(Mesh(solid.vertices + offset, np.int32(solid.faces)), spec)
    assert (len(symmetry.rotations), len(symmetry.axes)) == (members, axes)
    np.testing.assert_allclose(symmetry.centre, offset, atol=2e-3)


@pytest.mark.parametrize("spec", ["", "w:2", "z:1", "z:999", "z", "z:5,x:3", "z:inf,x:4"])
def test_a_bad_override_is_refused(spec):
    with pytest.raises(SynpoError, match="symmetry"):
        find_symmetry(demo_part(), spec)


@pytest.mark.parametrize("axes", [np.zeros((0, 3)), Z[None], np.eye(3)])
def test_nearest_is_the_closest_equivalent_and_survives_json(axes):
    original = Symmetry(turns_about(X, 2), np.array([0.1, 0.2, 0.3]), axes)
    symmetry = Symmetry.from_dict(json.loads(json.dumps(original.to_dict())))
    for first, second in random_rotations(np.random.default_rng(0), 20).reshape(-1, 2, 3, 3):
        pose, reference = make_pose(first, Z), make_pose(second, Y)
        nearest = symmetry.nearest(pose, reference)
        members = pose @ symmetry.transforms(360)
        assert rotation_angle(nearest, reference) <= rotation_angle(members, reference).min() + 1e-6
        assert len(axes) == 3 or np.abs(members - nearest).max((1, 2)).min() < 0.01
        same = symmetry.nearest(members[-1], reference)
        np.testing.assert_allclose(same, nearest, atol=1e-9)


def test_a_damaged_record_is_refused():
    record = Symmetry(np.eye(3)[None], X, flips=about_point(turns_about(Z, 2)[1:], X)).to_dict()
    for damage in ({"centre": [1]}, {"rotations": []}, {"flips": "x"}):
        with pytest.raises(SynpoError, match="damaged"):
            Symmetry.from_dict(record | damage)
