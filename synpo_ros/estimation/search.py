"""Which of one model's proposals are worth refining, and when a search has found all it will."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator, likeliest
from synpo_ros.geometry.symmetry.group import about_point
from synpo_ros.geometry.transforms import invert, rotation_from_vector, transform_points

# Standings: no other start is tried after a pose this sure, one this promising is refined again
# and has its flips tried, and none this poor is taken further.
_SURE, _PROMISING, _HOPELESS = 4.0, -5.0, -9.0
# The most flips that are refined, and how far their log odds may be below the pose's beforehand.
_FLIPS_REFINED, _FLIP_MARGIN = 3, 5.0
_ROLLS, _ROLL_ROUNDS = (-0.6, 0.6), 2  # the first in radians
# These bound the time that a cluttered frame can take.
_PROPOSALS_PER_INSTANCE, _SPARE_PROPOSALS = 3, 8
_RECENT = 8  # a new pose is compared with this many earlier ones, to skip refining a repeat


def _rolled(candidate: Candidate) -> list[np.ndarray]:
    """The pose, rotated each way about the long axis of its confirmed points.

    If only a round handle or barrel was matched, the fit leaves that rotation open.
    """
    pose, points = candidate.fit.pose, candidate.confirmed
    middle = points.mean(0)
    spreads, axes = np.linalg.eigh(np.cov(points.T))
    away = middle - invert(pose)[:3, 3]
    pivot = middle + away * np.sqrt(abs(spreads[1]) / (away @ away))
    return [pose @ about_point(rotation_from_vector(roll * axes[:, 2]), pivot) for roll in _ROLLS]


class Search:
    """One model's search of one frame: `search.refine(search.propose())`.

    Args:
        cells: From `obj.detect`.
        known: Instances that were found already. They are not returned, but their flips are.
    """

    def __init__(
        self,
        obj: ObjectEstimator,
        frame: Frame,
        cells: Cells | None,
        known: Sequence[Candidate] = (),
    ) -> None:
        self.obj, self.frame, self.cells, self._known = obj, obj.input_frame(frame), cells, known
        self._explained = [each.fit.pose for each in known]

    def propose(self) -> Iterator[list[np.ndarray]]:
        """Rough poses for each likely instance. It is lazy, and skips what `refine` has found."""
        most = _PROPOSALS_PER_INSTANCE * self.frame.settings.max_instances + _SPARE_PROPOSALS
        return islice(self.obj.proposer.candidates(self.frame, self.cells, self._explained), most)

    def refine(self, proposals: Iterable[list[np.ndarray]]) -> list[Candidate]:
        """Refine and score proposals until several in a row fail. Wrong poses are returned too."""
        found = [flipped for each in self._known for flipped in self._try_flips(each, [each])]
        failures = 0
        for starts in proposals:
            group = self._try_starts(starts, found[-_RECENT:])
            found += group
            if group and (best := likeliest(group)).log_odds > 0:
                self._explained.append(best.fit.pose)
                failures = 0
            elif not group or best.standing < _PROMISING:
                failures += 1
            # Each instance that is found earns one more try.
            if failures >= self.obj.proposer.patience + len(self._explained):
                break
        return found

    def _try_starts(self, starts: list[np.ndarray], others: list[Candidate]) -> list[Candidate]:
        """The poses that one likely instance leads to, and their flips."""
        group: list[Candidate] = []
        for start in starts:
            if all(candidate.standing < _SURE for candidate in group):
                group += self._refine_start(start, group + others)
        rolled: list[Candidate] = []
        while group and self.frame.has_depth and len(rolled) < _ROLL_ROUNDS:
            best = likeliest(group)
            if best in rolled or not _PROMISING < best.standing < _SURE / 2:
                break
            rolled.append(best)
            for start in _rolled(best):
                group += self._refine_start(start, group)
        if group and (best := likeliest(group)).standing > _PROMISING:
            group += self._try_flips(best, group)
        return group

    def _try_flips(self, best: Candidate, others: list[Candidate]) -> list[Candidate]:
        found: list[Candidate] = []
        for flipped in self._likely_flips(best):
            found += self._refine_start(flipped, others + found)
        return found

    def _refine_start(self, start: np.ndarray, others: list[Candidate]) -> list[Candidate]:
        """Refine a start, unless it turns out to be one of the `others`."""
        obj, frame, cells = self.obj, self.frame, self.cells
        rough = obj.refine_coarse(frame, start, cells)
        if _PROMISING < rough.standing < 0:  # it may not have arrived yet
            rough = likeliest([rough, obj.refine_coarse(frame, rough.fit.pose, cells)])
        if rough.standing < _HOPELESS:
            return [rough]
        pose = rough.fit.pose
        if any(obj.pose_metric.distance(pose, each.fit.pose) < SAME_POSE / 4 for each in others):
            return []
        return [obj.refine_fine(frame, pose, cells)]

    def _likely_flips(self, best: Candidate) -> list[np.ndarray]:
        """The near-symmetric poses that still score well enough before they are refined."""
        view, ranked = best.fit.view, []
        for flip in self.obj.model.symmetry.flips:
            # The same surface faces the camera, but it is another part of the mesh.
            back = invert(flip)
            points, normals = transform_points(back, view.points), view.normals @ flip[:3, :3]
            edges = view.edges._replace(points=transform_points(back, view.edges.points))
            flipped = view._replace(points=points, normals=normals, edges=edges)
            fit = best.fit._replace(pose=best.fit.pose @ flip, view=flipped)
            log_odds = self.obj.score(self.frame, fit, self.cells).log_odds
            if log_odds > best.log_odds - _FLIP_MARGIN:
                ranked.append((log_odds, fit.pose))
        ranked.sort(key=lambda each: -each[0])
        return [pose for _, pose in ranked[:_FLIPS_REFINED]]
