"""A model for a camera without depth, on real frames."""

import numpy as np
import pytest

from synpo_ros import Estimator, Tracker
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.evaluation.metrics import add_error
from synpo_ros.evaluation.pose_errors import CHI_SQUARED_95, squared_distance


@pytest.fixture(scope="module")
def estimator(rgb_driller_model):
    return Estimator(rgb_driller_model, device="cpu")


@pytest.fixture(scope="module")
def frames(real_data):
    return BopDataset(real_data / "lm" / "test" / "000008").frames


def results(estimator, frames):
    """For each pose, its error in diameters and whether its covariance admits that."""
    (model,) = estimator.models.values()
    mesh, rows = model.mesh, []
    for frame in frames:
        (truth,) = (label.pose for label in frame.labels if label.object_id == 8)
        for found in estimator.estimate(*frame.read()[:2]):
            admitted = squared_distance(found, truth, mesh.centre) < CHI_SQUARED_95
            rows.append((add_error(mesh.vertices, found.pose, truth) / mesh.diameter, admitted))
    return np.transpose(rows)


def test_covered_drillers_get_poses_that_can_be_trusted(estimator, real_data):
    errors, admitted = results(estimator, BopDataset(real_data / "lmo").frames)
    assert (errors < 0.1).sum() >= 25
    assert np.mean(errors < 0.3) > 0.85
    assert np.mean(admitted) > 0.8


@pytest.mark.parametrize("level", [0, 128, 255])
def test_an_empty_picture_gives_nothing(estimator, frames, level):
    rgb, camera, _ = frames[0].read()
    assert estimator.estimate(np.full_like(rgb, level), camera) == []
    assert estimator.estimate(rgb[:9, :9], camera.cropped(0, 0, 9, 9)) == []


def test_depth_changes_nothing(estimator, frames):
    tracks = []
    for has_depth in True, False:
        tracker, track = Tracker(estimator), []
        for index, frame in enumerate(frames):
            rgb, camera, depth = frame.read()
            found = tracker.update(rgb, camera, depth if has_depth else None, index / 30)
            track += [(each.id, each.pose.tolist()) for each in found]
        tracks.append(track)
    assert tracks[0] == tracks[1] != []
