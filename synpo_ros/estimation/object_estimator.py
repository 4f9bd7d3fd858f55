"""The stages of estimation for one model: detect, propose, refine and score."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.common.view import ShownPoints
from synpo_ros.estimation.detect.depth_labeller import DepthLabeller
from synpo_ros.estimation.propose.proposer import Labeller, Proposer, ProposerInputs
from synpo_ros.estimation.propose.region_solver import RegionSolver
from synpo_ros.estimation.refine.refinement import (
    COARSE_STAGES,
    COARSE_STAGES_WITHOUT_DEPTH,
    FINE_STAGES,
    Fit,
    refine,
)
from synpo_ros.estimation.verify.evidence import weigh_colour, weigh_depth, weigh_edges
from synpo_ros.estimation.verify.paint_variants import PaintVariants
from synpo_ros.estimation.verify.scoring import (
    MEANS,
    NO_LABELS,
    LabelEvidence,
    gather_clues,
    prior_weights,
    weigh_labels,
)
from synpo_ros.geometry.transforms import make_pose, transform_points
from synpo_ros.methods import DETECTOR, METHODS, load
from synpo_ros.networks.model import Model, checked_table
from synpo_ros.settings import Settings

# In diameters: what the fine stage of refinement can correct by itself.
_SMALL_MOVE = 0.015
# A tracked pose that was refined twice is preferred, unless its log odds fell by this much.
_REFINEMENT_MARGIN = 1
# Without depth, starts are moved along the line of sight by these shares of the distance.
_SLIDES = 0.0, -0.06, 0.06
# Edges cannot save a pose if the camera sees through this share of it.
_MOST_SEEN_THROUGH = 0.25


@dataclass(frozen=True, eq=False)
class Candidate:
    """A refined and scored pose.

    Attributes:
        obj: The estimator of the model that it is a pose of.
        has_depth: Whether it was refined and scored with depth.
        clues: From `gather_clues`.
        means: The index of the `MEANS` it was scored with.
        centre: The middle of the object, in the optical frame.
        shown: The view's points that the frame confirms.
    """

    obj: "ObjectEstimator"
    fit: Fit
    has_depth: bool
    clues: np.ndarray
    means: int
    log_odds: float
    visibility: float
    centre: np.ndarray
    shown: ShownPoints

    @property
    def pixels(self) -> np.ndarray:
        """(N, 2), spread over the part of the frame that it claims to explain."""
        return self.shown.pixels

    @property
    def confirmed(self) -> np.ndarray:
        """(N, 3), the same points in the mesh's frame."""
        return self.fit.view.points[self.shown.indices]

    @property
    def standing(self) -> float:
        """The log odds, on one scale for all kinds of model."""
        return self.log_odds / self.obj.sharpness

    @property
    def labelled(self) -> bool:
        return "labels" in MEANS[self.means]


