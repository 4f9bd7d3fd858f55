import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenery import CAMERA, box, demo_model, photo, standing, viewpoint

from synpo_ros import Camera, Estimator, SynpoError, Tracker
from synpo_ros.evaluation.pose_errors import nudge, pose_error
from synpo_ros.geometry.camera import intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import make_pose

PART = demo_model().mesh
ON_TABLE = standing(PART)
TRUTH = viewpoint() @ ON_TABLE


@pytest.fixture(scope="module")
def estimator():
    return Estimator(demo_model())


@pytest.fixture(scope="module")
def frame():
    return photo([(PART, ON_TABLE)], noise=0)


def assert_near(pose, truth, millimetres=2.0, degrees=2.0):
    metres, radians = pose_error(demo_model(), pose, truth)
    assert 1000 * metres < millimetres
    assert math.degrees(radians) < degrees


def test_the_same_frame_gives_the_same_proper_pose(estimator, frame):
    (first,), (second,) = (estimator.estimate(frame[0], CAMERA, frame[1]) for _ in range(2))
    assert_near(first.pose, TRUTH)
    assert np.array_equal(first.pose, second.pose)
    assert first.pose[:3, :3] @ first.pose[:3, :3].T == pytest.approx(np.eye(3), abs=1e-9)
    assert np.linalg.det(first.pose) == pytest.approx(1)
    assert np.linalg.eigvalsh(first.covariance).min() > 0
    assert (first.name, first.id) == ("demo", None)
    assert first.score > 0.85
    assert first.visibility > 0.9


@pytest.mark.parametrize(
    ("intrinsics", "size", "distance"),
    [
        ((380, 380, 320, 240), (640, 480), 0.2),
        ((600, 600, 200, 330), (641, 479), 1.2),
        ((500, 650, 320, 240), (640, 480), 0.6),
        ((1900, 1900, 960, 540), (1920, 1080), 2.9),
    ],
)
def test_any_camera_and_distance(estimator, intrinsics, size, distance):
    camera, to_camera = Camera(intrinsic_matrix(*intrinsics), *size), viewpoint(distance)
    rgb, depth = photo([(PART, ON_TABLE)], to_camera, camera)
    (found,) = estimator.estimate(rgb, camera, depth)
    assert_near(found.pose, to_camera @ ON_TABLE)


def test_a_distorting_lens(estimator):
    pose, lens = standing(PART, 0.17, 0.1), np.array([-0.3, 0.1, 0.001, -0.002, 0])
    pixels = np.indices((640, 480), np.float32).T.reshape(-1, 1, 2)
    source = cv2.undistortPoints(pixels, CAMERA.K, lens, P=CAMERA.K).reshape(480, 640, 2)
    rgb, depth = (cv2.remap(x, source, None, cv2.INTER_NEAREST) for x in photo([(PART, pose)]))
    (found,) = estimator.estimate(rgb, Camera(CAMERA.K, 640, 480, lens), depth)
    assert_near(found.pose, viewpoint() @ pose)


def test_no_pose_without_the_object(estimator):
    centred = PART.vertices - PART.centre
    similar = Mesh(centred * (1.4, 0.7, 1), PART.faces)
    for others in [], [box(0.08, 0.05, 0.04)], [similar]:
        rgb, depth = photo([(mesh, standing(mesh)) for mesh in others], noise=1)
        assert estimator.estimate(rgb, CAMERA, depth) == []


def test_bad_readings_are_ignored_and_no_pose_is_invented(estimator, frame):
    rgb, depth = frame[0], frame[1].astype(np.float64)
    depth[::7, ::5], depth[1::7, ::5], depth[2::7, ::5] = np.nan, np.inf, -np.inf
    assert_near(estimator.estimate(rgb, CAMERA, depth)[0].pose, TRUTH)
    depth[120:340, 200:440] = np.nan
    assert estimator.estimate(rgb, CAMERA, depth) == []
    assert estimator.estimate(rgb, CAMERA, np.zeros_like(depth)) == []


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (17, 9)])
def test_tiny_frames(estimator, size):
    camera = Camera(intrinsic_matrix(600, 600, 0, 0), *size)
    rgb, depth = np.zeros((*size[::-1], 3), np.uint8), np.full(size[::-1], 0.3, np.float32)
    assert estimator.estimate(rgb, camera, depth) == []
    assert estimator.refine("demo", TRUTH, rgb, camera, depth) is None


def test_touching_copies_and_the_uncovered_one_first(estimator):
    width = np.ptp(PART.bounds[:, 1])
    poses = [standing(PART, 0, y, turn=0) for y in (width / 2, -width / 2)]
    rgb, depth = photo([(PART, pose) for pose in poses], viewpoint(elevation=0.7), noise=2)
    front, back = estimator.estimate(rgb, CAMERA, depth)
    assert_near(front.pose, viewpoint(elevation=0.7) @ poses[1])
    assert_near(back.pose, viewpoint(elevation=0.7) @ poses[0])
    assert front.visibility > back.visibility


