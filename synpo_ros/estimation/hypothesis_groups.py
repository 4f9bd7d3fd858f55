"""Groups the poses that claim the same pixels, and scores each group's best against the rest."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.hull import hull_reaches, sticks_out
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.frame_priors import with_frame_priors
from synpo_ros.estimation.object_estimator import Candidate
from synpo_ros.estimation.verify.feature_turns import LISTED
from synpo_ros.estimation.verify.uncertainty import (
    FREE_TURN,
    calibration_covariance,
    fit_covariance,
    moved_covariance,
)
from synpo_ros.geometry.transforms import invert
from synpo_ros.jit import kernel
from synpo_ros.networks.verifier_coding import Outcome

_SHARED = 0.4  # poses are rivals if one claims this share of the other's pixels
# Log odds granted to each rival. Those of two flips that look the same differ by up to 2 from frame
# to frame by chance, and a stream of frames would publish each in turn.
_FLIP_DOUBT, _MODEL_DOUBT = 2.0, 0.7
# Log odds that a pose gains over its flips by being the last frame's or the caller's, or it would
# swap with them. They do not count towards its being there: each frame must show that by itself.
FAVOUR = 3.3
# Other cameras err in ways that the verifier's renders do not. With this, independently simulated
# bins have their truth inside the 95% ellipsoid that often.
_SPREAD_MARGIN = 2.0
# Log odds: so sure a pose stands even if others point to a faulty camera.
_BEYOND_SUSPICION = 3.0
_TIED = 0.3  # the odds at which another turn fits about as well
_FAULTS = {
    Outcome.ABSENT: "what is there does not look like the object",
    Outcome.MISPLACED: "the object may be there, but not in this pose",
    Outcome.HIDDEN: "too little of it is in view",
    Outcome.RESIZED: "what is there seems to be of another size",
    Outcome.STRETCHED: "what is there seems to be longer or shorter",
    Outcome.SIMILAR: "what is there seems to be a similar part",
    Outcome.MISALIGNED: "the depth may not be aligned to the colour image",
}


def chance(log_odds: float, rival_odds: float) -> float:
    """Of a pose being right, rather than one of its rivals or nothing being there."""
    return 1 / (1 + math.exp(-log_odds) + rival_odds) if log_odds > -700 else 0.0


@dataclass(frozen=True, eq=False)
class HypothesisGroup:
    """Poses of which at most one can be right, the likeliest first. Do not change `members`."""

    members: list[Candidate]

    @property
    def winner(self) -> Candidate:
        return self.members[0]

    @cached_property
    def _close_flips(self) -> dict[Candidate, np.ndarray]:
        """The poses that fit nearly as well and differ only in recesses, as motions of the mesh.

        A printed part has none: its sides are not alike to a user.
        """
        winner, surface = self.winner, self.winner.obj.surface
        close = [
            each
            for each in self.members[1:]
            if each.obj is winner.obj and each.log_odds > winner.log_odds + LISTED
        ]
        if not close or not winner.has_depth or surface.paint.colours.size:
            return {}
        motions = invert(winner.fit.pose) @ np.array([each.fit.pose for each in (winner, *close)])
        own, *others = hull_reaches(surface.rough, motions)
        differ = sticks_out(surface.rough, np.array(others), own)
        return {each: x for each, x, differs in zip(close, motions[1:], differ) if not differs}

    @property
    def alternatives(self) -> np.ndarray:
        """(N, 4, 4) motions of the mesh, from the winner to the poses that are listed with it."""
        return np.reshape([*self.winner.alternatives, *self._close_flips.values()], (-1, 4, 4))

    @cached_property
    def rivals(self) -> list[Candidate]:
        """The other poses, except its alternatives and those within the winner's covariance."""
        obj, pose = self.winner.obj, self.winner.fit.pose
        return [
            each
            for each in self.members[1:]
            if each not in self._close_flips
            and (
                each.obj is not obj or obj.pose_metric.distance(each.fit.pose, pose) > obj.near_miss
            )
        ]

    @property
    def flip_odds(self) -> float:
        """The odds of another pose of the same model being right rather than the winner."""
        winner = self.winner
        return self._odds(of_same_model=True) / math.exp(winner.favour) + winner.turn_odds

    @property
    def other_model_odds(self) -> float:
        """The odds of another model's pose being right rather than the winner."""
        return self._odds(of_same_model=False)

    def _odds(self, of_same_model: bool) -> float:
        obj, best = self.winner.obj, self.winner.log_odds
        rivals = [each for each in self.rivals if (each.obj is obj) == of_same_model]
        doubt = _FLIP_DOUBT if of_same_model else _MODEL_DOUBT
        return sum(math.exp(doubt + each.log_odds - best) for each in rivals if best > -math.inf)

    @cached_property
    def score(self) -> float:
        return chance(self.winner.log_odds, self.flip_odds + self.other_model_odds)

    @property
    def is_ambiguous(self) -> bool:
        """Whether a rival would pass too, were it alone."""
        if self.winner.log_odds > 0 and self.winner.turn_odds > _TIED:
            return True
        return any(rival.log_odds > 0 for rival in self.rivals)

    def covariance(self, pose: np.ndarray, focal: float) -> np.ndarray:
        """The 6x6 covariance for a `Detection`. `pose` is the winner's, or symmetric to it."""
        winner, obj = self.winner, self.winner.obj
        covariance = fit_covariance(
            winner.fit, winner.centre, obj.diameter, focal, winner.has_depth
        )
        covariance *= _SPREAD_MARGIN * winner.verdict.spread
        if not winner.has_depth:
            covariance += calibration_covariance(winner.centre)
        # A mesh's facets seem to hold a turn that the round part leaves free.
        for axis in obj.model.symmetry.axes @ pose[:3, :3].T:
            covariance[3:, 3:] += FREE_TURN * np.outer(axis, axis)
        if obj.spin:  # its print measures that turn instead
            along = np.zeros(6)
            along[3:] = pose[:3, :3] @ obj.spin.symmetry.axes[0]
            others = np.eye(6) - np.outer(along, along)
            covariance = others @ covariance @ others
            covariance += winner.spin_variance * np.outer(along, along)
        return moved_covariance(covariance, pose[:3, 3] - winner.centre)

    def weakness(self) -> str:
        """What lowers the score most."""
        winner, rivals = self.winner, self.rivals
        if self.is_ambiguous:
            same = not rivals or rivals[0].obj is winner.obj
            return f"{'another pose' if same else rivals[0].obj.model.name} fits about as well"
        return _FAULTS[winner.verdict.fault]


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
    distance = first.obj.outer_metric.distance
    return first.obj is second.obj and distance(first.fit.pose, second.fit.pose) < SAME_POSE


