"""Parts that are symmetric but for a small feature: a keyway, or a handle."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scenery import CAMERA, box, photo, standing, untrained, viewpoint
from scenery import turned as turned_part

from synpo_ros import Estimator, Tracker
from synpo_ros.cli.pose_outputs import frame_record, table_rows
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.estimator import rejection
from synpo_ros.estimation.hypothesis_groups import HypothesisGroup
from synpo_ros.evaluation.pose_errors import CHI_SQUARED_95, squared_distance
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import make_pose, rotation_angle, rotation_from_vector
from synpo_ros.grasping.grasps import Grasps
from synpo_ros.sensors.recordings import RecordedFrame
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.shapes.solids import cuboid, loft, merged
from synpo_ros.training.train import train

TEETH = 16
VIEW = viewpoint(0.3, 1.4)


def spun(angle):
    return make_pose(rotation_from_vector([0, 0, angle]), np.zeros(3))


@cache
def gear():
    """Its keyway is along x."""
    angles = np.linspace(0, 2 * np.pi, 8 * TEETH, endpoint=False)
    rim = np.where((np.arange(len(angles)) + 1) % 8 < 3, 0.03, 0.025)
    bore = np.where(np.cos(angles) > 0.95, 0.012, 0.008)
    rings = [
        np.column_stack([r * np.cos(angles), r * np.sin(angles), np.full_like(r, z)])
        for r, z in ((rim, -0.006), (rim, 0.006), (bore, 0.006), (bore, -0.006))
    ]
    vertices, faces = loft(np.array(rings), capped=False)
    return untrained(Mesh(vertices, faces.astype(np.int32)))


@cache
def mug():
    """Its handle is along x."""
    cup = turned_part((40, 0), (40, 80), (37, 80), (37, 4), (1, 4), (1, 0))
    bars = [((38, -6, z), (70, 6, z + 8)) for z in (15, 60)] + [((62, -6, 15), (70, 6, 68))]
    return untrained(merged([cup, *(cuboid(*np.array(bar) / 1000) for bar in bars)]))


def gear_photo(covered):
    """With a bar over the keyway, if it is `covered`."""
    mesh, bar = gear().mesh, box(0.008, 0.09, 0.003)
    parts = [(mesh, standing(mesh, turn=0)), *[(bar, standing(bar, 0.0105, 0, 0, 0.02))] * covered]
    rgb, depth = photo(parts, VIEW, noise=0)
    return VIEW @ standing(mesh, turn=0), (rgb, CAMERA, depth)


def test_a_keyed_gear_is_learned_without_its_keyway():
    symmetry = gear().symmetry
    assert (len(symmetry.rotations), len(symmetry.near.rotations)) == (2, 2 * TEETH)
    assert len(symmetry.near_turns()) == TEETH
    assert gear().learned_symmetry is symmetry.near
    stored = Symmetry.from_dict(symmetry.to_dict())
    assert np.array_equal(stored.near_turns(), symmetry.near_turns())


def test_a_part_without_a_small_feature_has_no_near_group():
    assert untrained(box(0.06, 0.04, 0.025)).symmetry.near is None


@pytest.mark.parametrize("teeth", [1, 5, 8])
def test_a_keyway_in_view_is_settled(teeth):
    truth, frame = gear_photo(covered=False)
    found = Estimator(gear()).refine("part", truth @ spun(2 * np.pi * teeth / TEETH), *frame)
    assert rotation_angle(gear().symmetry.nearest(found.pose, truth), truth) < 0.05
    assert found.alternatives.shape == (0, 4, 4)


@pytest.mark.parametrize("has_image", [True, False])
def test_the_image_settles_a_keyway_that_has_no_depth(has_image):
    truth, (rgb, camera, depth) = gear_photo(covered=False)
    x, y, z = truth[:3] @ [0, 0, 0.006, 1]
    rows, columns = np.indices(depth.shape)
    gaps = np.hypot(
        (columns - camera.cx) * z / camera.fx - x, (rows - camera.cy) * z / camera.fy - y
    )
    depth, start = depth * (gaps > 0.016), truth @ spun(2 * np.pi * 5 / TEETH)
    found = Estimator(gear()).refine("part", start, rgb if has_image else None, camera, depth)
    is_right = rotation_angle(gear().symmetry.nearest(found.pose, truth), truth) < 0.05
    assert (is_right, len(found.alternatives) < 4) == (has_image, has_image)


@pytest.mark.parametrize(("part", "is_folded"), [(gear, True), (mug, False)])
def test_without_depth_a_handle_is_learned_and_a_keyway_is_not(part, is_folded, tmp_path):
    model = train(part().mesh, tmp_path / "part.synpo", TrainSettings(sensor="rgb", samples=64))
    assert (model.learned_symmetry is not model.symmetry) == is_folded


def test_a_covered_keyway_leaves_alternatives_and_only_the_grasps_that_suit_them_all():
    truth, frame = gear_photo(covered=True)
    model, start = gear(), truth @ spun(2 * np.pi / TEETH)
    tracker = Tracker(Estimator(model))
    tracked = [tracker.update(*frame, 0, start_poses={"part": start})]
    tracked += [tracker.update(*frame, step / 30) for step in range(1, 10)]
    for found in tracker.estimator.refine("part", start, *frame), *(each[0] for each in tracked):
        poses = [model.symmetry.nearest(x, truth) for x in (found.pose, *found.alternatives)]
        assert 1 < len(poses) < TEETH
        header, row = table_rows([frame_record(RecordedFrame("a", 0, *frame), [found])])
        assert (header[-1], row[-1]) == ("alternatives", str(len(poses) - 1))
        assert rotation_angle(np.array(poses), truth).min() < 0.05
        nearest = model.symmetry.nearest(truth, found.pose)
        assert squared_distance(found, nearest, model.mesh.centre) < CHI_SQUARED_95

    across_teeth = {f"rim{i}": spun(2 * np.pi * i / TEETH) for i in range(TEETH)}
    named = across_teeth | {"keyway": make_pose(np.eye(3), [0.01, 0, 0])}
    assert Grasps(named, model.symmetry).certain_names(found, 0.003, 0.15) == list(across_teeth)


@pytest.mark.parametrize("off", [0, 0.8, 1.6, 3.1])
def test_a_mug_is_turned_to_its_handle(off):
    mesh = mug().mesh
    truth = viewpoint() @ standing(mesh, turn=0)
    rgb, depth = photo([(mesh, standing(mesh, turn=0))], noise=0)
    found = Estimator(mug()).refine("part", truth @ spun(off), rgb, CAMERA, depth)
    assert rotation_angle(found.pose, truth) < 0.1
    assert len(found.alternatives) == 0


def test_a_mug_whose_handle_is_hidden_is_withheld():
    mesh, view = mug().mesh, viewpoint(0.4, 0.25)
    place = make_pose(rotation_from_vector([0, 0, np.pi / 2]), np.zeros(3))
    rgb, depth = photo([(mesh, place)], view, noise=0)
    estimator = Estimator(mug())
    obj, frame = estimator.for_object("part"), Frame(rgb, CAMERA, depth, estimator.settings)
    group = HypothesisGroup([obj.settled(frame, obj.refine(frame, view @ place))])
    assert rejection(frame, group) == "another pose fits about as well"


@pytest.mark.parametrize("painted", [False, True])
def test_a_flip_that_only_moves_a_recess_is_listed_unless_the_part_has_print(painted):
    lower, walls = cuboid([-30, -20, -12], [30, 20, 6]), [(-30, -10), (10, 30)]
    mesh = merged([lower, *(cuboid([a, -20, 6], [b, 20, 12]) for a, b in walls)])
    colours = np.tile(np.uint8([200, 120, 50]), (len(mesh.vertices), 1)) if painted else None
    model = untrained(Mesh(mesh.vertices / 1000, mesh.faces, colours))
    estimator = Estimator(model)
    obj, truth = estimator.for_object("part"), viewpoint() @ standing(model.mesh)
    rgb, depth = photo([(model.mesh, standing(model.mesh))])
    frame = Frame(rgb, CAMERA, depth, estimator.settings)
    found = obj.refine(frame, truth)

    def tied_with(turn):
        pose = found.fit.pose @ make_pose(rotation_from_vector(turn), np.zeros(3))
        return HypothesisGroup([found, replace(found, fit=found.fit._replace(pose=pose))])

    over, on_its_side = tied_with([np.pi, 0, 0]), tied_with([np.pi / 2, 0, 0])
    assert (len(over.alternatives), over.score > 0.5) == (not painted, not painted)
    assert (len(on_its_side.alternatives), on_its_side.score > 0.5) == (0, False)
