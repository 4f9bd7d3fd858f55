"""Poses from frame to frame, with ids."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from numbers import Real

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.frame_arrays import depth_tolerance
from synpo_ros.estimation.detection import Detection
from synpo_ros.estimation.estimator import Estimator, describe, most_pickable, rejection
from synpo_ros.estimation.hypothesis_groups import HypothesisGroup, group_hypotheses
from synpo_ros.estimation.motion import Motion
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator
from synpo_ros.estimation.search import search_for
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import checked_pose, invert

StartPoses = Mapping[str, np.ndarray] | Iterable[tuple[str, np.ndarray]]

# Seconds: between searches for more of an object, and for which a lost object keeps its id.
_SEARCH_INTERVAL, _MEMORY = 0.25, 1.0
# Frames stamped alike, or hardly apart, must not put the search off for ever.
_SEARCH_FRAMES = 10
# In diameters: how far from where it was expected an object is still the same one.
_SAME_OBJECT = 0.5
# Log odds that a pose gains by having been right a frame ago. Without them, an object that is just
# sure enough would flicker, and would swap with its flips.
_CONTINUITY = 2.5
# Log odds that a further instance needs. Searching a scene again and again would otherwise give
# each near miss in it a lucky frame.
_NEWCOMER = 1.5
# A track that the network began ends when this many searches in a row disown it.
_MAX_DENIALS = 2
# Metres a second squared: more than a hand or an arm gives.
_MAX_ACCELERATION = 5.0


@dataclass(eq=False)
class _Track:
    """An object in the fixed frame. `score` is that of the last search that judged it.

    `denials` is None for a track that did not begin with the network's labels.
    """

    id: int
    target: ObjectEstimator
    motion: Motion
    score: float
    denials: int | None
    held: bool = True


def _favoured(candidate: Candidate, by: float = _CONTINUITY) -> Candidate:
    return replace(candidate, log_odds=candidate.log_odds + by)


def _reconsider(
    target: ObjectEstimator, frame: Frame, cells: Cells | None, followed: dict[_Track, Candidate]
) -> None:
    """Judge the target's `followed` poses with the labels too, in place."""
    for track in [track for track in followed if track.target is target]:
        again = _favoured(target.judge(target.own_view(frame), followed[track].fit, cells))
        if again.log_odds > 0:
            followed[track] = again
        if track.denials is not None:
            track.denials = 0 if again.log_odds > 0 else track.denials + 1
            if track.denials >= _MAX_DENIALS:
                del followed[track]


