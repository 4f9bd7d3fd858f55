"""Which of one model's proposals are worth refining, and when a search has found all it will."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator, likeliest
from synpo_ros.geometry.symmetry.group import about_point
from synpo_ros.geometry.transforms import invert, rotation_from_vector, transform_points

# Standings: no other start is tried after a pose this sure, one this promising gets a second
# approach and has its flips tried, and none this poor is taken further.
_SURE, _PROMISING, _HOPELESS = 4.0, -5.0, -9.0
_FLIPS_REFINED, _FLIP_MARGIN = 3, 5.0
_ROLLS, _ROLL_ROUNDS = (-0.6, 0.6), 2  # the first in radians


def search_for(
    target: ObjectEstimator, frame: Frame, cells: Cells | None, known: Sequence[Candidate] = ()
) -> list[Candidate]:
    """Poses anywhere in the frame, right or wrong, other than the `known` themselves."""
    search = _Search(target, target.own_view(frame), cells)
    found = [flipped for each in known for flipped in search.try_flips(each, [each])]
    explained, failures = [each.fit.pose for each in known], 0
    groups = target.proposer.candidates(search.frame, cells, explained)
    for _, starts in zip(range(3 * frame.settings.max_instances + 8), groups, strict=False):
        group = search.try_starts(starts, found[-8:]) if starts else []
        found += group
        if group and (best := likeliest(group)).log_odds > 0:
            explained.append(best.fit.pose)
            failures = 0
        elif not group or best.standing < _PROMISING:
            failures += 1
        # Each instance that is found earns one more try.
        if failures >= target.patience + len(explained):
            break
    return found


def _rolled(candidate: Candidate) -> list[np.ndarray]:
    """Turned about the long axis of what it explains, which a round bar would fit at any turn."""
    pose, points = candidate.fit.pose, candidate.confirmed
    middle = points.mean(0)
    spreads, axes = np.linalg.eigh(np.cov(points.T))
    away = middle - invert(pose)[:3, 3]
    pivot = middle + away * np.sqrt(abs(spreads[1]) / (away @ away))
    return [pose @ about_point(rotation_from_vector(roll * axes[:, 2]), pivot) for roll in _ROLLS]


@dataclass(frozen=True)
class _Search:
    target: ObjectEstimator
    frame: Frame
    cells: Cells | None

    def try_starts(self, starts: list[np.ndarray], others: list[Candidate]) -> list[Candidate]:
        """The poses that one likely instance leads to, and their flips."""
        group: list[Candidate] = []
        for start in starts:
            if all(candidate.standing < _SURE for candidate in group):
                group += self._pursue(start, group + others)
        rolled: list[Candidate] = []
        while group and self.frame.depth is not None and len(rolled) < _ROLL_ROUNDS:
            best = likeliest(group)
            if best in rolled or not _PROMISING < best.standing < _SURE / 2:
                break
            rolled.append(best)
            for start in _rolled(best):
                group += self._pursue(start, group)
        if group and (best := likeliest(group)).standing > _PROMISING:
            group += self.try_flips(best, group)
        return group

    def try_flips(self, best: Candidate, others: list[Candidate]) -> list[Candidate]:
        found: list[Candidate] = []
        for flipped in self._likely_flips(best):
            found += self._pursue(flipped, others + found)
        return found

    def _pursue(self, start: np.ndarray, others: list[Candidate]) -> list[Candidate]:
        """Refine a start, unless it turns out to be one of the `others`."""
        target, frame, cells = self.target, self.frame, self.cells
        rough = target.approach(frame, start, cells)
        if _PROMISING < rough.standing < 0:  # it may not have arrived yet
            rough = likeliest([rough, target.approach(frame, rough.fit.pose, cells)])
        if rough.standing < _HOPELESS:
            return [rough]
        pose = rough.fit.pose
        if any(target.pose_metric.distance(pose, each.fit.pose) < SAME_POSE / 4 for each in others):
            return []
        return [target.settle(frame, pose, cells)]

    def _likely_flips(self, best: Candidate) -> list[np.ndarray]:
        """The near-symmetric poses that colour and labels do not rule out at a glance."""
        view, ranked = best.fit.view, []
        for flip in self.target.model.symmetry.flips:
            # The same surface faces the camera, but it is another part of the mesh.
            back = invert(flip)
            points = transform_points(back, view.points[:, :3]), view.points[:, 3:] @ flip[:3, :3]
            edges = transform_points(back, view.edges[:, :3]), view.edges[:, 3:]
            flipped = view._replace(points=np.hstack(points), edges=np.hstack(edges))
            fit = best.fit._replace(pose=best.fit.pose @ flip, view=flipped)
            log_odds = self.target.judge(self.frame, fit, self.cells).log_odds
            if log_odds > best.log_odds - _FLIP_MARGIN:
                ranked.append((log_odds, fit.pose))
        ranked.sort(key=lambda each: -each[0])
        return [pose for _, pose in ranked[:_FLIPS_REFINED]]
