"""One model at work: it proposes, refines and judges poses of its object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.cells import Cells, label_cells
from synpo_ros.estimation.evidence import weigh_colour, weigh_depth, weigh_edges
from synpo_ros.estimation.frame import Frame
from synpo_ros.estimation.likeness import SAME_POSE, Likeness
from synpo_ros.estimation.ransac import match_cells
from synpo_ros.estimation.refinement import SETTLE, Fit, approach_stages, refine
from synpo_ros.estimation.region_proposer import RegionProposer
from synpo_ros.estimation.scoring import MEANS, gather_clues, weigh_labels
from synpo_ros.estimation.surface import Surface
from synpo_ros.geometry.transforms import invert, transform_points
from synpo_ros.networks.model import Model
from synpo_ros.networks.region_table import RegionTable
from synpo_ros.networks.runtime import make_runner
from synpo_ros.settings import Settings

# Log odds: no other start is tried after a pose this sure, and none this poor is taken further.
_SURE, _HOPELESS = 4.0, -9.0
_FLIPS_REFINED, _FLIP_MARGIN = 3, 5.0
# In diameters: what the last stage of refinement can correct by itself.
_SMALL_MOVE = 0.015


class Proposer(Protocol):
    def candidates(self, frame: Frame, cells: Cells | None) -> Iterator[list[np.ndarray]]:
        """For each likely instance, the poses to start from, the likeliest first."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A refined and judged pose.

    Attributes:
        clues: From `gather_clues`.
        means: The index of the `MEANS` it was judged with.
        centre: The middle of the object, in the optical frame.
        pixels: (N, 2), spread over the part of the frame that it claims to explain.
    """

    target: "Target"
    fit: Fit
    clues: np.ndarray
    means: int
    log_odds: float
    visibility: float
    centre: np.ndarray
    pixels: np.ndarray

    @property
    def labelled(self) -> bool:
        return MEANS[self.means] == "labels"


class Target:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.surface = Surface.from_arrays(model.arrays)
        self.centre, self.diameter = self.surface.fine.centre, self.surface.fine.diameter
        self.likeness = Likeness(self.surface.rough.vertices, self.diameter, model.symmetry)
        self.weights = model.arrays["score_weights"]
        self._network, self._table = None, None
        if "regions" in model.networks:
            self._network = make_runner(
                model.networks["regions"], settings.device, settings.threads
            )
        self.proposer: Proposer
        if model.settings.method == "regions":
            self._table = RegionTable.from_arrays(model.arrays)
            self.proposer = RegionProposer(self._table, self.likeness, self.surface.usual_area)
        else:
            module = import_module(f"synpo_ros.estimation.{model.settings.method}_proposer")
            self.proposer = module.make_proposer(model, settings)

    @property
    def needs_depth(self) -> bool:
        """To be found; following a pose works from colour alone."""
        return self._network is not None

    def label(self, frame: Frame) -> Cells | None:
        if self._network is None:
            return None
        if frame.depth is None:
            raise SynpoError(f"the model {self.model.name} needs depth, and the frame has none")
        return label_cells(frame, self._network, self.diameter)

    def search(
        self, frame: Frame, cells: Cells | None, known: Sequence[Candidate] = ()
    ) -> list[Candidate]:
        """Poses anywhere in the frame, right or wrong, other than those already `known`."""
        unexplained = cells
        for each in known:
            if self._table is not None and unexplained is not None:
                unexplained = unexplained.select(
                    match_cells(self._table, unexplained, each.fit.pose) < 0.01
                )
        found: list[Candidate] = []
        groups = self.proposer.candidates(frame, unexplained)
        for _, starts in zip(range(3 * frame.settings.max_instances + 8), groups, strict=False):
            group: list[Candidate] = []
            for start in starts:
                if all(candidate.log_odds < _SURE for candidate in group):
                    group += self._pursue(frame, start, cells, group + found[-8:])
            if group and (best := max(group, key=lambda each: each.log_odds)).log_odds > -4:
                for flipped in self._likely_flips(frame, best, cells):
                    group += self._pursue(frame, flipped, cells, group)
            found += group
        return found

    def refine(self, frame: Frame, pose: np.ndarray) -> Candidate:
        stages = approach_stages(frame.pictures) + SETTLE
        return self.judge(frame, refine(frame.pictures, self.surface, pose, stages))

    def follow(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a pose that is probably nearly right already."""
        near = self.judge(frame, refine(frame.pictures, self.surface, pose, SETTLE))
        if near.log_odds > 0 and self.likeness.gap(near.fit.pose, pose) < _SMALL_MOVE:
            return near
        return max(near, self.refine(frame, near.fit.pose), key=lambda each: each.log_odds)

    def reconsider(self, frame: Frame, candidate: Candidate, cells: Cells | None) -> Candidate:
        """Judge a followed pose with the labels too, where the network sees the object at all."""
        again = self.judge(frame, candidate.fit, cells)
        return again if again.log_odds > 0 else candidate

    def judge(self, frame: Frame, fit: Fit, cells: Cells | None = None) -> Candidate:
        pictures, (pose, view, _) = frame.pictures, fit
        centre = pose[:3, :3] @ self.centre + pose[:3, 3]
        depth, shown = weigh_depth(pictures, view.points, pose, self.diameter)
        edges = weigh_edges(pictures, view, pose, centre[2], self.diameter)
        colour = weigh_colour(pictures.rgb, self.surface.paint, view.points, shown)
        means, labels = "colour" if frame.depth is None else "depth", (0.0, 0.0)
        if cells is not None and self._table is not None:
            chances = match_cells(self._table, cells, pose)
            means, labels = "labels", weigh_labels(cells, chances, view.area * depth.confirmed)
        clues, level = gather_clues(depth, edges, colour, labels), MEANS.index(means)
        log_odds = float(self.weights[level] @ clues) if len(shown) >= 10 else -np.inf
        return Candidate(self, fit, clues, level, log_odds, depth.visible, centre, shown[:, 1:])

    def _pursue(
        self, frame: Frame, start: np.ndarray, cells: Cells | None, others: list[Candidate]
    ) -> list[Candidate]:
        """Refine a start, unless it turns out to be one of the `others`."""
        fit = refine(frame.pictures, self.surface, start, approach_stages(frame.pictures))
        if any(self.likeness.gap(fit.pose, other.fit.pose) < SAME_POSE / 4 for other in others):
            return []
        if (rough := self.judge(frame, fit, cells)).log_odds < _HOPELESS:
            return [rough]
        return [self.judge(frame, refine(frame.pictures, self.surface, fit.pose, SETTLE), cells)]

    def _likely_flips(self, frame: Frame, best: Candidate, cells: Cells | None) -> list[np.ndarray]:
        """The near-symmetric poses that colour and labels do not rule out at a glance."""
        pose, view, system = best.fit
        ranked = []
        for flip in self.model.symmetry.flips:
            # The same surface faces the camera, but it is another part of the mesh.
            back = invert(flip)
            points = transform_points(back, view.points[:, :3]), view.points[:, 3:] @ flip[:3, :3]
            edges = transform_points(back, view.edges[:, :3]), view.edges[:, 3:]
            flipped = view._replace(points=np.hstack(points), edges=np.hstack(edges))
            log_odds = self.judge(frame, Fit(pose @ flip, flipped, system), cells).log_odds
            if log_odds > best.log_odds - _FLIP_MARGIN:
                ranked.append((log_odds, pose @ flip))
        ranked.sort(key=lambda each: -each[0])
        return [flipped for _, flipped in ranked[:_FLIPS_REFINED]]
