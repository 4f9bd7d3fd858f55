"""Poses from frame to frame, with ids."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from numbers import Real

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detection import Detection
from synpo_ros.estimation.estimator import (
    Estimator,
    describe,
    most_pickable,
    rejection,
)
from synpo_ros.estimation.hypothesis_groups import HypothesisGroup, camera_warning, group_hypotheses
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator
from synpo_ros.estimation.track import SAME_OBJECT, Track
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import checked_pose, invert
from synpo_ros.threads import side_by_side

StartPoses = Mapping[str, np.ndarray] | Iterable[tuple[str, np.ndarray]]

# Seconds: between searches for more of an object, and for which a lost object keeps its id.
_SEARCH_INTERVAL, _MEMORY = 0.25, 1.0
# Frames stamped alike, or hardly apart, must not put the search off for ever.
_SEARCH_FRAMES = 10
# Log odds that a further instance needs. Searching a scene again and again would otherwise give
# each near miss in it a lucky frame.
_NEWCOMER = 1.5


class Tracker:
    """Refines each object from its last pose, and searches for the models in turn.

    Only what the current frame confirms is returned: never a prediction, nor an old pose.
    """

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self._ids = count()
        self.reset()

    def reset(self) -> None:
        """Forget every object. The next frame is searched for all models; ids are not reused."""
        self._tracks: list[Track] = []
        self._stamp, self._frames = -math.inf, 0
        self._searched: dict[str, tuple[int, float]] = {}
        # Once a caller has given a pose, or one was found, a frame without depth is no mistake.
        self._was_started = False

    def update(
        self,
        rgb: np.ndarray | None,
        camera: Camera,
        depth: np.ndarray | None,
        stamp: float,
        camera_pose: np.ndarray | None = None,
        start_poses: StartPoses | None = None,
    ) -> list[Detection]:
        """The objects in this frame, in its optical frame, the most pickable first.

        Args:
            rgb, camera, depth: As for `Estimator.estimate`.
            stamp: Seconds. If it runs backwards, the tracker resets.
            camera_pose: 4x4 from the optical frame to a fixed one, for a camera that moves. The
                workspace is then in the fixed frame.
            start_poses: Model names with rough poses in the optical frame, to track from.
        """
        if not (isinstance(stamp, Real) and math.isfinite(stamp)):
            raise SynpoError(f"stamp is {stamp!r}, but must be a number of seconds")
        to_fixed = np.eye(4) if camera_pose is None else checked_pose(camera_pose, "camera_pose")
        given = start_poses.items() if isinstance(start_poses, Mapping) else start_poses or ()
        starts = [(self.estimator.for_object(n), checked_pose(p, "a start pose")) for n, p in given]
        frame = Frame(rgb, camera, depth, self.estimator.settings, to_fixed)
        if stamp < self._stamp:
            self.reset()
        self._stamp, self._frames = float(stamp), self._frames + 1
        self._tracks = [t for t in self._tracks if t.was_seen or stamp - t.motion.stamp < _MEMORY]

        self._was_started |= bool(starts or self._tracks)
        to_camera = invert(to_fixed)
        threads = self.estimator.threads
        side_by_side(lambda track: track.follow(frame, stamp, to_camera), self._tracks, threads)
        found = [obj.settled(frame, obj.refine(frame, pose)) for obj, pose in starts]
        searched, followed = self._due(frame), self._followed()
        found += self.estimator.candidates(frame, searched, followed)
        groups = group_hypotheses(frame, followed + found)
        if searched and any(x.winner not in followed and not rejection(frame, x) for x in groups):
            # Before something new is named, every other model has its say.
            others = [obj for obj in self._searchable(frame) if obj not in searched]
            found += self.estimator.candidates(frame, others, followed)
            searched += others
            groups = group_hypotheses(frame, followed + found) if others else groups
        self.estimator.camera_warning = camera_warning(groups)
        accepted = [group for group in groups if not rejection(frame, group)]
        detections = self._advance(frame, accepted, to_fixed, bool(starts), searched)
        sure = [each for each in detections if each.score >= frame.settings.min_score]
        return most_pickable(sure, frame.settings)

    def _followed(self, obj: ObjectEstimator | None = None) -> list[Candidate]:
        """The tracked poses that this frame confirms, of one model or of all."""
        return [t.candidate for t in self._tracks if t.candidate and obj in (None, t.obj)]

    def _searchable(self, frame: Frame) -> list[ObjectEstimator]:
        objects = map(self.estimator.for_object, self.estimator.models)
        is_blind = self._was_started and not frame.has_depth
        return [obj for obj in objects if not (is_blind and obj.needs_depth)]

    def _due(self, frame: Frame) -> list[ObjectEstimator]:
        """The models to search for: at first all, then the one that has waited longest."""
        tracked = {each.obj.model.name for each in self._followed()}
        objects = {obj.model.name: obj for obj in self._searchable(frame)}
        waits = {}
        for name in objects:
            frames, stamp = self._searched.get(name, (0, -math.inf))
            late = (
                self._stamp - stamp >= _SEARCH_INTERVAL or self._frames - frames >= _SEARCH_FRAMES
            )
            if late or name not in tracked:
                waits[name] = frames
        names = sorted(waits, key=waits.__getitem__)[: 1 if self._searched else None]
        self._searched |= dict.fromkeys(names, (self._frames, self._stamp))
        return [objects[name] for name in names]

    def _associate(self, frame: Frame, groups: list[HypothesisGroup]) -> list[Track | None]:
        """For each group, the track that it continues. The nearest pairs are matched first."""
        tracks, pairs = self._tracks, []
        centres = np.array([track.expected_centre for track in tracks]).reshape(-1, 3)
        for index, group in enumerate(groups):
            winner = group.winner
            gaps = np.linalg.norm(centres - winner.centre, axis=1) / winner.obj.diameter
            for near in np.flatnonzero(gaps < SAME_OBJECT):
                track = tracks[near]
                if track.obj is winner.obj and track.could_become(frame, winner, self._stamp):
                    pairs.append((track.candidate is not winner, gaps[near], index, near))
        owners: list[Track | None] = [None] * len(groups)
        for _, _, index, near in sorted(pairs):
            if owners[index] is None and tracks[near] not in owners:
                owners[index] = tracks[near]
        return owners

    def _advance(
        self,
        frame: Frame,
        groups: list[HypothesisGroup],
        to_fixed: np.ndarray,
        started: bool,
        searched: list[ObjectEstimator],
    ) -> list[Detection]:
        """Continue or begin a track with the winner of each group."""
        detections = []
        for group, track in zip(groups, self._associate(frame, groups), strict=True):
            winner = group.winner
            if track:
                detections.append(
                    track.advance(frame, group, self._stamp, to_fixed, track.obj in searched)
                )
            elif started or winner.log_odds >= _NEWCOMER or not self._followed(winner.obj):
                detection = describe(frame, group)
                track = Track(next(self._ids), group, detection, self._stamp, to_fixed)
                self._tracks.append(track)
                detections.append(replace(detection, id=track.id))
        seen = {detection.id for detection in detections}
        for track in self._tracks:
            track.was_seen = track.id in seen or bool(track.candidate and track.candidate.is_loose)
        return detections
