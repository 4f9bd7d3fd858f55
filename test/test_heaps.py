"""Parts in heaps and rows, found from cells that say nothing of which region they show."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scenery import CAMERA, bolt, box, demo_model, photo, standing, untrained, viewpoint

from synpo_ros import Estimator
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect import depth_labeller
from synpo_ros.estimation.estimator import describe, rejection
from synpo_ros.estimation.frame_priors import with_frame_priors
from synpo_ros.estimation.hypothesis_groups import group_hypotheses
from synpo_ros.estimation.propose.bars import as_bar
from synpo_ros.estimation.search import Search
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector
from synpo_ros.networks.region_table import REGIONS
from synpo_ros.networks.scales import CELL

VIEW = viewpoint(0.3, 1.4)


def lying(x, y, turn, height=0.0065):
    rotation = rotation_from_vector([0, 0, turn]) @ rotation_from_vector([0, np.pi / 2, 0])
    return make_pose(rotation, np.array([x, y, height]) - rotation @ bolt().centre)


# Three side by side with the middle one reversed, one across them, and one apart.
HEAP = [
    lying(-0.03, 0.014, 0),
    lying(-0.025, 0, np.pi),
    lying(-0.035, -0.014, 0),
    lying(-0.03, 0, 1.2, height=0.016),
    lying(0.06, 0.02, 2.2),
]


def see_orange(network, batch, channels, cell):
    """In place of the network: the parts' colour is the object, and every region is as likely."""
    logits = np.zeros((1, 1 + REGIONS, *(side // CELL for side in batch.shape[2:])), np.float32)
    warmth, yellowness = batch[0, 1:3, ::CELL, ::CELL]
    logits[0, 0] = np.where((warmth > 0.6) & (yellowness > 0.8), 4, -6)
    return logits


@pytest.mark.parametrize("unread", [0, 0.5])
def test_every_bolt_of_a_heap_is_found(monkeypatch, unread):
    monkeypatch.setattr(depth_labeller, "run_network", see_orange)
    rgb, depth = photo([(bolt(), pose) for pose in HEAP], VIEW, noise=0)
    depth[np.random.default_rng(0).random(depth.shape) < unread] = 0
    found = Estimator(untrained(bolt())).estimate(rgb, CAMERA, depth)
    ends = np.array([[0, 0, 0, 1], [0, 0, -0.08, 1]]).T
    gaps = [[np.abs((x.pose - VIEW @ pose) @ ends).max() for pose in HEAP] for x in found]
    assert sorted(np.argmin(gaps, axis=1)) == list(range(len(HEAP)))
    assert np.min(gaps, axis=1).max() < 0.003


def assert_found_once_each(model, found, truths):
    gaps = [[pose_error(model, each.pose, truth) for truth in truths] for each in found]
    metres, radians = np.moveaxis(gaps, -1, 0)
    assert sorted(metres.argmin(1)) == list(range(len(truths)))
    assert metres.min(1).max() < 0.003
    assert np.take_along_axis(radians, metres.argmin(1)[:, None], 1).max() < 0.1


def test_parts_whose_regions_are_unknown_are_found_by_their_shape(monkeypatch):
    monkeypatch.setattr(depth_labeller, "run_network", see_orange)
    model, view = demo_model(), viewpoint(0.45, 1.0)
    places = [standing(model.mesh, x, 0, turn) for x, turn in ((-0.07, 0.6), (0.07, 2.5))]
    rgb, depth = photo([(model.mesh, place) for place in places], view, noise=0)
    assert_found_once_each(model, Estimator(model).estimate(rgb, CAMERA, depth), view @ places)


def test_one_of_packed_boxes_leads_to_the_rest():
    model, view = untrained(box(0.06, 0.04, 0.025)), viewpoint(0.35, 1.35)
    places = [standing(model.mesh, 0.0615 * x, 0.0415 * y, 0) for x, y in np.ndindex(2, 3)]
    rgb, depth = photo([(model.mesh, place) for place in places], view, noise=0)
    estimator = Estimator(model)
    frame = Frame(rgb, CAMERA, depth, estimator.settings)
    candidates = Search(estimator.for_object("part"), frame, None).refine([[view @ places[0]]])
    groups = group_hypotheses(frame, candidates)
    found = [describe(frame, group) for group in groups if not rejection(frame, group)]
    assert_found_once_each(model, found, view @ places)


@cache
def found_bolt():
    estimator, (rgb, depth) = Estimator(untrained(bolt())), photo([(bolt(), HEAP[0])], VIEW)
    frame = Frame(rgb, CAMERA, depth, estimator.settings)
    return estimator.for_object("part").refine(frame, VIEW @ HEAP[0])


def judged(log_odds, look_alike_chance):
    """A group of one pose, with that verdict."""
    verdict = found_bolt().verdict._replace(log_odds=log_odds, look_alike_chance=look_alike_chance)
    return [replace(found_bolt(), log_odds=log_odds, verdict=verdict)]


@pytest.mark.parametrize(
    ("found", "plainly_similar", "look_alike_chance", "passes"),
    [(6, 0, 0.35, True), (3, 0, 0.35, False), (6, 1, 0.35, False), (6, 0, 0.55, False)],
)
def test_a_doubt_about_a_look_alike_counts_less_among_many_true_parts(
    found, plainly_similar, look_alike_chance, passes
):
    others = [judged(2, 0.02)] * found + [judged(-4, 0.95)] * plainly_similar
    (doubtful,), *_ = with_frame_priors([judged(-0.35, look_alike_chance), *others], CAMERA.fx)
    assert (doubtful.log_odds > 0) == passes


@pytest.mark.parametrize(
    ("span", "others", "passes"), [(45, 0, False), (45, 4, True), (80, 0, True)]
)
def test_a_small_doubtful_part_passes_only_among_its_kind(span, others, passes):
    (one,) = doubtful = judged(0.8, 0.0)
    focal = span * one.centre[2] / one.obj.diameter
    (result,), *_ = with_frame_priors([doubtful, *[judged(3, 0.0)] * others], focal)
    assert (result.log_odds > 0) == passes


@pytest.mark.parametrize(("usual", "others", "passes"), [(4, 8, False), (2, 8, True), (4, 3, True)])
def test_a_narrow_pass_is_withheld_among_many_sure_parts(usual, others, passes):
    (result,), *rest = with_frame_priors(
        [judged(1, 0.0), *[judged(usual, 0.0)] * others], CAMERA.fx
    )
    assert (result.log_odds > 0) == passes
    assert [x.log_odds for (x,) in rest] == [usual] * others


def test_poses_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(depth_labeller, "run_network", see_orange)
    rgb, depth = photo([(bolt(), pose) for pose in HEAP], VIEW)
    model = untrained(bolt())
    one, three = (Estimator(model, threads=n).estimate(rgb, CAMERA, depth) for n in (1, 3))
    assert len(one) > 2
    assert np.array_equal([x.pose for x in one], [x.pose for x in three])


def test_only_a_slender_part_is_a_bar():
    def bar_of(mesh):
        return as_bar(Estimator(untrained(mesh)).for_object("part").surface)

    assert bar_of(box(0.08, 0.04, 0.01)) is None
    assert np.abs(bar_of(box(0.01, 0.1, 0.02)).axes) == pytest.approx(
        np.eye(3)[[0, 2, 1]], abs=0.05
    )
