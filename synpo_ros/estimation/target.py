"""One model at work: it labels frames, and refines and judges poses of its object."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.cells import Cells, label_all_scales, label_by_depth
from synpo_ros.estimation.evidence import weigh_colour, weigh_depth, weigh_edges
from synpo_ros.estimation.frame import Frame
from synpo_ros.estimation.likeness import Likeness
from synpo_ros.estimation.refinement import EVERYWHERE, SETTLE, Fit, approach_stages, refine
from synpo_ros.estimation.region_proposer import RegionProposer
from synpo_ros.estimation.scoring import MEANS, gather_clues, prior_weights, weigh_labels
from synpo_ros.estimation.surface import Surface
from synpo_ros.estimation.twins import Twins
from synpo_ros.geometry.transforms import make_pose, transform_points
from synpo_ros.networks.model import Model, checked_table
from synpo_ros.networks.runtime import Runner, make_runner
from synpo_ros.settings import Settings

# In diameters: what the last stage of refinement can correct by itself.
_SMALL_MOVE = 0.015
# Without depth, further starts: nearer and farther by these shares of the distance.
_SLIDES = -0.06, 0.06
_UNCOVERED_RADIUS, _UNCOVERED_OBJECTNESS = 2.0, 0.35  # the first in widths of a cell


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

    target: "Target"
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
    def labelled(self) -> bool:
        return "labels" in MEANS[self.means]


class Target:
    """A colour-only model reads no depth, so that it works alike on parts that depth cannot see."""

    def __init__(self, model: Model, settings: Settings, others: Iterable[Model] = ()) -> None:
        self.model, self.by_colour = model, model.settings.sensor == "rgb"
        # The share of a lead over a rival pose that counts: colour alone is more often misled.
        self.trust = 0.5 if self.by_colour else 1.0
        self.twins = Twins(model, others)
        self.surface = Surface.from_arrays(model.arrays)
        self.centre, self.diameter = self.surface.fine.centre, self.surface.fine.diameter
        probes = self.surface.rough.vertices
        self.likeness = Likeness(probes, self.diameter, model.symmetry, self.by_colour)
        # Only print, not shape, tells how far such a part is turned about this axis.
        self.spin = (
            model.symmetry.near_spin(self.centre) if self.surface.paint.colours.size else None
        )
        self.weights = checked_table(model.arrays, "score_weights", float, *prior_weights().shape)
        self.covariance_scales = checked_table(model.arrays, "covariance_scale", float, len(MEANS))
        self._network: Runner | None = None
        self.regions: RegionProposer | None = None
        self.proposer: Proposer
        if "regions" in model.networks:
            self._network = make_runner(
                model.networks["regions"], settings.device, settings.threads
            )
            # Without depth, a regressor's poses cannot be verified but with the labels' help.
            if model.settings.method == "regions" or self.by_colour:
                self.regions = RegionProposer(model, self._network, self.surface, self.likeness)
        if self.regions is not None and model.settings.method == "regions":
            self.proposer = self.regions
        else:
            module = import_module(f"synpo_ros.estimation.{model.settings.method}_proposer")
            self.proposer = module.make_proposer(model, settings)

    @property
    def needs_depth(self) -> bool:
        """To be found; following a pose works from colour alone."""
        return self._network is not None and not self.by_colour

    def gap_up_to_spin(self, pose: np.ndarray, other: np.ndarray) -> float:
        return self.likeness.gap(self.spin.nearest(pose, other) if self.spin else pose, other)

    def label(self, frame: Frame) -> Cells | None:
        if self._network is None:
            return None
        if self.by_colour:
            return label_all_scales(frame.without_depth(), self._network, self.diameter)
        if frame.depth is None:
            raise SynpoError(
                f"the model {self.model.name} needs depth, and the frame has none: give it depth, "
                "or train with --sensor rgb"
            )
        return label_by_depth(frame, self._network, self.diameter)

    def refine(self, frame: Frame, pose: np.ndarray) -> Candidate:
        frame = self.own_view(frame)
        return self.settle(frame, self.approach(frame, pose, None).fit.pose, None)

    def follow(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a pose that is probably nearly right already."""
        near = self.settle(self.own_view(frame), pose, None)
        if near.log_odds > 0 and self.likeness.gap(near.fit.pose, pose) < _SMALL_MOVE:
            return near
        # The score cannot tell small errors apart, and more steps leave a smaller one.
        again = self.refine(frame, near.fit.pose)
        return again if again.log_odds > near.log_odds - 1 else near

    def judge(self, frame: Frame, fit: Fit, cells: Cells | None) -> Candidate:
        pictures, pose, view = frame.pictures, fit.pose, fit.view
        centre = pose[:3, :3] @ self.centre + pose[:3, 3]
        depth, shown = weigh_depth(pictures, view.points, pose, self.diameter)
        edges = weigh_edges(pictures, fit, centre[2], self.diameter)
        colour = weigh_colour(pictures.rgb, self.surface.paint, fit, shown)
        means, labels = {"colour"} if frame.depth is None else {"colour", "depth"}, (0.0, 0.0)
        if cells is not None and self.regions is not None:
            area = view.area * depth.confirmed
            means |= {"labels", "search"} if self.by_colour else {"labels"}
            labels = weigh_labels(cells, self.regions.match(cells, pose), area)
        span = pictures.fx * self.diameter / min(max(centre[2], 1e-3), 1e6)
        clues, level = gather_clues(depth, edges, colour, labels, span), MEANS.index(means)
        log_odds = float(self.weights[level] @ clues) if len(shown) >= 10 else -np.inf
        return Candidate(self, fit, clues, level, log_odds, depth.visible, centre, shown)

    def own_view(self, frame: Frame) -> Frame:
        return frame.without_depth() if self.by_colour else frame

    def approach(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Candidate:
        pictures, starts = frame.pictures, [start]
        if frame.depth is None:
            # Edges pull a pose sideways far more surely than along the line of sight.
            centre = transform_points(start, self.centre)
            starts += [make_pose(start[:3, :3], start[:3, 3] + share * centre) for share in _SLIDES]
        stages, uncovered = approach_stages(pictures), self._uncovered(frame, cells)
        fits = [refine(pictures, self.surface, each, stages, uncovered) for each in starts]
        return likeliest(self.judge(frame, fit, cells) for fit in fits)

    def settle(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Candidate:
        fit = refine(frame.pictures, self.surface, pose, SETTLE, self._uncovered(frame, cells))
        return self.judge(frame, fit, cells)

    def _uncovered(self, frame: Frame, cells: Cells | None) -> np.ndarray:
        """Without depth, only the network can tell which parts of the object something covers."""
        if cells is None or self.regions is None or not self.by_colour:
            return EVERYWHERE
        radii = _UNCOVERED_RADIUS * cells.widths(frame.camera.fx, self.diameter)
        return np.column_stack([cells.pixels, radii])[cells.objectness > _UNCOVERED_OBJECTNESS]


def likeliest(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda each: each.log_odds)
