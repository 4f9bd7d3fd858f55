"""Poses from single frames: filter, detect, propose, refine, verify."""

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
from synpo_ros.estimation.hypothesis_groups import (
    FAVOUR,
    HypothesisGroup,
    camera_warning,
    group_hypotheses,
    is_same,
)
from synpo_ros.estimation.instance_search import InstanceSearch
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator
from synpo_ros.estimation.search import Search
from synpo_ros.estimation.verify.uncertainty import spread_of_poses
from synpo_ros.files import PathLike
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import checked_pose, make_pose, rotation_from_vector
from synpo_ros.networks.archive import reporting_damage
from synpo_ros.networks.model import Model
from synpo_ros.networks.model_file import load_model
from synpo_ros.settings import Settings
from synpo_ros.threads import side_by_side, thread_count

# Of the poses that look alike, the one nearest to this is reported. It is an odd turn, so that an
# object square to the camera does not flicker between two of them.
_PREFERRED = make_pose(rotation_from_vector([0.31, -0.17, 0.23]), np.zeros(3))


class Estimator:
    """Finds the objects of one or more models. No result depends on an earlier frame.

    Args:
        models: .synpo files, or models already loaded.
        settings: Defaults if None.
        overrides: Single settings by name, such as `device="cpu"`.

    Attributes:
        settings: May be replaced between frames; `device` and `threads` stay as they were.
        threads: How many it uses.
        camera_warning: None or, if the last frame showed that depth does not go with the image,
            a sentence that says how. The poses concerned were withheld.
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
        self.camera_warning: str | None = None
        for given in [models] if isinstance(models, str | os.PathLike | Model) else models:
            model = given if isinstance(given, Model) else load_model(given)
            if model.name in self.models:
                raise SynpoError(
                    f"two models are named {model.name}: train one with another --name"
                )
            self.models[model.name] = model
        if not self.models:
            raise SynpoError("no model was given: make one with `synpo train`")
        self._objects, self.threads = {}, thread_count(self.settings.threads)
        for name, model in self.models.items():
            with reporting_damage(name, "model"):
                kind = ObjectEstimator if model.settings.uses_depth else ColourEstimator
                self._objects[name] = kind(model, self.settings, self.models.values())

    def estimate(
        self,
        rgb: np.ndarray | None,
        camera: Camera,
        depth: np.ndarray | None = None,
        names: Collection[str] | None = None,
    ) -> list[Detection]:
        """The poses that score at least `min_score`, the most pickable first.

        Args:
            rgb: (H, W, 3) uint8, a grey image, or None from a camera that gives only depth.
            depth: (H, W) float metres, aligned to `rgb`. Zero, NaN and infinity are no reading.
            names: The models to seek; all if None.
        """
        frame = Frame(rgb, camera, depth, self.settings)  # Filter, on demand.
        groups = self.search(frame, names)  # Detect, propose and refine.
        accepted = [group for group in groups if not rejection(frame, group)]  # Verify.
        self.camera_warning = camera_warning(groups)
        return most_pickable([describe(frame, group) for group in accepted], self.settings)

    def search(self, frame: Frame, names: Collection[str] | None = None) -> list[HypothesisGroup]:
        """Every pose that was considered, grouped with those that claim the same pixels."""
        objects = [self.for_object(name) for name in (self.models if names is None else names)]
        return group_hypotheses(frame, self.candidates(frame, objects))

    def candidates(
        self, frame: Frame, objects: list[ObjectEstimator], known: Collection[Candidate] = ()
    ) -> list[Candidate]:
        """These models' refined poses besides the `known` instances, and the flips of those."""

        def find(obj: ObjectEstimator) -> list[Candidate]:
            own = [each for each in known if each.obj is obj]
            search = Search(obj, frame, obj.detect(frame), own, self.threads)
            return search.refine(search.propose())

        return [each for found in side_by_side(find, objects, self.threads) for each in found]

    def refine(
        self,
        name: str,
        pose: np.ndarray,
        rgb: np.ndarray | None,
        camera: Camera,
        depth: np.ndarray | None = None,
    ) -> Detection | None:
        """Improve a rough pose; None if the frame does not confirm it, or prefers a flip."""
        obj, pose = self.for_object(name), checked_pose(pose, "pose")
        frame = Frame(rgb, camera, depth, self.settings)
        found = obj.settled(frame, replace(obj.refine(frame, pose), favour=FAVOUR))
        instance = InstanceSearch(obj, obj.input_frame(frame), None)
        flips = instance.flips_of(found) if found.log_odds > 0 else []
        group = HypothesisGroup([found, *(each for each in flips if not is_same(each, found))])
        self.camera_warning = camera_warning([group])
        return None if rejection(frame, group) else describe(frame, group, pose)

    def for_object(self, name: str) -> ObjectEstimator:
        """The stages of estimation for the model of that name."""
        if name not in self._objects:
            raise SynpoError(f"no model is named {name!r}; there are {', '.join(self.models)}")
        return self._objects[name]


def rejection(frame: Frame, group: HypothesisGroup) -> str | None:
    """Why the group's winner is withheld, or None if it is not."""
    if group.winner.camera_fault:
        return group.winner.camera_fault
    score = group.score
    if score < frame.settings.min_score or score == 0:
        return group.weakness()
    if group.winner.is_loose and frame.settings.min_score > 0:
        return "too little of it is in view to hold the pose"
    if not frame.in_reach(group.winner.centre):
        return "it is outside the workspace, or beyond max_distance"
    return None


def describe(frame: Frame, group: HypothesisGroup, reference: np.ndarray = _PREFERRED) -> Detection:
    """The winner, at the one of its symmetric poses that is nearest to `reference`."""
    winner = group.winner
    model = winner.obj.model
    pose = model.symmetry.nearest(winner.fit.pose, reference)
    covariance = group.covariance(pose, frame.camera.fx)
    found = Detection(model.name, pose, group.score, covariance, winner.visibility)
    if not len(motions := group.alternatives):
        return found
    others = np.array([model.symmetry.nearest(x, pose) for x in winner.fit.pose @ motions])
    widened = covariance + spread_of_poses(pose, others)
    return replace(found, covariance=widened, alternatives=others, own_covariance=covariance)


def most_pickable(detections: list[Detection], settings: Settings) -> list[Detection]:
    """Sure and uncovered poses first, and at most `max_instances` of each model."""
    counts: Counter[str] = Counter()
    kept = []
    for detection in sorted(detections, key=lambda each: -each.score * each.visibility):
        counts[detection.name] += 1
        if counts[detection.name] <= settings.max_instances:
            kept.append(detection)
    return kept
