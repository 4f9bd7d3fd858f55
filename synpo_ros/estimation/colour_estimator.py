"""A model for a camera without depth, at work."""

from dataclasses import replace

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect.colour_labeller import CloseUp, ColourLabeller
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator, Proposer
from synpo_ros.estimation.propose.close_up_proposer import CloseUpProposer
from synpo_ros.estimation.propose.region_solver import RegionSolver
from synpo_ros.estimation.refine.refinement import (
    APPROACH_WITHOUT_DEPTH,
    SETTLE,
    Fit,
    Stage,
    refine,
)
from synpo_ros.estimation.verify.evidence import weigh_silhouette
from synpo_ros.estimation.verify.scoring import weigh_labels
from synpo_ros.settings import Settings


class ColourEstimator(ObjectEstimator):
    """It reads no depth, so that it works alike on parts that depth cannot see.

    Wherever it is given the frame's cells, it labels a close-up of the pose instead.
    """

    by_colour, sharpness, near_miss, patience = True, 0.5, 0.2, 4

    def _make_labeller(self, settings: Settings) -> ColourLabeller:
        self._close_ups = ColourLabeller(self.model, settings, self.surface)
        return self._close_ups

    def _make_proposer(self, solver: RegionSolver) -> Proposer:
        return CloseUpProposer(solver, self._close_ups)

    def own_view(self, frame: Frame) -> Frame:
        return frame.without_depth()

    def approach(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Candidate:
        if cells is None:
            return super().approach(frame, start, None)
        return self._guided(frame, start, APPROACH_WITHOUT_DEPTH)

    def settle(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Candidate:
        if cells is None:
            return super().settle(frame, pose, None)
        return self._guided(frame, pose, APPROACH_WITHOUT_DEPTH[-1:] + SETTLE)

    def judge(self, frame: Frame, fit: Fit, cells: Cells | None) -> Candidate:
        if cells is None:
            return super().judge(frame, fit, None)
        return self._judge_by(frame, fit, self._close_ups.look_at_pose(frame, fit.pose))

    def _guided(self, frame: Frame, start: np.ndarray, stages: tuple[Stage, ...]) -> Candidate:
        close_up = self._close_ups.look_at_pose(frame, start)
        fit = refine(frame.pictures, self.surface, start, stages, close_up.guide)
        return self._judge_by(frame, fit, close_up)

    def _judge_by(self, frame: Frame, fit: Fit, close_up: CloseUp) -> Candidate:
        assert self.solver is not None
        cells = close_up.cells
        labels = weigh_labels(cells, self.solver.match(cells, fit.pose) / self.solver.crispness**2)
        conviction = cells.objectness @ cells.objectness / (cells.objectness.sum() + 1e-9)
        outlined = weigh_silhouette(frame.pictures, fit, close_up.guide)
        judged = self._weigh(frame, fit, labels._replace(conviction=conviction, outlined=outlined))
        seen = labels.area / (fit.view.area + 1e-9)
        return replace(judged, visibility=min(judged.visibility, seen))
