"""Which of one model's proposals are worth refining, and when a search has found all it will."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator, likeliest
from synpo_ros.estimation.refine.print_spin import moved_on_mesh
from synpo_ros.estimation.refine.refinement import COARSE_STAGES_OF_BARS, Fit, refine
from synpo_ros.estimation.refine.sliding import slid_poses
from synpo_ros.estimation.verify.depth_check import check_depth
from synpo_ros.geometry.symmetry.group import about_point
from synpo_ros.geometry.transforms import invert, rotation_from_vector

# Log odds: no other start is tried after a pose this sure, and one this promising is refined again
# and has its flips tried.
_SURE, _PROMISING = 2.5, -3.0
# The most flips that are verified as they are, the most of those that are then refined, and how far
# their log odds may be below the pose's.
_FLIPS_VERIFIED, _FLIPS_REFINED, _FLIP_MARGIN = 6, 3, 5.0
_ROLLS, _ROLL_ROUNDS = (-0.6, 0.6), 2  # the first in radians
# These bound the time that a cluttered frame can take.
_PROPOSALS_PER_INSTANCE, _SPARE_PROPOSALS = 3, 8
_SURE_OBJECTNESS = 0.8
_LABELS_WEIGHT = 1.5  # neighbouring cells err together, and tell as much as this many independent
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
        self._bar = obj.bar if self.frame.has_depth else None
        self._explained = [each.fit.pose for each in known]

    def propose(self) -> Iterator[list[np.ndarray]]:
        """Rough poses for each likely instance. It is lazy, and skips what `refine` has found."""
        most = _PROPOSALS_PER_INSTANCE * self.frame.settings.max_instances + _SPARE_PROPOSALS
        return islice(self.obj.proposer.candidates(self.frame, self.cells, self._explained), most)

    def refine(self, proposals: Iterable[list[np.ndarray]]) -> list[Candidate]:
        """Refine and verify proposals until several in a row fail. Wrong poses are returned too."""
        found = self.flips_of_known()
        # Each instance that the detector is sure of earns a try, and each that is found one more.
        failures, patience = 0, self.obj.proposer.patience + self._instances_seen()
        for starts in proposals:
            group = self._try_starts(starts, found[-_RECENT:])
            found += group
            if group and (best := likeliest(group)).log_odds > 0:
                self._explained.append(best.fit.pose)
                failures = 0
            elif not group or best.log_odds < _PROMISING:
                failures += 1
            if failures >= patience + len(self._explained):
                break
        return found

    def flips_of_known(self) -> list[Candidate]:
        found: list[Candidate] = []
        for each in self._known:
            found += self._weighed_by_labels(self._try_flips(each, [each]), [each])
        return found

    def _instances_seen(self) -> int:
        """How many usual silhouettes the sure cells cover, besides the known instances."""
        if self.cells is None:
            return 0
        area = self.cells.areas @ (self.cells.objectness > _SURE_OBJECTNESS)
        return max(int(area / self.obj.surface.usual_area) - len(self._known), 0)

    def _try_starts(self, starts: list[np.ndarray], others: list[Candidate]) -> list[Candidate]:
        """The poses that one likely instance leads to, and their flips."""
        group: list[Candidate] = []
        if self._bar and starts:
            aligned = self._refine_coarse(starts[0]).pose
            starts = (
                slid_poses(self.frame.arrays, self.obj.surface, self._bar, aligned) + starts[1:]
            )
        for start in starts:
            if all(candidate.log_odds < _SURE for candidate in group):
                group += self._refine_start(start, group + others)
        rolled: list[Candidate] = []
        while group and self.frame.has_depth and not self._bar and len(rolled) < _ROLL_ROUNDS:
            best = likeliest(group)
            if best in rolled or best.log_odds > _SURE / 2 or not self._is_worth_rolling(best):
                break
            rolled.append(best)
            for start in _rolled(best):
                group += self._refine_start(start, group)
        if group and (best := likeliest(group)).log_odds > _PROMISING:
            group += self._try_flips(best, group)
        return self._weighed_by_labels(group)

    def _is_worth_rolling(self, best: Candidate) -> bool:
        """A wrongly rolled pose can look hopeless to the verifier, yet lie on the right cells."""
        if best.log_odds > _PROMISING or best.log_odds == -np.inf:
            return best.log_odds > _PROMISING
        labels = self.obj.labels_on(self.frame, best.fit.pose, self.cells)
        return labels is None or labels.recognition(best.fit.view.area) > 0

    def _weighed_by_labels(
        self, group: list[Candidate], known: Sequence[Candidate] = ()
    ) -> list[Candidate]:
        """Poses of one instance, each less likely by as much as the labels prefer another.

        The detector has learned this object's print and small features, and the verifier has not.
        If it knows the object's colours, recognising them also speaks for a pose.
        """
        obj, contenders = self.obj, [x for x in (*known, *group) if x.log_odds > _PROMISING]
        if self.cells is None or not obj.uses_depth:  # a close-up has been weighed already
            return group
        labels = {
            x: own for x in contenders if (own := obj.labels_on(self.frame, x.fit.pose, self.cells))
        }
        most = max((own.log_ratio for own in labels.values()), default=0.0)

        def weighed(each: Candidate) -> Candidate:
            evidence = _LABELS_WEIGHT * (labels[each].log_ratio - most)
            if obj.surface.paint.colours.size:
                evidence += labels[each].recognition(each.fit.view.area)
            return replace(each, log_odds=each.log_odds + evidence)

        return [weighed(each) if each in labels else each for each in group]

    def _try_flips(self, best: Candidate, others: list[Candidate]) -> list[Candidate]:
        found: list[Candidate] = []
        for flipped in self._likely_flips(best):
            found += self._refine_start(flipped, others + found)
        return found

    def _refine_start(self, start: np.ndarray, others: list[Candidate]) -> list[Candidate]:
        """Refine a start, unless it turns out to be one of the `others`."""
        obj, frame, cells = self.obj, self.frame, self.cells
        fit = self._refine_coarse(start)
        if any(obj.distance_up_to_spin(fit.pose, each.fit.pose) < SAME_POSE / 4 for each in others):
            return []
        if not check_depth(frame.arrays, fit.view, fit.pose, obj.diameter).is_hopeless:
            fit = obj.refine_fine(frame, fit.pose, cells)
        (found,) = obj.verify(frame, [fit])
        if _PROMISING < found.log_odds < _SURE / 2:  # it may not have arrived yet
            again = self._refine_coarse(fit.pose).pose
            if obj.distance_up_to_spin(again, fit.pose) > SAME_POSE / 8:
                fits = [obj.refine_fine(frame, again, cells)]
                found = likeliest([found, *obj.verify(frame, fits)])
        return [found]

    def _refine_coarse(self, start: np.ndarray) -> Fit:
        if self._bar:
            return refine(self.frame.arrays, self.obj.surface, start, COARSE_STAGES_OF_BARS)
        return self.obj.refine_coarse(self.frame, start, self.cells)

    def _likely_flips(self, best: Candidate) -> list[np.ndarray]:
        """The near-symmetric poses that score well enough before they are refined."""
        obj, frame, cells = self.obj, self.frame, self.cells
        fits = [moved_on_mesh(best.fit, flip) for flip in obj.flips]
        if len(fits) > _FLIPS_VERIFIED:
            # The labels rank many flips more cheaply. Without them, all must be verified.
            labels = [obj.labels_on(frame, fit.pose, cells) for fit in fits]
            if ratios := [each.log_ratio for each in labels if each]:
                fits = [fits[index] for index in np.argsort(ratios)[-_FLIPS_VERIFIED:]]
        flipped = sorted(obj.verify(frame, fits), key=lambda each: -each.log_odds)
        least = best.log_odds - _FLIP_MARGIN
        return [each.fit.pose for each in flipped[:_FLIPS_REFINED] if each.log_odds > least]
