"""Poses from single frames: filter, propose, refine, verify."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.colour_estimator import ColourEstimator
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detection import Detection
from synpo_ros.estimation.hypothesis_groups import HypothesisGroup, group_hypotheses
from synpo_ros.estimation.object_estimator import ObjectEstimator
from synpo_ros.estimation.search import search_for
from synpo_ros.estimation.verify.uncertainty import pose_covariance
from synpo_ros.files import PathLike
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import checked_pose, make_pose, rotation_from_vector
from synpo_ros.networks.archive import reporting_damage
from synpo_ros.networks.model import Model
from synpo_ros.networks.model_file import load_model
from synpo_ros.settings import Settings
from synpo_ros.threads import side_by_side, thread_count

# Of the poses that look alike, the one nearest to this is reported. It is an odd turn, so that an
# object square to the camera is not torn between two of them.
_PREFERRED = make_pose(rotation_from_vector([0.31, -0.17, 0.23]), np.zeros(3))


class Estimator:
    """Finds the objects of one or more models. It keeps nothing from one frame to the next.

    Args:
        models: .synpo files, or models already loaded.
        settings: Defaults if None.
        overrides: Single settings by name, such as `device="cpu"`.

    Attributes:
        settings: May be replaced between frames; `device` and `threads` stay as they were.
    """

    def __init__(
        self,
        models: PathLike | Model | Iterable[PathLike | Model],
        settings: Settings | None = None,
        **overrides: Any,
    ) -> None:
        known = [setting.name for setting in fields(Settings)]
        if unknown := overrides.keys() - known:
            raise SynpoError(f"{min(unknown)} is not a setting; they are {', '.join(known)}")
        self.settings = replace(settings or Settings(), **overrides)
        self.models: dict[str, Model] = {}
        for given in [models] if isinstance(models, str | os.PathLike | Model) else models:
            model = given if isinstance(given, Model) else load_model(given)
            if model.name in self.models:
                raise SynpoError(
                    f"two models are named {model.name}: train one with another --name"
                )
            self.models[model.name] = model
        if not self.models:
            raise SynpoError("no model was given: make one with `synpo train`")
        self._targets, self._threads = {}, thread_count(self.settings.threads)
        for name, model in self.models.items():
            with reporting_damage(name, "model"):
                kind = ColourEstimator if model.settings.sensor == "rgb" else ObjectEstimator
                self._targets[name] = kind(model, self.settings, self.models.values())

    def estimate(
        self,
        rgb: np.ndarray,
        camera: Camera,
        depth: np.ndarray | None = None,
        names: Collection[str] | None = None,
    ) -> list[Detection]:
        """The poses that score at least `min_score`, the most pickable first.

        Args:
            rgb: (H, W, 3) uint8.
            depth: (H, W) float metres, aligned to `rgb`. Zero, NaN and infinity are no reading.
            names: The models to seek; all if None.
        """
        frame = Frame(rgb, camera, depth, self.settings)
        accepted = [each for each in self.search(frame, names) if not rejection(frame, each)]
        return most_pickable([describe(frame, each) for each in accepted], self.settings)

    def refine(
        self,
        name: str,
        pose: np.ndarray,
        rgb: np.ndarray,
        camera: Camera,
        depth: np.ndarray | None = None,
    ) -> Detection | None:
        """Improve a rough pose; None if the frame does not bear the result out."""
        target, pose = self.target(name), checked_pose(pose, "pose")
        frame = Frame(rgb, camera, depth, self.settings)
        contest = HypothesisGroup([target.refine(frame, pose)])
        return None if rejection(frame, contest) else describe(frame, contest, pose)

    def search(self, frame: Frame, names: Collection[str] | None = None) -> list[HypothesisGroup]:
        """Every pose that was considered, before any is rejected."""
        targets = [self.target(name) for name in (self.models if names is None else names)]
        found = side_by_side(
            lambda target: search_for(target, frame, target.label(frame)), targets, self._threads
        )
        return group_hypotheses(frame, [each for own in found for each in own])

    def target(self, name: str) -> ObjectEstimator:
        if name not in self._targets:
            raise SynpoError(f"no model is named {name!r}; there are {', '.join(self.models)}")
        return self._targets[name]


def rejection(frame: Frame, contest: HypothesisGroup) -> str | None:
    """Why the contest's winner is withheld, or None if it is not."""
    score = contest.score
    if score < frame.settings.min_score or score == 0:
        return contest.weakness()
    if not frame.in_reach(contest.winner.centre):
        return "it is outside the workspace, or beyond max_distance"
    return None


def describe(
    frame: Frame, contest: HypothesisGroup, reference: np.ndarray = _PREFERRED
) -> Detection:
    """The winner, at the one of its symmetric poses that is nearest to `reference`."""
    winner = contest.winner
    model = winner.target.model
    pose = model.symmetry.nearest(winner.fit.pose, reference)
    covariance = pose_covariance(contest, pose, frame.camera.fx)
    return Detection(model.name, pose, contest.score, covariance, winner.visibility)


def most_pickable(detections: list[Detection], settings: Settings) -> list[Detection]:
    """Sure and uncovered poses first, and at most `max_instances` of each model."""
    counts: Counter[str] = Counter()
    kept = []
    for detection in sorted(detections, key=lambda each: -each.score * each.visibility):
        counts[detection.name] += 1
        if counts[detection.name] <= settings.max_instances:
            kept.append(detection)
    return kept
