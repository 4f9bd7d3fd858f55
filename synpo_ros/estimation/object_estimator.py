"""One model at work: it labels frames, and refines and judges poses of its object."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.detect.depth_labeller import DepthLabeller
from synpo_ros.estimation.propose.region_proposer import RegionProposer
from synpo_ros.estimation.propose.region_solver import RegionSolver
from synpo_ros.estimation.refine.refinement import (
    APPROACH,
    APPROACH_WITHOUT_DEPTH,
    SETTLE,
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
from synpo_ros.networks.model import Model, checked_table
from synpo_ros.settings import Settings

# In diameters: what the last stage of refinement can correct by itself.
_SMALL_MOVE = 0.015
# Without depth, starts are moved along the line of sight by these shares of the distance.
_SLIDES = 0.0, -0.06, 0.06
# Edges cannot save a pose if the camera sees through this share of it.
_MOST_SEEN_THROUGH = 0.25
_PATIENCE_WITH_BOXES = 20  # they come in a less telling order


class Labeller(Protocol):
    def label(self, frame: Frame) -> Cells: ...


class Proposer(Protocol):
    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        """For each likely instance, the poses to start from, the likeliest first.

        Instances at the `explained` poses, which the caller adds to as it goes, may be left out.
        """


@dataclass(frozen=True, eq=False)
class Candidate:
    """A refined and judged pose.

    Attributes:
        clues: From `gather_clues`.
        means: The index of the `MEANS` it was judged with.
        centre: The middle of the object, in the optical frame.
        shown: (N, 3), the view's points that the frame bears out: index, column and row.
    """

    target: "ObjectEstimator"
    fit: Fit
    clues: np.ndarray
    means: int
    log_odds: float
    visibility: float
    centre: np.ndarray
    shown: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        """(N, 2), spread over the part of the frame that it claims to explain."""
        return self.shown[:, 1:]

    @property
    def confirmed(self) -> np.ndarray:
        """(N, 3), the same points in the mesh's frame."""
        return self.fit.view.points[self.shown[:, 0].astype(int), :3]

    @property
    def standing(self) -> float:
        """The log odds, on one scale for all kinds of target."""
        return self.log_odds / self.target.sharpness

    @property
    def labelled(self) -> bool:
        return "labels" in MEANS[self.means]


