"""One tracked object: its id, its motion, and its pose in the current frame."""

from dataclasses import replace

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.frame_arrays import depth_tolerance
from synpo_ros.estimation.detection import Detection
from synpo_ros.estimation.estimator import describe, rejection
from synpo_ros.estimation.hypothesis_groups import HypothesisGroup
from synpo_ros.estimation.motion import Motion
from synpo_ros.estimation.object_estimator import Candidate
from synpo_ros.geometry.transforms import invert

# In diameters: how far from where it was expected an object is still the same one.
SAME_OBJECT = 0.5
# Log odds that a pose gains by having been right a frame ago. Without them, an object that is just
# sure enough would flicker, and would swap with its flips.
_CONTINUITY = 2.5
# A track that began with a detection ends when this many searches in a row fail to confirm it.
_MAX_FAILED_CHECKS = 2
# Metres a second squared, which is more than a hand or an arm gives, over at most one usual frame.
_MAX_ACCELERATION, _FRAME_TIME = 5.0, 1 / 30
_POSE_NOISE = 0.5  # depth tolerances: how far off a tracked surface usually is


def _favoured(candidate: Candidate, by: float = _CONTINUITY) -> Candidate:
    return replace(candidate, log_odds=candidate.log_odds + by)


class Track:
    """Begins with the winner of a group, which `detection` describes.

    Attributes:
        motion: In the fixed frame.
        score: That of the last search that scored it.
        was_seen: Whether the last frame showed it.
        expected: Its predicted pose in the current optical frame.
        candidate: That pose after refinement, or None if the current frame does not confirm it.
    """

    def __init__(
        self, id: int, winner: Candidate, detection: Detection, stamp: float, to_fixed: np.ndarray
    ) -> None:
        self.id, self.obj, self.score, self.was_seen = id, winner.obj, detection.score, True
        self.motion = Motion(to_fixed @ detection.pose, stamp, self.obj.centre, self.obj.diameter)
        self.expected = detection.pose
        self.candidate: Candidate | None = None
        # A caller's start pose may be of something that the detector cannot see.
        self._needs_detection, self._failed_checks = winner.labelled, 0

    @property
    def expected_centre(self) -> np.ndarray:
        return self.expected[:3, :3] @ self.obj.centre + self.expected[:3, 3]

    def follow(self, frame: Frame, stamp: float, to_camera: np.ndarray) -> None:
        """Set `expected` and `candidate` for a new frame."""
        self.expected, self.candidate = to_camera @ self.motion.predict(stamp), None
        if self.was_seen:
            candidate = _favoured(self.obj.track(frame, self.expected))
            if not rejection(frame, HypothesisGroup([candidate])):
                self.candidate = candidate

    def check(self, frame: Frame, cells: Cells | None) -> None:
        """Score `candidate` again with the detector's cells, and drop it if it keeps failing."""
        if self.candidate is None:
            return
        again = _favoured(self.obj.score(self.obj.input_frame(frame), self.candidate.fit, cells))
        if again.log_odds > 0:
            self.candidate, self._failed_checks = again, 0
        elif self._needs_detection:
            self._failed_checks += 1
            if self._failed_checks >= _MAX_FAILED_CHECKS:
                self.candidate = None

    def could_become(self, frame: Frame, found: Candidate, stamp: float) -> bool:
        """False for another instance that lay underneath: no object recedes that suddenly."""
        if not found.has_depth:
            return True
        receded = np.linalg.norm(found.centre) - np.linalg.norm(self.expected_centre)
        elapsed = stamp - self.motion.stamp
        allowed = depth_tolerance(frame.arrays, found.centre[2], self.obj.diameter)
        allowed += _MAX_ACCELERATION * min(elapsed, _FRAME_TIME) ** 2 / 2
        allowed += np.linalg.norm(self.motion.velocity[:3]) * elapsed
        return bool(receded < allowed)

    def advance(
        self, frame: Frame, group: HypothesisGroup, stamp: float, to_fixed: np.ndarray
    ) -> Detection:
        """Take in the group's winner, and return the smoothed pose."""
        obj, winner, to_camera = self.obj, group.winner, invert(to_fixed)
        detection = describe(frame, group, to_camera @ self.motion.pose)
        if winner is not self.candidate and (winner.labelled or not self.was_seen):
            self.score = detection.score
        elif winner.labelled:
            # Continuity may keep a score up, but only evidence may raise it.
            unaided = HypothesisGroup([_favoured(winner, -_CONTINUITY), *group.members[1:]]).score
            self.score = max(unaided, min(self.score, detection.score))
        # Tracking cannot decide between a pose and its flips; only a search can.
        score = min(detection.score, self.score)
        measured = to_fixed @ detection.pose
        if self.was_seen and obj.pose_metric.distance(measured, self.motion.pose) < SAME_OBJECT / 2:
            noise = _POSE_NOISE * depth_tolerance(frame.arrays, winner.centre[2], obj.diameter)
            self.motion.correct(measured, stamp, noise)
        else:
            self.motion = Motion(measured, stamp, obj.centre, obj.diameter)
        return replace(detection, pose=to_camera @ self.motion.pose, score=score, id=self.id)
