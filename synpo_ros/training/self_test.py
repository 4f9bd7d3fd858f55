"""Closes training: calibrates a model on unseen renders, then tests it on others."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.estimator import Estimator, describe, rejection
from synpo_ros.estimation.hypothesis_groups import HypothesisGroup, group_hypotheses
from synpo_ros.estimation.object_estimator import ObjectEstimator
from synpo_ros.estimation.search import Search
from synpo_ros.estimation.verify.scoring import MEANS, prior_weights
from synpo_ros.evaluation.pose_errors import nudge, pose_error, squared_distance
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.networks.model import Model
from synpo_ros.synthesis.frames import SyntheticFrame, capture, plain_camera
from synpo_ros.synthesis.scenes import random_layout, stage_frame
from synpo_ros.synthesis.sensor import degrade
from synpo_ros.synthesis.subject import Subject
from synpo_ros.training.calibration import Trial, covariance_scale, fit_weights

_CAMERA = plain_camera(400, 320)
_CALIBRATION_FRAMES, _TEST_FRAMES = 100, 40
_MIN_VISIBILITY = 0.5


def _frames(subject: Subject, seed: list[int], count: int) -> Iterator[SyntheticFrame]:
    """Every fourth is dense clutter without the object, and every third has a look-alike."""
    for index in range(count):
        rng = np.random.default_rng([*seed, index])
        layout = replace(random_layout(rng, spread=1.8), look_alikes=int(index % 3 == 1))
        if index % 4 == 3:
            layout = replace(layout, copies=0, clutter=40, spread=3, smallest=0.15)
        yield capture(rng, stage_frame(rng, subject, _CAMERA, layout), _CAMERA)


def _match(obj: ObjectEstimator, pose: np.ndarray, truths: list[np.ndarray]) -> int | None:
    """The instance for which the pose is right."""
    gaps = [obj.pose_metric.distance(pose, truth) for truth in truths]
    return int(np.argmin(gaps)) if min(gaps, default=1) < SAME_POSE else None


def _trial(group: HypothesisGroup, truths: list[np.ndarray]) -> Trial:
    members = group.members
    matches = [_match(each.obj, each.fit.pose, truths) for each in members]
    right = next((index for index, match in enumerate(matches) if match is not None), None)
    return Trial(np.array([each.clues for each in members]), right)


def _guesses(
    rng: np.random.Generator, obj: ObjectEstimator, shot: SyntheticFrame
) -> list[np.ndarray]:
    """Starts such as a caller or a tracker gives: some near the truth, and some far off."""
    return [
        nudge(rng, truth, obj.centre, size * math.radians(12), size * 0.08 * obj.diameter)
        for truth in shot.poses[:2]
        for size in (rng.uniform(0, 1), rng.uniform(1, 8))
    ]


def calibrate(model: Model, subject: Subject, share: float) -> Model:
    """The model with its score weights and its covariance fitted, on a `share` of the frames."""
    untuned = {"score_weights": prior_weights(), "covariance_scale": np.ones(len(MEANS))}
    estimator = Estimator(replace(model, arrays=model.arrays | untuned), device="cpu")
    obj, rng = estimator.for_object(model.name), np.random.default_rng(model.settings.seed)
    trials: list[list[Trial]] = [[] for _ in MEANS]
    distances: list[list[float]] = [[] for _ in MEANS]
    for shot in _frames(subject, [model.settings.seed, 2], round(share * _CALIBRATION_FRAMES)):
        # Fitted on clean renders, a score would demand more than a photo ever shows.
        rgb = degrade(rng, shot.rgb, math.sqrt(rng.random()))
        frames = [Frame(rgb, _CAMERA, depth, estimator.settings) for depth in (shot.depth, None)]
        search = Search(obj, frames[0], obj.detect(frames[0]))
        found = search.refine(search.propose())
        groups = [(frames[0], group) for group in group_hypotheses(frames[0], found)]
        for frame in frames if obj.uses_depth else frames[1:]:
            starts = _guesses(rng, obj, shot) + [each.fit.pose for each in found[-1:]]
            groups += [(frame, HypothesisGroup([obj.refine(frame, start)])) for start in starts]
        for frame, group in groups:
            winner = group.winner
            if not math.isfinite(winner.log_odds):
                continue
            trials[winner.means].append(_trial(group, shot.poses))
            if (
                group.score > 0.5
                and (match := _match(obj, winner.fit.pose, shot.poses)) is not None
            ):
                detection = describe(frame, group, shot.poses[match])
                distances[winner.means].append(
                    squared_distance(detection, shot.poses[match], obj.centre)
                )
    # Renders lack the errors of calibration, so without depth they would shrink the rest too far.
    least = [0.5 if "depth" in means else 2.0 for means in MEANS]
    tuned = {
        "score_weights": np.array([fit_weights(each, level) for level, each in enumerate(trials)]),
        "covariance_scale": np.array(list(map(covariance_scale, distances, least))),
    }
    return replace(model, arrays=model.arrays | tuned)


def _count_ambiguous(estimator: Estimator, shot: SyntheticFrame, missed: list[np.ndarray]) -> int:
    """Of the instances at the `missed` poses, those withheld because another turn fits as well."""
    if not missed:
        return 0
    frame = Frame(shot.rgb, _CAMERA, shot.depth, estimator.settings)
    ambiguous = [
        x.winner for x in estimator.search(frame) if x.is_ambiguous and rejection(frame, x)
    ]
    return sum(
        any(
            np.linalg.norm(transform_points(pose, each.obj.centre) - each.centre)
            < 2 * SAME_POSE * each.obj.diameter
            for each in ambiguous
        )
        for pose in missed
    )


def self_test(model: Model, subject: Subject, share: float) -> dict[str, Any]:
    """How the finished model does, with default settings, on a `share` of the test frames."""
    estimator = Estimator(model, device="cpu")
    obj, count = estimator.for_object(model.name), round(share * _TEST_FRAMES)
    instances, found, wrong, ambiguous, errors = 0, 0, 0, 0, []
    for shot in _frames(subject, [model.settings.seed, 3], count):
        counted = {i for i, seen in enumerate(shot.visibility) if seen >= _MIN_VISIBILITY}
        instances += len(counted)
        for detection in estimator.estimate(shot.rgb, _CAMERA, shot.depth):
            match = _match(obj, detection.pose, shot.poses)
            wrong += all(
                obj.distance_up_to_spin(detection.pose, x) >= SAME_POSE for x in shot.poses
            )
            if match is not None and match in counted:
                counted.remove(match)
                found += 1
                errors.append(pose_error(model, detection.pose, shot.poses[match]))
        ambiguous += _count_ambiguous(estimator, shot, [shot.poses[index] for index in counted])
    figures: dict[str, Any] = {
        "frames": count,
        "instances": instances,
        "found": found,
        "wrong": wrong,
        "ambiguous": ambiguous,
    }
    if errors:
        metres, radians = np.median(errors, axis=0).tolist()
        figures |= {
            "median_mm": round(1000 * metres, 2),
            "median_degrees": round(math.degrees(radians), 2),
        }
    return figures