class Tracker:
    """Refines each object from its last pose, and searches for one model in a frame at most.

    Only what the current frame bears out is returned: never a prediction, nor an old pose.
    """

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self._ids = count()
        self.reset()

    def reset(self) -> None:
        """Forget every object. The next frame is searched for all models; ids are not reused."""
        self._tracks: list[_Track] = []
        self._stamp, self._frames = -math.inf, 0
        self._searched: dict[str, tuple[int, float]] = {}

    def update(
        self,
        rgb: np.ndarray,
        camera: Camera,
        depth: np.ndarray | None,
        stamp: float,
        camera_pose: np.ndarray | None = None,
        start_poses: StartPoses | None = None,
    ) -> list[Detection]:
        """The objects in this frame, in its optical frame, the most pickable first.

        Args:
            stamp: Seconds. If it runs backwards, the tracker resets.
            camera_pose: 4x4 from the optical frame to a fixed one, for a camera that moves. The
                workspace is then in the fixed frame.
            start_poses: Model names with rough poses in the optical frame, to track from.
        """
        if not (isinstance(stamp, Real) and math.isfinite(stamp)):
            raise SynpoError(f"stamp is {stamp!r}, but must be a number of seconds")
        to_fixed = np.eye(4) if camera_pose is None else checked_pose(camera_pose, "camera_pose")
        given = start_poses.items() if isinstance(start_poses, Mapping) else start_poses or ()
        starts = [(self.estimator.target(n), checked_pose(p, "a start pose")) for n, p in given]
        frame = Frame(rgb, camera, depth, self.estimator.settings, to_fixed)
        if stamp < self._stamp:
            self.reset()
        self._stamp, self._frames = float(stamp), self._frames + 1
        self._tracks = [t for t in self._tracks if t.held or stamp - t.motion.stamp < _MEMORY]

        to_camera = invert(to_fixed)
        expected = {track: to_camera @ track.motion.predict(stamp) for track in self._tracks}
        followed = {
            track: _favoured(track.target.follow(frame, pose))
            for track, pose in expected.items()
            if track.held
        }
        followed = {
            track: each
            for track, each in followed.items()
            if not rejection(frame, HypothesisGroup([each]))
        }
        fresh = [target.refine(frame, pose) for target, pose in starts]
        searched = self._due(frame, followed, bool(starts))
        for target in searched:
            cells = target.label(frame)
            _reconsider(target, frame, cells, followed)
            known = [each for each in followed.values() if each.target is target]
            fresh += search_for(target, frame, cells, known)
        contests = group_hypotheses(frame, [*followed.values(), *fresh])
        accepted = [contest for contest in contests if not rejection(frame, contest)]

        detections = []
        for contest, track in self._identify(frame, accepted, followed, expected):
            is_further = track is None and any(t.target is contest.winner.target for t in followed)
            if is_further and not starts and contest.winner.log_odds < _NEWCOMER:
                continue
            is_followed = track in followed and followed[track] is contest.winner
            detections.append(self._advance(frame, contest, track, to_fixed, is_followed))
        seen = {detection.id for detection in detections}
        for track in self._tracks:
            track.held = track.id in seen
        return most_pickable(detections, frame.settings)

    def _due(
        self, frame: Frame, followed: Iterable[_Track], started: bool
    ) -> list[ObjectEstimator]:
        """The models to search for: at first all, then the one that has waited longest."""
        tracked = {track.target.model.name for track in followed}
        targets = {name: self.estimator.target(name) for name in self.estimator.models}
        if frame.depth is None and (started or self._tracks):
            targets = {name: target for name, target in targets.items() if not target.needs_depth}
        waits = {}
        for name in targets:
            frames, stamp = self._searched.get(name, (0, -math.inf))
            late = (
                self._stamp - stamp >= _SEARCH_INTERVAL or self._frames - frames >= _SEARCH_FRAMES
            )
            if late or name not in tracked:
                waits[name] = frames
        names = sorted(waits, key=waits.__getitem__)[: 1 if self._searched else None]
        self._searched |= dict.fromkeys(names, (self._frames, self._stamp))
        return [targets[name] for name in names]

    def _identify(
        self,
        frame: Frame,
        contests: list[HypothesisGroup],
        followed: dict[_Track, Candidate],
        expected: dict[_Track, np.ndarray],
    ) -> list[tuple[HypothesisGroup, _Track | None]]:
        """Pair each pose with the track that it continues, the nearest pairs first."""
        tracks = list(expected)
        centres = np.array(
            [expected[t][:3, :3] @ t.target.centre + expected[t][:3, 3] for t in tracks]
        )
        pairs = []
        for index, contest in enumerate(contests):
            winner = contest.winner
            gaps = (
                np.linalg.norm(centres.reshape(-1, 3) - winner.centre, axis=1)
                / winner.target.diameter
            )
            for near in np.flatnonzero(gaps < _SAME_OBJECT):
                track = tracks[near]
                if track.target is winner.target and self._continues(
                    frame, track, winner, expected[track]
                ):
                    pairs.append((followed.get(track) is not winner, gaps[near], index, near))
        owners: dict[int, _Track] = {}
        taken = set()
        for _, _, index, near in sorted(pairs):
            if index not in owners and near not in taken:
                owners[index] = tracks[near]
                taken.add(near)
        return [(contest, owners.get(index)) for index, contest in enumerate(contests)]

    def _continues(
        self, frame: Frame, track: _Track, found: Candidate, expected: np.ndarray
    ) -> bool:
        """False for a twin that lay underneath: no object recedes that suddenly."""
        target, distance = track.target, found.centre[2]
        centre = expected[:3, :3] @ target.centre + expected[:3, 3]
        receded = np.linalg.norm(found.centre) - np.linalg.norm(centre)
        elapsed = min(self._stamp - track.motion.stamp, 1 / 30)
        allowed = depth_tolerance(frame.pictures, distance, target.diameter)
        allowed += _MAX_ACCELERATION * elapsed**2 / 2
        allowed += np.linalg.norm(track.motion.velocity[:3]) * (self._stamp - track.motion.stamp)
        return target.own_view(frame).depth is None or bool(receded < allowed)

    def _advance(
        self,
        frame: Frame,
        contest: HypothesisGroup,
        track: _Track | None,
        to_fixed: np.ndarray,
        is_followed: bool,
    ) -> Detection:
        winner, to_camera = contest.winner, invert(to_fixed)
        target = winner.target
        if track is None:
            detection = describe(frame, contest)
            motion = Motion(to_fixed @ detection.pose, self._stamp, target.centre, target.diameter)
            denials = 0 if winner.labelled else None
            track = _Track(next(self._ids), target, motion, detection.score, denials)
            self._tracks.append(track)
            return replace(detection, id=track.id)
        detection = describe(frame, contest, to_camera @ track.motion.pose)
        if not is_followed and (winner.labelled or not track.held):
            track.score = detection.score
        elif winner.labelled:
            # Continuity may keep a score up, but only evidence may raise it.
            unaided = HypothesisGroup([_favoured(winner, -_CONTINUITY), *contest.members[1:]]).score
            track.score = max(unaided, min(track.score, detection.score))
        # Following a pose cannot settle a doubt between it and its flips; only a search can.
        score = min(detection.score, track.score)
        noise = 0.5 * depth_tolerance(frame.pictures, winner.centre[2], target.diameter)
        measured = to_fixed @ detection.pose
        if (
            track.held
            and target.pose_metric.distance(measured, track.motion.pose) < _SAME_OBJECT / 2
        ):
            track.motion.correct(measured, self._stamp, noise)
        else:
            track.motion = Motion(measured, self._stamp, target.centre, target.diameter)
        return replace(detection, pose=to_camera @ track.motion.pose, score=score, id=track.id)
