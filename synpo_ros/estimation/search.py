"""Which of one model's proposals are worth refining, and when a search has found all it will."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.instance_search import PROMISING, InstanceSearch
from synpo_ros.estimation.neighbours import neighbours
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator, likeliest
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.threads import side_by_side

# These bound the time that a cluttered frame can take.
_PROPOSALS_PER_INSTANCE, _SPARE_PROPOSALS, _MOST_FAILURES = 3, 8, 128
_FOUND_PER_INSTANCE, _PATIENCE_BY_SHAPE = 2, 1
_SURE_OBJECTNESS, _SURE_PIECE = 0.8, 0.1  # the second in usual silhouettes
_RECENT = 16  # a new pose is compared with this many earlier ones, to skip refining a repeat
# The most proposals that are tried side by side. Poses must not depend on the number of cores.
_BATCH = 8


class Search:
    """One model's search of one frame: `search.refine(search.propose())`.

    Args:
        cells: From `obj.detect`.
        known: Instances that were found already. They are not returned, but their flips are.
        threads: How many may refine proposals.
    """

    def __init__(
        self,
        obj: ObjectEstimator,
        frame: Frame,
        cells: Cells | None,
        known: Sequence[Candidate] = (),
        threads: int = 1,
    ) -> None:
        self.obj, self.frame, self.cells, self._known = obj, obj.input_frame(frame), cells, known
        self._explained, self._threads = [each.fit.pose for each in known], threads

    def propose(self) -> Iterator[list[np.ndarray]]:
        """Rough poses for each likely instance. It is lazy, and skips what `refine` has found."""
        return self.obj.proposer.candidates(self.frame, self.cells, self._explained)

    def refine(self, proposals: Iterable[list[np.ndarray]]) -> list[Candidate]:
        """Refine and verify the proposals, and then seek by shape in what they leave unexplained.

        Wrong poses are returned too.
        """
        obj = self.obj
        flips = side_by_side(lambda x: self._instance().flips_of(x), self._known, self._threads)
        found = [flip for own in flips for flip in own]
        # Each instance that the detector is sure of earns a try, and each that is found one more.
        self._sweep(
            proposals,
            found,
            obj.proposer.patience + max(int(self._sure_area()) - len(self._known), 0),
        )
        if obj.aligner and self.cells is not None and self._is_worth_aligning():
            by_shape = obj.aligner.candidates(self.frame.arrays, self.cells, self._explained)
            self._sweep(by_shape, found, _PATIENCE_BY_SHAPE)
        return found

    def _instance(self) -> InstanceSearch:
        return InstanceSearch(self.obj, self.frame, self.cells, needs_reason=not self._explained)

    def _is_worth_aligning(self) -> bool:
        """It is slow, so it is kept for heaps, and for frames that would give no pose at all."""
        if not self._explained:
            return self._sure_area() > _SURE_PIECE
        return len(self._explained) > 1 and self._wants_more()

    def _wants_more(self) -> bool:
        return len(self._explained) < _FOUND_PER_INSTANCE * self.frame.settings.max_instances

    def _sweep(
        self, proposals: Iterable[list[np.ndarray]], found: list[Candidate], patience: int
    ) -> None:
        """Add to `found`, until too many proposals in a row have failed."""
        most = _PROPOSALS_PER_INSTANCE * self.frame.settings.max_instances + _SPARE_PROPOSALS
        waiting, failures = islice(proposals, most), 0

        def try_one(starts: list[np.ndarray]) -> list[Candidate]:
            return self._instance().try_starts(starts, found[-_RECENT:])

        while (allowed := min(patience + len(self._explained), _MOST_FAILURES) - failures) > 0:
            before, batch = len(self._explained), islice(waiting, min(allowed, _BATCH))
            if not (groups := side_by_side(try_one, batch, self._threads)):
                break
            for group in groups:
                found += group
                if not group or (best := likeliest(group)).log_odds < PROMISING:
                    failures += 1
                elif best.log_odds > 0 and not self._is_repeat(best, self._explained[before:]):
                    self._explained.append(best.fit.pose)
                    found += self._try_neighbours(best, found)
                    failures = 0

    def _is_repeat(self, candidate: Candidate, poses: list[np.ndarray]) -> bool:
        return self.obj.outer_metric.least_distance(candidate.fit.pose, poses) < SAME_POSE

    def _try_neighbours(self, first: Candidate, others: list[Candidate]) -> list[Candidate]:
        """The instances that lie in rows with this one, and the wrong poses met on the way."""
        obj, found, waiting = self.obj, list[Candidate](), [first] * self.frame.has_depth
        while waiting and self._wants_more():
            for start in neighbours(self.frame.arrays, waiting.pop().fit, obj.sides, obj.diameter):
                if self._is_taken(start, [*self._known, *others, *found]):
                    continue
                group = self._instance().try_starts([start], found[-_RECENT:], is_near=True)
                found += group
                if group and (best := likeliest(group)).log_odds > 0:
                    self._explained.append(best.fit.pose)
                    waiting.append(best)
        return found

    def _is_taken(self, pose: np.ndarray, others: list[Candidate]) -> bool:
        """Whether an instance was found at that place."""
        centres = np.reshape([each.centre for each in others if each.log_odds > 0], (-1, 3))
        gaps = np.linalg.norm(centres - transform_points(pose, self.obj.centre), axis=1)
        return bool(gaps.min(initial=np.inf) < np.linalg.norm(self.obj.sides, axis=1).min() / 2)

    def _sure_area(self) -> float:
        """How many usual silhouettes the cells cover of which the detector is sure."""
        if self.cells is None:
            return 0.0
        area = self.cells.areas @ (self.cells.objectness > _SURE_OBJECTNESS)
        return float(area / self.obj.surface.usual_area)
