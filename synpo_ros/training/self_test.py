"""Closes training: tests a model on unseen renders, and says what is wrong with it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.estimator import Estimator, rejection
from synpo_ros.estimation.hypothesis_groups import HypothesisGroup
from synpo_ros.estimation.object_estimator import ObjectEstimator
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.networks.model import Model
from synpo_ros.settings import Settings
from synpo_ros.synthesis.frames import SyntheticFrame, capture, plain_camera
from synpo_ros.synthesis.scenes import random_layout, stage_frame
from synpo_ros.synthesis.subject import Subject

_CAMERA = plain_camera(400, 320)
_TEST_FRAMES = 40
_MIN_VISIBILITY = 0.5
_FARTHEST = 40  # diameters: the test's own `max_distance`
# A model is poor if it finds less than the first share, or if more than the second is wrong.
_POOR_RECALL, _POOR_PRECISION = 0.4, 0.1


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


def _withheld(
    estimator: Estimator, shot: SyntheticFrame, missed: list[np.ndarray]
) -> Iterator[HypothesisGroup]:
    """For each instance at the `missed` poses, the best group that was rejected there, if any."""
    if not missed:
        return
    frame = Frame(shot.rgb, _CAMERA, shot.depth, estimator.settings)
    rejected = [group for group in estimator.search(frame) if rejection(frame, group)]
    for pose in missed:
        for group in rejected:
            obj, centre = group.winner.obj, group.winner.centre
            gap = np.linalg.norm(transform_points(pose, obj.centre) - centre)
            if gap < 2 * SAME_POSE * obj.diameter:
                yield group
                break


def self_test(model: Model, subject: Subject, share: float) -> dict[str, Any]:
    """How the finished model does, with default settings, on a `share` of the test frames."""
    estimator = Estimator(model, device="cpu", max_distance=_FARTHEST * subject.diameter)
    obj, count = estimator.for_object(model.name), round(share * _TEST_FRAMES)
    instances, found, wrong, errors = 0, 0, 0, []
    withheld: list[HypothesisGroup] = []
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
        withheld += _withheld(estimator, shot, [shot.poses[index] for index in counted])
    figures: dict[str, Any] = {
        "frames": count,
        "instances": instances,
        "found": found,
        "wrong": wrong,
        "ambiguous": sum(group.is_ambiguous for group in withheld),
        "rejected": len(withheld),
    }
    if errors:
        metres, radians = np.median(errors, axis=0).tolist()
        figures |= {
            "median_mm": round(1000 * metres, 2),
            "median_degrees": round(math.degrees(radians), 2),
        }
    return figures


def self_test_warnings(model: Model) -> list[str]:
    """What a user must know before relying on a tested model."""
    figures, warnings = model.info["self_test"], []
    instances, found, wrong = figures["instances"], figures["found"], figures["wrong"]
    if figures["ambiguous"] > instances / 4:
        warnings.append(
            f"{figures['ambiguous']} of {instances} were withheld because the part looks the same "
            "when turned. If the grasp does not depend on that turn, train again and name it, "
            "such as --symmetry z:inf or z:2"
        )
    elif found < _POOR_RECALL * instances:
        cause = "its network has learned too little: train again with more --samples"
        if figures["rejected"] > (instances - found) / 2:
            cause = "poses were proposed but not confirmed: too little of its shape shows"
        warnings.append(f"the model found only {found} of {instances}, because {cause}")
    if wrong > max(_POOR_PRECISION * (found + wrong), 1):
        warnings.append(
            f"{wrong} of its poses were wrong: other shapes, or other poses of this one, look much "
            "like it. Raise min_score, and load the models of similar parts too"
        )
    # Nearer than this, the part would overfill the image of a usual camera.
    distance = 1.5 * model.mesh.diameter
    if distance > Settings().max_distance / 2:
        warnings.append(
            f"a camera needs about {distance:.1f} m to see the part whole: raise max_distance from "
            f"{Settings().max_distance:g} m to {4 * distance:.0f}"
        )
    return warnings
