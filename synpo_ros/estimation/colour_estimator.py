"""The stages of estimation for a model that was trained without depth."""

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect.colour_labeller import ColourLabeller
from synpo_ros.estimation.object_estimator import ObjectEstimator
from synpo_ros.estimation.refine.refinement import (
    COARSE_STAGES_WITHOUT_DEPTH,
    FINE_STAGES,
    Fit,
    Stage,
    refine,
)
from synpo_ros.estimation.verify.label_agreement import LabelAgreement, label_agreement
from synpo_ros.settings import Settings


class ColourEstimator(ObjectEstimator):
    """It reads no depth, so it also works on parts that depth cameras cannot see.

    During a search, that is when it is given cells, a close-up of each pose guides refinement.
    """

    near_miss = 0.2

    def _make_labeller(self, settings: Settings) -> ColourLabeller:
        self._close_ups = ColourLabeller(self.model, settings, self.surface)
        return self._close_ups

    def refine_coarse(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Fit:
        if cells is None:
            return super().refine_coarse(frame, start, None)
        return self._guided(frame, start, COARSE_STAGES_WITHOUT_DEPTH)

    def refine_fine(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Fit:
        if cells is None:
            return super().refine_fine(frame, pose, None)
        return self._guided(frame, pose, COARSE_STAGES_WITHOUT_DEPTH[-1:] + FINE_STAGES)

    def labels_on(
        self, frame: Frame, pose: np.ndarray, cells: Cells | None
    ) -> LabelAgreement | None:
        if cells is None or self.solver is None:
            return None
        own = self._close_ups.look_at_pose(frame, pose).cells
        return label_agreement(own, self.solver.match(own, pose) / self.solver.crispness**2)

    def _guided(self, frame: Frame, start: np.ndarray, stages: tuple[Stage, ...]) -> Fit:
        prior = self._close_ups.look_at_pose(frame, start).prior
        return refine(frame.arrays, self.surface, start, stages, prior)
