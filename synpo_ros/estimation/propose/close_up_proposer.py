"""The `regions` method's proposals without depth: a group of rough poses for each close-up."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect.colour_labeller import ColourLabeller
from synpo_ros.estimation.propose.region_solver import MIN_OBJECTNESS, STARTS, RegionSolver

_EXPLAINED = 0.6  # a close-up is skipped if this share of its cells lie on a pose already found
_MIN_SUPPORT = 2.5  # times the support that can start a pose: clutter often has that much
_RECENTRED_STARTS = 2  # this leaves room for one pose from the first close-up


class CloseUpProposer:
    patience = 4

    def __init__(self, solver: RegionSolver, labeller: ColourLabeller) -> None:
        self._solver, self._labeller = solver, labeller
        self._centre = np.append(labeller.centre, 1)

    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        assert cells is not None
        solver = self._solver
        for own in cells.by_close_up():
            if own.sureness @ own.areas < _MIN_SUPPORT * solver.least_support:
                return
            if not self._is_explained(own, explained):
                yield self.starts(frame, own)

    def starts(self, frame: Frame, cells: Cells) -> list[np.ndarray]:
        """Solve a close-up, then a second that is centred on its best pose and ranks first."""
        if not (first := self._solve(cells)):
            return []
        second = self._solve(self._labeller.look_at_pose(frame, first[0]).cells)
        return self._solver.pose_metric.distinct(second[:_RECENTRED_STARTS] + first, STARTS)

    def _is_explained(self, cells: Cells, poses: Sequence[np.ndarray]) -> bool:
        if not poses:
            return False
        middle, centres = cells.points.mean(0), np.array(poses)[:, :3] @ self._centre
        aside = np.linalg.norm(centres[:, :2] - middle[:2] / middle[2] * centres[:, 2:], axis=1)
        near = compress(poses, aside < self._solver.diameter / 2)
        return any(np.mean(self._solver.match(cells, pose) >= 0) > _EXPLAINED for pose in near)

    def _solve(self, cells: Cells) -> list[np.ndarray]:
        used = np.flatnonzero(cells.objectness > MIN_OBJECTNESS)
        return self._solver.solve(cells, used, len(used)) if len(used) > 3 else []
