"""Every method and sensor, from training to a right pose through `Estimator`.

Learning every view of a part takes minutes. These networks learn a narrow range of views in
seconds, and are then shown new views from within that range.
"""

import shutil
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from labelled_renders import write_turning_part
from scenery import box, demo_model, photo, standing, viewpoint

from synpo_ros import Estimator, Tracker
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.frames import plain_camera
from synpo_ros.training.finetune import finetune
from synpo_ros.training.train import train

CAMERA, VIEW, PART = plain_camera(320, 240), viewpoint(0.4), demo_model().mesh
# An untrained regressor answers a turn of about 0, from which refinement must not reach these.
TURNS = 1.8 + 0.02 * np.arange(20)
UNSEEN = [standing(PART, 0.02, 0.01, turn) for turn in (1.99, 1.85, 1.91, 2.09, 2.15)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Twenty labelled frames without depth, over which the part turns by 22 degrees."""
    scene = write_turning_part(tmp_path_factory.mktemp("photos"), CAMERA, TURNS)
    shutil.rmtree(scene / "depth")
    return scene.parents[1]


def assert_right(detections, millimetres, degrees, on_table=UNSEEN[0]):
    (found,) = detections
    metres, radians = pose_error(demo_model(), found.pose, VIEW @ on_table)
    assert 1000 * metres < millimetres
    assert np.degrees(radians) < degrees


def count_found(model):
    """How many of the unseen views get a pose. Each such pose must be right."""
    estimator, count = Estimator(model), 0
    for on_table in UNSEEN:
        rgb, depth = photo([(PART, on_table)], VIEW, CAMERA, noise=0)
        if found := estimator.estimate(rgb, CAMERA, depth):
            assert_right(found, millimetres=2, degrees=2, on_table=on_table)
            count += 1
    return count


# Fine-tuning takes a tenth of a method's learning rate, but these networks start from nothing.
@pytest.mark.parametrize(
    ("method", "schedule"), [("edges", {"rate": 0.03}), ("synponet", {"rate": 0.02, "batch": 16})]
)
def test_a_regressor_learns_and_then_finds_the_part(
    photos, tmp_path, monkeypatch, method, schedule
):
    settings = TrainSettings(method=method, upright="z", samples=64, device="cpu")
    model, demo = train(PART, tmp_path / "demo.synpo", settings), demo_model()
    # The demo model's `regions` network supplies the boxes.
    networks, arrays = model.networks | demo.networks, model.arrays | demo.arrays
    model = replace(model, networks=networks, arrays=arrays)
    assert count_found(model) == 0

    schedules = import_module(f"synpo_ros.training.{method}.task").SCHEDULES
    monkeypatch.setitem(schedules, "default", replace(schedules["default"], **schedule))
    tuned = finetune(model, BopDataset(photos), samples=3200, device="cpu")
    figures = tuned.info["finetuning"]
    assert figures["after"]["median_degrees"] < 20 < figures["before"]["median_degrees"]
    assert tuned.networks["regions"] is model.networks["regions"]
    assert count_found(tuned) >= 3  # of five: so short a training differs between processors


@pytest.fixture(scope="module")
def colour_estimator(photos, tmp_path_factory):
    settings = TrainSettings(sensor="rgb", upright="z", data=str(photos), samples=6000)
    path = tmp_path_factory.mktemp("colour") / "demo.synpo"
    train(PART, path, settings)
    return Estimator(path)


def test_a_colour_only_model_finds_and_tracks_the_part_whatever_the_depth(colour_estimator):
    rgb, depth = photo([(PART, UNSEEN[0])], VIEW, CAMERA)
    tracks = []
    for given in None, depth / 2:
        assert_right(colour_estimator.estimate(rgb, CAMERA, given), millimetres=6, degrees=3)
        tracker = Tracker(colour_estimator)
        tracks.append([tracker.update(rgb, CAMERA, given, index / 30) for index in range(4)][-1])
    assert_right(tracks[0], millimetres=6, degrees=3)
    assert np.array_equal(tracks[0][0].pose, tracks[1][0].pose)


def test_a_colour_only_model_finds_nothing_where_the_part_is_not(colour_estimator):
    brick = box(0.08, 0.05, 0.04)
    for parts in [], [(brick, standing(brick))]:
        assert colour_estimator.estimate(photo(parts, VIEW, CAMERA)[0], CAMERA) == []