class ObjectEstimator:
    """The stages of estimation for a model that uses depth. It can also track without.

    Attributes:
        sharpness: How far from 0 the log odds of right and of wrong poses usually are, relatively.
        near_miss: In diameters. A losing pose this near to the winner does not lower its score.
    """

    sharpness, near_miss = 1.0, 0.0

    def __init__(self, model: Model, settings: Settings, others: Iterable[Model] = ()) -> None:
        self.model, self.uses_depth = model, model.settings.uses_depth
        self.variants = PaintVariants(model, others)
        self.surface = Surface.from_arrays(model.arrays)
        self.centre, self.diameter = self.surface.fine.centre, self.surface.fine.diameter
        probes = self.surface.rough.vertices
        self.pose_metric = PoseMetric(probes, self.diameter, model.symmetry, self.uses_depth)
        # Only print, not shape, tells how far such a part is turned about this axis.
        self.spin = (
            model.symmetry.near_spin(model.mesh) if self.surface.paint.colours.size else None
        )
        self.labeller = self._make_labeller(settings) if model.settings.needs_detector else None
        inputs = ProposerInputs(model, settings, self.surface, self.pose_metric, self.labeller)
        self.proposer: Proposer = load(METHODS[model.settings.method].proposer)(inputs)

        self.weights = checked_table(model.arrays, "score_weights", float, *prior_weights().shape)
        self.covariance_scales = checked_table(model.arrays, "covariance_scale", float, len(MEANS))
        # Without depth, even a regressor's poses need the detector's regions to be scored.
        scores_labels = self.labeller and (model.settings.method == DETECTOR or not self.uses_depth)
        self.solver = RegionSolver(model, self.surface, self.pose_metric) if scores_labels else None

    def _make_labeller(self, settings: Settings) -> Labeller:
        return DepthLabeller(self.model, settings, self.diameter)

    @property
    def needs_depth(self) -> bool:
        """Whether a search needs depth. Tracking a pose works from colour alone."""
        return self.uses_depth and self.labeller is not None

    def input_frame(self, frame: Frame) -> Frame:
        """The frame as this model reads it, which is what `score` and `refine_*` must be given."""
        return frame if self.uses_depth else frame.without_depth()

    def distance_up_to_spin(self, pose: np.ndarray, other: np.ndarray) -> float:
        """The distance between two poses, ignoring any rotation about the `spin` axis."""
        return self.pose_metric.distance(
            self.spin.nearest(pose, other) if self.spin else pose, other
        )

    def detect(self, frame: Frame) -> Cells | None:
        """The cells that show the object, or None if the model has no detector."""
        return self.labeller.label(self.input_frame(frame)) if self.labeller else None

    def refine(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a rough pose from coarse to fine, and score it."""
        frame = self.input_frame(frame)
        if frame.has_depth:  # There is then only one coarse fit, which need not be scored.
            coarse = self._fit_to_depth(frame, pose)
        else:
            coarse = self.refine_coarse(frame, pose, None).fit
        return self.refine_fine(frame, coarse.pose, None)

    def track(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a pose that is probably nearly right already."""
        near = self.refine_fine(self.input_frame(frame), pose, None)
        if near.log_odds > 0 and self.pose_metric.distance(near.fit.pose, pose) < _SMALL_MOVE:
            return near
        # The score cannot tell small errors apart, and more steps leave a smaller one.
        again = self.refine(frame, near.fit.pose)
        return again if again.log_odds > near.log_odds - _REFINEMENT_MARGIN else near

    def score(self, frame: Frame, fit: Fit, cells: Cells | None) -> Candidate:
        if cells is None or self.solver is None:
            return self._weigh(frame, fit, None)
        return self._weigh(frame, fit, weigh_labels(cells, self.solver.match(cells, fit.pose)))

    def _weigh(self, frame: Frame, fit: Fit, labels: LabelEvidence | None) -> Candidate:
        arrays, pose, view = frame.arrays, fit.pose, fit.view
        centre = pose[:3, :3] @ self.centre + pose[:3, 3]
        depth, shown = weigh_depth(arrays, view, pose, self.diameter)
        edges = weigh_edges(arrays, fit, centre[2], self.diameter)
        colour = weigh_colour(arrays.rgb, self.surface.paint, fit, shown)
        means = {"colour", "depth"} if frame.has_depth else {"colour"}
        if labels is not None:
            means |= {"labels"} if frame.has_depth else {"labels", "close_up"}
        span = arrays.fx * self.diameter / min(max(centre[2], 1e-3), 1e6)
        clues = gather_clues(depth, edges, colour, labels or NO_LABELS, view.area, span)
        level = MEANS.index(means)
        log_odds = float(self.weights[level] @ clues) if len(shown.indices) >= 10 else -np.inf
        return Candidate(
            self, fit, frame.has_depth, clues, level, log_odds, depth.visible, centre, shown
        )

    def refine_coarse(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Candidate:
        """Bring a pose from about 20 degrees and 0.15 diameters off to nearly right."""
        if frame.has_depth:
            return self.score(frame, self._fit_to_depth(frame, start), cells)
        # Edges pull a pose sideways far more surely than along the line of sight.
        centre, stages = transform_points(start, self.centre), COARSE_STAGES_WITHOUT_DEPTH
        starts = [make_pose(start[:3, :3], start[:3, 3] + share * centre) for share in _SLIDES]
        fits = [refine(frame.arrays, self.surface, each, stages) for each in starts]
        return likeliest(self.score(frame, fit, cells) for fit in fits)

    def _fit_to_depth(self, frame: Frame, start: np.ndarray) -> Fit:
        fit = refine(frame.arrays, self.surface, start, COARSE_STAGES[:-1])
        depth, _ = weigh_depth(frame.arrays, fit.view, fit.pose, self.diameter)
        if depth.seen_through < _MOST_SEEN_THROUGH:
            fit = refine(frame.arrays, self.surface, fit.pose, COARSE_STAGES[-1:])
        return fit

    def refine_fine(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Candidate:
        fit = refine(frame.arrays, self.surface, pose, FINE_STAGES)
        return self.score(frame, fit, cells)


def likeliest(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda each: each.log_odds)