def test_workspace_and_limits():
    rgb, depth = photo([(PART, standing(PART, x)) for x in (-0.1, 0.1)])

    def found(**settings):
        return Estimator(demo_model(), **settings).estimate(rgb, CAMERA, depth)

    assert len(found()) == 2
    assert len(found(max_instances=1)) == 1
    assert found(max_distance=0.4) == []
    (right,) = found(workspace=(0, -1, 0, 1, 1, 1))
    assert_near(right.pose, viewpoint() @ standing(PART, 0.1))


def test_two_models_cannot_both_have_the_pixels(frame):
    twins = Estimator([demo_model(), replace(demo_model(), name="twin")], min_score=0.1)
    (found,) = twins.estimate(frame[0], CAMERA, frame[1])
    assert found.score <= 0.5


def test_cad_paint_decides_only_between_models_of_one_shape(frame):
    grey, orange = (
        replace(demo_model(), name=name, info={"paint": paint})
        for name, paint in (("grey", [125, 125, 125]), ("orange", [255, 128, 0]))
    )
    for models, name in ([grey], "grey"), ([grey, orange], "orange"):
        (found,) = Estimator(models).estimate(frame[0], CAMERA, frame[1])
        assert (found.name, found.score > 0.85) == (name, True)


def test_paint_that_lies_between_two_variants_names_neither(frame):
    yellow, orange = (
        replace(demo_model(), name=name, info={"paint": paint})
        for name, paint in (("yellow", [255, 255, 0]), ("orange", [255, 128, 0]))
    )
    golden = (frame[0] * (1, 1.4, 1.1)).clip(0, 255).astype(np.uint8)
    assert len(Estimator([orange]).estimate(golden, CAMERA, frame[1])) == 1
    both = Estimator([yellow, orange])
    assert both.estimate(golden, CAMERA, frame[1]) == []
    tracker = Tracker(both)
    assert [tracker.update(golden, CAMERA, frame[1], index / 30) for index in range(4)] == [[]] * 4


@pytest.mark.parametrize("seed", range(5))
def test_refinement_converges(estimator, frame, seed):
    rng = np.random.default_rng(seed)
    start = nudge(rng, TRUTH, PART.centre, math.radians(12), 0.1 * PART.diameter)
    assert_near(estimator.refine("demo", start, frame[0], CAMERA, frame[1]).pose, TRUTH)
    start = nudge(rng, TRUTH, PART.centre, math.radians(5), 0.05 * PART.diameter)
    assert_near(estimator.refine("demo", start, frame[0], CAMERA).pose, TRUTH, millimetres=5)


@pytest.mark.parametrize("place", [(0.15, 0.1, 0.45), (0, 0, -1), (0, 0, 0), (1e9, 0, 1e-9)])
def test_refining_where_nothing_is(estimator, frame, place):
    assert estimator.refine("demo", make_pose(np.eye(3), place), frame[0], CAMERA, frame[1]) is None


@pytest.mark.parametrize("name", sorted(demo_model().arrays))
def test_a_malformed_table_never_reaches_a_kernel(name):
    model = demo_model()
    others = {key: table for key, table in model.arrays.items() if key != name}
    for changed in {}, {name: np.ones((2, 1))}:
        with pytest.raises(SynpoError, match="altered"):
            Estimator(replace(model, arrays=others | changed))


@pytest.mark.parametrize("name", ["fine_faces", "region_regions"])
def test_an_index_beyond_its_table_is_refused(name):
    model = demo_model()
    beyond = np.full_like(model.arrays[name], np.iinfo(model.arrays[name].dtype).max)
    with pytest.raises(SynpoError, match="altered"):
        Estimator(replace(model, arrays=model.arrays | {name: beyond}))


def test_the_quantised_network_gives_the_pose_of_the_exact_one(estimator, frame):
    stored = demo_model().networks["regions"]
    assert stored.quantised
    exact = Estimator(replace(demo_model(), networks={"regions": replace(stored, quantised=b"")}))
    (first,), (second,) = (x.estimate(frame[0], CAMERA, frame[1]) for x in (estimator, exact))
    assert_near(first.pose, second.pose, millimetres=0.5, degrees=0.5)


def test_bad_input_names_its_cause(estimator, frame):
    rgb, depth = frame
    with pytest.raises(SynpoError, match="millimetres"):
        estimator.estimate(rgb, CAMERA, depth * 1000)
    with pytest.raises(SynpoError, match="needs depth"):
        estimator.estimate(rgb, CAMERA)
    with pytest.raises(SynpoError, match="no model is named 'cup'"):
        estimator.refine("cup", TRUTH, rgb, CAMERA, depth)
    with pytest.raises(SynpoError, match="rotation"):
        estimator.refine("demo", TRUTH * 2, rgb, CAMERA, depth)
    with pytest.raises(SynpoError, match="min_scor is not a setting"):
        Estimator(demo_model(), min_scor=0.5)
    with pytest.raises(SynpoError, match="two models are named demo"):
        Estimator([demo_model()] * 2)