class ObjectEstimator:
    """For a camera with depth. It can follow a pose without, but not find one.

    Attributes:
        sharpness: How far from 0 the log odds of right and of wrong poses usually are, relatively.
        near_miss: In diameters. A rival that is nearer bears the winner out.
        patience: A search ends when this many proposals in a row have led to nothing promising.
    """

    by_colour, sharpness, near_miss, patience = False, 1.0, 0.0, 3

    def __init__(self, model: Model, settings: Settings, others: Iterable[Model] = ()) -> None:
        self.model = model
        self.twins = PaintVariants(model, others)
        self.surface = Surface.from_arrays(model.arrays)
        self.centre, self.diameter = self.surface.fine.centre, self.surface.fine.diameter
        probes = self.surface.rough.vertices
        self.pose_metric = PoseMetric(probes, self.diameter, model.symmetry, self.by_colour)
        # Only print, not shape, tells how far such a part is turned about this axis.
        self.spin = (
            model.symmetry.near_spin(model.mesh) if self.surface.paint.colours.size else None
        )
        self.weights = checked_table(model.arrays, "score_weights", float, *prior_weights().shape)
        self.covariance_scales = checked_table(model.arrays, "covariance_scale", float, len(MEANS))
        is_boxed = model.networks.keys() != {"synponet"}
        self.labeller = self._make_labeller(settings) if is_boxed else None
        # Without depth, a regressor's poses cannot be verified but with the labels' help.
        reads_regions = model.settings.method == "regions" or (self.labeller and self.by_colour)
        self.solver = RegionSolver(model, self.surface, self.pose_metric) if reads_regions else None
        if self.solver and model.settings.method == "regions":
            self.proposer = self._make_proposer(self.solver)
        else:
            module = import_module(f"synpo_ros.estimation.propose.{model.settings.method}_proposer")
            self.proposer = module.make_proposer(model, settings, self.surface, self.pose_metric)
            self.patience = _PATIENCE_WITH_BOXES

    def _make_labeller(self, settings: Settings) -> Labeller:
        return DepthLabeller(self.model, settings, self.diameter)

    def _make_proposer(self, solver: RegionSolver) -> Proposer:
        return RegionProposer(solver)

    @property
    def needs_depth(self) -> bool:
        """To be found; following a pose works from colour alone."""
        return self.labeller is not None and not self.by_colour

    def gap_up_to_spin(self, pose: np.ndarray, other: np.ndarray) -> float:
        return self.pose_metric.distance(
            self.spin.nearest(pose, other) if self.spin else pose, other
        )

    def label(self, frame: Frame) -> Cells | None:
        return self.labeller.label(self.own_view(frame)) if self.labeller else None

    def refine(self, frame: Frame, pose: np.ndarray) -> Candidate:
        frame = self.own_view(frame)
        return self.settle(frame, self.approach(frame, pose, None).fit.pose, None)

    def follow(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a pose that is probably nearly right already."""
        near = self.settle(self.own_view(frame), pose, None)
        if near.log_odds > 0 and self.pose_metric.distance(near.fit.pose, pose) < _SMALL_MOVE:
            return near
        # The score cannot tell small errors apart, and more steps leave a smaller one.
        again = self.refine(frame, near.fit.pose)
        return again if again.log_odds > near.log_odds - 1 else near

    def judge(self, frame: Frame, fit: Fit, cells: Cells | None) -> Candidate:
        if cells is None or self.solver is None:
            return self._weigh(frame, fit, None)
        return self._weigh(frame, fit, weigh_labels(cells, self.solver.match(cells, fit.pose)))

    def _weigh(self, frame: Frame, fit: Fit, labels: LabelEvidence | None) -> Candidate:
        pictures, pose, view = frame.pictures, fit.pose, fit.view
        centre = pose[:3, :3] @ self.centre + pose[:3, 3]
        depth, shown = weigh_depth(pictures, view.points, pose, self.diameter)
        edges = weigh_edges(pictures, fit, centre[2], self.diameter)
        colour = weigh_colour(pictures.rgb, self.surface.paint, fit, shown)
        means = {"colour"} if frame.depth is None else {"colour", "depth"}
        if labels is not None:
            means |= {"labels", "close_up"} if frame.depth is None else {"labels"}
        span = pictures.fx * self.diameter / min(max(centre[2], 1e-3), 1e6)
        clues = gather_clues(depth, edges, colour, labels or NO_LABELS, view.area, span)
        level = MEANS.index(means)
        log_odds = float(self.weights[level] @ clues) if len(shown) >= 10 else -np.inf
        return Candidate(self, fit, clues, level, log_odds, depth.visible, centre, shown)

    def own_view(self, frame: Frame) -> Frame:
        return frame

    def approach(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Candidate:
        """From about 20 degrees and 0.15 diameters off to nearly right."""
        pictures, surface = frame.pictures, self.surface
        if frame.depth is None:
            # Edges pull a pose sideways far more surely than along the line of sight.
            centre = transform_points(start, self.centre)
            starts = [make_pose(start[:3, :3], start[:3, 3] + share * centre) for share in _SLIDES]
            fits = [refine(pictures, surface, each, APPROACH_WITHOUT_DEPTH) for each in starts]
            return likeliest(self.judge(frame, fit, cells) for fit in fits)
        fit = refine(pictures, surface, start, APPROACH[:-1])
        depth, _ = weigh_depth(pictures, fit.view.points, fit.pose, self.diameter)
        if depth.seen_through < _MOST_SEEN_THROUGH:
            fit = refine(pictures, surface, fit.pose, APPROACH[-1:])
        return self.judge(frame, fit, cells)

    def settle(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Candidate:
        fit = refine(frame.pictures, self.surface, pose, SETTLE)
        return self.judge(frame, fit, cells)


def likeliest(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda each: each.log_odds)
