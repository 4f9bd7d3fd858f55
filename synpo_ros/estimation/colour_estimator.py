"""The stages of estimation for a model that was trained without depth."""

from dataclasses import replace

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect.colour_labeller import CloseUp, ColourLabeller
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator
from synpo_ros.estimation.refine.refinement import (
    COARSE_STAGES_WITHOUT_DEPTH,
    FINE_STAGES,
    Fit,
    Stage,
    refine,
)
from synpo_ros.estimation.verify.evidence import weigh_silhouette
from synpo_ros.estimation.verify.scoring import weigh_labels
from synpo_ros.settings import Settings


class ColourEstimator(ObjectEstimator):
    """It reads no depth, so it also works on parts that depth cameras cannot see.

    During a search, that is when it is given cells, a close-up of each pose guides and scores it.
    """

    sharpness, near_miss = 0.5, 0.2

    def _make_labeller(self, settings: Settings) -> ColourLabeller:
        self._close_ups = ColourLabeller(self.model, settings, self.surface)
        return self._close_ups

    def refine_coarse(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Candidate:
        if cells is None:
            return super().refine_coarse(frame, start, None)
        return self._guided(frame, start, COARSE_STAGES_WITHOUT_DEPTH)

    def refine_fine(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Candidate:
        if cells is None:
            return super().refine_fine(frame, pose, None)
        return self._guided(frame, pose, COARSE_STAGES_WITHOUT_DEPTH[-1:] + FINE_STAGES)

    def score(self, frame: Frame, fit: Fit, cells: Cells | None) -> Candidate:
        if cells is None:
            return super().score(frame, fit, None)
        return self._score_with(frame, fit, self._close_ups.look_at_pose(frame, fit.pose))

    def _guided(self, frame: Frame, start: np.ndarray, stages: tuple[Stage, ...]) -> Candidate:
        close_up = self._close_ups.look_at_pose(frame, start)
        fit = refine(frame.arrays, self.surface, start, stages, close_up.prior)
        return self._score_with(frame, fit, close_up)

    def _score_with(self, frame: Frame, fit: Fit, close_up: CloseUp) -> Candidate:
        assert self.solver is not None
        cells = close_up.cells
        labels = weigh_labels(cells, self.solver.match(cells, fit.pose) / self.solver.crispness**2)
        conviction = cells.objectness @ cells.objectness / (cells.objectness.sum() + 1e-9)
        outlined = weigh_silhouette(frame.arrays, fit, close_up.prior)
        scored = self._weigh(frame, fit, labels._replace(conviction=conviction, outlined=outlined))
        seen = labels.area / (fit.view.area + 1e-9)
        return replace(scored, visibility=min(scored.visibility, seen))
