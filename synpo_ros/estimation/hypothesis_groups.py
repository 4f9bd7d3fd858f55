"""Groups the poses that claim the same pixels, and scores each group's best against the rest."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.object_estimator import Candidate
from synpo_ros.estimation.verify.scoring import main_complaint
from synpo_ros.geometry.transforms import rotation_angle
from synpo_ros.jit import kernel

_SHARED = 0.4
# Log odds granted to each rival: what sets like poses apart shows less in photos than in renders.
_DOUBT = 0.7
_UNREFINED_SPIN = 0.2  # radians: refinement does not read print


class HypothesisGroup(NamedTuple):
    """Poses of which at most one can be right, the likeliest first."""

    members: list[Candidate]

    @property
    def winner(self) -> Candidate:
        return self.members[0]

    @property
    def rivals(self) -> list[Candidate]:
        """The other poses, except those that differ only within the winner's covariance."""
        return [
            each for each in self.members[1:] if not (self._is_spun(each) or self._is_near(each))
        ]

    @property
    def score(self) -> float:
        """The winner's odds against those of its rivals and of nothing being there."""
        best = self.winner.log_odds
        against = [min(-best, 700.0)] + [_DOUBT + rival.log_odds - best for rival in self.rivals]
        return 1 / (1 + sum(map(math.exp, against))) if best > -math.inf else 0.0

    @property
    def is_ambiguous(self) -> bool:
        """Whether a rival would pass too, were it alone."""
        return any(rival.log_odds > 0 for rival in self.rivals)

    @property
    def spin_variance(self) -> float:
        """The variance of the winner's rotation about its `spin` axis, in squared radians."""
        winner, spun = self.winner, [each for each in self.members[1:] if self._is_spun(each)]
        odds = np.exp([each.log_odds + _DOUBT - winner.log_odds for each in spun])
        angles = np.array([rotation_angle(each.fit.pose, winner.fit.pose) for each in spun])
        return _UNREFINED_SPIN**2 + float(odds @ angles**2 / (1 + odds.sum()))

    def _is_near(self, other: Candidate) -> bool:
        obj, pose = self.winner.obj, self.winner.fit.pose
        is_loose = other.obj is obj and obj.near_miss > 0
        return is_loose and obj.pose_metric.distance(other.fit.pose, pose) < obj.near_miss

    def _is_spun(self, other: Candidate) -> bool:
        obj, pose = self.winner.obj, self.winner.fit.pose
        is_round = other.obj is obj and obj.spin is not None
        return is_round and obj.distance_up_to_spin(other.fit.pose, pose) < SAME_POSE

    def weakness(self) -> str:
        """What lowers the score most."""
        winner, rivals = self.winner, self.rivals
        if self.is_ambiguous:
            same = rivals[0].obj is winner.obj
            return f"{'another pose' if same else rivals[0].obj.model.name} fits about as well"
        return main_complaint(winner.clues, winner.obj.weights[winner.means])


@kernel
def _share_near(pixels: np.ndarray, others: np.ndarray, radius: float) -> float:
    near, asked = 0, 0
    for i in range(0, len(pixels), 3):
        nearest = np.inf
        for j in range(len(others)):
            gap = (pixels[i, 0] - others[j, 0]) ** 2 + (pixels[i, 1] - others[j, 1]) ** 2
            nearest = min(nearest, gap)
        near, asked = near + (nearest < radius * radius), asked + 1
    return near / max(asked, 1)


def _claims(frame: Frame, owner: Candidate, other: Candidate) -> bool:
    """Whether `owner` explains much of what `other` does."""
    view = owner.fit.view
    span = frame.camera.fx * owner.obj.diameter / owner.centre[2]
    spacing = span * math.sqrt(view.area / max(len(view.points), 1))
    return _share_near(other.pixels, owner.pixels, 0.75 * spacing) > _SHARED


def is_same(first: Candidate, second: Candidate) -> bool:
    obj = first.obj
    return (
        obj is second.obj and obj.pose_metric.distance(first.fit.pose, second.fit.pose) < SAME_POSE
    )


def are_rivals(frame: Frame, first: Candidate, second: Candidate) -> bool:
    return _claims(frame, first, second) or _claims(frame, second, first)


def group_hypotheses(frame: Frame, candidates: list[Candidate]) -> list[HypothesisGroup]:
    """Greedy non-maximum suppression that keeps each suppressed pose in its winner's group."""
    groups: list[HypothesisGroup] = []
    # The direction of each winner, and the angle that its radius spans.
    discs = np.empty((len(candidates), 3))
    for candidate in sorted(candidates, key=lambda each: -each.log_odds):
        if candidate.obj.variants.prefer_another(frame.rgb, candidate.pixels):
            continue
        x, y, z = candidate.centre
        disc = np.array([x, y, candidate.obj.diameter / 2]) / max(z, 1e-6)
        others = discs[: len(groups)]
        touching = np.hypot(*(others[:, :2] - disc[:2]).T) < others[:, 2] + disc[2]
        for index in np.flatnonzero(touching):
            members = groups[index].members
            if are_rivals(frame, members[0], candidate):
                if not any(is_same(candidate, member) for member in members):
                    members.append(candidate)
                break
        else:
            discs[len(groups)] = disc
            groups.append(HypothesisGroup([candidate]))
    return groups