def are_rivals(frame: Frame, first: Candidate, second: Candidate) -> bool:
    return _claims(frame, first, second) or _claims(frame, second, first)


def group_hypotheses(frame: Frame, candidates: list[Candidate]) -> list[HypothesisGroup]:
    """Greedy non-maximum suppression that keeps each suppressed pose in its winner's group."""
    rivals: list[list[Candidate]] = []
    # The direction of each winner, and the angle that its radius spans.
    discs = np.empty((len(candidates), 3))
    for candidate in sorted(candidates, key=lambda each: -each.log_odds - each.favour):
        if candidate.obj.variants.prefer_another(frame.rgb, candidate.pixels):
            continue
        x, y, z = candidate.centre
        disc = np.array([x, y, candidate.obj.diameter / 2]) / max(z, 1e-6)
        others = discs[: len(rivals)]
        touching = np.hypot(*(others[:, :2] - disc[:2]).T) < others[:, 2] + disc[2]
        for index in np.flatnonzero(touching):
            members = rivals[index]
            if are_rivals(frame, members[0], candidate):
                if not any(is_same(candidate, member) for member in members):
                    members.append(candidate)
                break
        else:
            discs[len(rivals)] = disc
            rivals.append([candidate])
    groups = [HypothesisGroup(x) for x in with_frame_priors(rivals, frame.camera.fx)]
    if fault := camera_warning(groups):
        # A camera's fault is the whole frame's, and a pose that narrowly passes may hide it.
        for members in (group.members for group in groups):
            if members[0].has_depth and 0 < members[0].log_odds < _BEYOND_SUSPICION:
                members[0] = replace(members[0], camera_fault=fault)
    return groups


def camera_warning(groups: list[HypothesisGroup]) -> str | None:
    """The camera's fault, if more objects point to one than were found without it."""
    faults = [group.winner.camera_fault for group in groups if group.winner.camera_fault]
    found = sum(each.winner.log_odds > 0 and not each.winner.camera_fault for each in groups)
    return faults[0] if len(faults) > found else None
