"""The stages of estimation for one model: detect, propose, refine and verify."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE, PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.common.view import ShownPoints
from synpo_ros.estimation.detect.depth_labeller import DepthLabeller
from synpo_ros.estimation.neighbours import box_sides
from synpo_ros.estimation.propose.bars import as_bar
from synpo_ros.estimation.propose.proposer import Labeller, Proposer, ProposerInputs
from synpo_ros.estimation.propose.region_solver import RegionSolver
from synpo_ros.estimation.refine.line_refinement import (
    COARSE_ROUNDS,
    FINE_ROUNDS,
    refine_by_lines,
)
from synpo_ros.estimation.refine.print_spin import PrintSpin, Spun
from synpo_ros.estimation.refine.refinement import (
    COARSE_STAGES,
    FINE_STAGES,
    NEAR_STAGES,
    Fit,
    refine,
)
from synpo_ros.estimation.surface_alignment import SurfaceAligner
from synpo_ros.estimation.verify.camera_check import RANGE_WARNING, camera_fault
from synpo_ros.estimation.verify.depth_check import DepthCheck, check_depth
from synpo_ros.estimation.verify.feature_turns import FeatureTurns
from synpo_ros.estimation.verify.label_agreement import LabelAgreement, label_agreement
from synpo_ros.estimation.verify.paint_variants import PaintVariants
from synpo_ros.estimation.verify.uncertainty import fit_covariance, surface_deviation
from synpo_ros.estimation.verify.verifier import Verdict, verify
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.methods import DETECTOR, METHODS, load
from synpo_ros.networks.model import Model
from synpo_ros.networks.verifier_coding import Outcome
from synpo_ros.settings import Settings

# In diameters: what the fine stage of refinement can correct by itself.
_SMALL_MOVE = 0.015
# A tracked pose that was refined twice is preferred, unless its log odds fell by this much.
_REFINEMENT_MARGIN = 1
# Log odds added for a depth model without depth, which only refines a pose that it was given or has
# tracked. Such a pose is right more often than the verifier's examples.
_GIVEN_POSE = 1.0
# If less than this share of an object shows, its covariance must keep the surface within this many
# diameters.
_PARTLY_HIDDEN, _HELD = 0.7, 0.033
# For each share of it that shows less than the first number, a pose loses the second in log odds.
# The verifier's examples leave out wrong poses whose difference is hidden, so it is too sure there.
_MOSTLY_SHOWN, _HIDDEN_DOUBT = 0.7, 5.0
# Log odds by which a round part's turn is kept against its print: in a search, and from the last
# frame or a caller's pose.
_SPIN_KEPT_IN_SEARCH, _SPIN_KEPT = 0.5, 12.0
_NO_MOTIONS = np.zeros((0, 4, 4))


@dataclass(frozen=True, eq=False)
class Candidate:
    """A refined and verified pose.

    Attributes:
        obj: The estimator of the model that it is a pose of.
        has_depth: Whether it was refined and verified with depth.
        log_odds: Of its being right, before any rival pose is weighed.
        centre: The middle of the object, in the optical frame.
        shown: The view's points that the frame confirms.
        camera_fault: What it shows to be wrong with the camera, if anything.
        spin_variance: Of its turn about the `spin` axis, in squared radians.
        is_loose: Whether so little shows that the rest could be far off. It is then withheld.
        favour: Log odds that it gains over its flips.
        alternatives: (N, 4, 4) motions of the mesh, to poses that the frame cannot tell from it.
        turn_odds: Of a near-symmetric turn with another outer shape being right instead.
    """

    obj: "ObjectEstimator"
    fit: Fit
    has_depth: bool
    verdict: Verdict
    log_odds: float
    visibility: float
    centre: np.ndarray
    shown: ShownPoints
    camera_fault: str | None = None
    spin_variance: float = 0.0
    is_loose: bool = False
    favour: float = 0.0
    alternatives: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 4)))
    turn_odds: float = 0.0

    @property
    def pixels(self) -> np.ndarray:
        """(N, 2), spread over the part of the frame that it claims to explain."""
        return self.shown.pixels

    @property
    def confirmed(self) -> np.ndarray:
        """(N, 3), the same points in the mesh's frame."""
        return self.fit.view.points[self.shown.indices]


class ObjectEstimator:
    """The stages of estimation for a model that uses depth. It can also track without.

    Attributes:
        near_miss: In diameters. A losing pose this near to the winner does not lower its score.
        spin, turns: What settles the turn of a part that is symmetric but for its print, or but for
            a small feature; None for other parts.
        outer_metric: Like `pose_metric`, but it ignores the turns that those settle.
        flips: The other near-symmetries, which are tried one by one.
    """

    near_miss = 0.0

    def __init__(self, model: Model, settings: Settings, others: Iterable[Model] = ()) -> None:
        self.model, self.uses_depth = model, model.settings.uses_depth
        self.variants = PaintVariants(model, others)
        self.surface = Surface.from_arrays(model.arrays)
        self.centre, self.diameter = self.surface.fine.centre, self.surface.fine.diameter
        probes = self.surface.rough.vertices
        self.pose_metric = PoseMetric(probes, self.diameter, model.symmetry, self.uses_depth)
        self._outer = outer = model.learned_symmetry
        self.spin: PrintSpin | None = None
        self.turns: FeatureTurns | None = None
        if outer is not model.symmetry:
            self.turns = FeatureTurns(self.surface.fine, model.symmetry, self.pose_metric)
        elif self.surface.paint.colours.size and (round_ := model.symmetry.near_spin(model.mesh)):
            self.spin = PrintSpin(round_, self.surface.paint)
            self._outer = replace(round_, rotations=outer.rotations)
        self.outer_metric = PoseMetric(probes, self.diameter, self._outer, self.uses_depth)
        self.flips, self.bar = self._distinct_flips(), as_bar(self.surface)
        self.sides = box_sides(self.surface.rough)
        self.labeller = self._make_labeller(settings) if model.settings.needs_detector else None
        metric = self.outer_metric if self.turns else self.pose_metric
        inputs = ProposerInputs(model, settings, self.surface, metric, self.labeller, self.bar)
        self.proposer: Proposer = load(METHODS[model.settings.method].proposer)(inputs)

        reads_regions = self.labeller and (model.settings.method == DETECTOR or not self.uses_depth)
        self.solver = RegionSolver(model, self.surface, metric) if reads_regions else None
        self.aligner: SurfaceAligner | None = None
        if self.solver and self.uses_depth and not self.bar:
            self.aligner = SurfaceAligner(self.surface, self.solver.table, outer)

    def _distinct_flips(self) -> list[np.ndarray]:
        if not (self.spin or self.turns):
            return list(self.model.symmetry.flips)
        flips = [np.eye(4)]
        for flip in self.model.symmetry.flips:
            if self.outer_metric.least_distance(flip, flips) > SAME_POSE:
                flips.append(flip)
        return flips[1:]

    def _make_labeller(self, settings: Settings) -> Labeller:
        return DepthLabeller(self.model, settings, self.diameter)

    @property
    def needs_depth(self) -> bool:
        """Whether a search needs depth. Tracking a pose works from colour alone."""
        return self.uses_depth and self.labeller is not None

    def input_frame(self, frame: Frame) -> Frame:
        """The frame as this model reads it, which is what `verify` and `refine_*` must be given."""
        return frame if self.uses_depth else frame.without_depth()

    def detect(self, frame: Frame) -> Cells | None:
        """The cells that show the object, or None if the model has no detector."""
        return self.labeller.label(self.input_frame(frame)) if self.labeller else None

    def refine(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a rough pose from coarse to fine, and verify it."""
        frame = self.input_frame(frame)
        rough = self.refine_coarse(frame, pose, None)
        found = self.verify(frame, [self.refine_fine(frame, rough.pose, None)], pose)
        if frame.has_depth and found[0].log_odds < 0:  # a neighbour may have pulled it away
            near = self.refine_fine(frame, self.refine_near(frame, pose).pose, None)
            found += self.verify(frame, [near], pose)
        return likeliest(found)

    def track(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a pose that is probably nearly right already, and verify it."""
        frame = self.input_frame(frame)
        (near,) = self.verify(frame, [self.refine_fine(frame, pose, None)], pose)
        if near.log_odds > 0 and self.outer_metric.distance(near.fit.pose, pose) < _SMALL_MOVE:
            return near
        # The verifier cannot tell small errors apart, and more steps leave a smaller one.
        again = self.refine(frame, near.fit.pose)
        return again if again.log_odds > near.log_odds - _REFINEMENT_MARGIN else near

    def refine_coarse(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Fit:
        """Bring a pose from about 20 degrees and 0.15 diameters off to nearly right."""
        if not frame.has_depth:
            return refine_by_lines(frame.arrays, self.surface, start, COARSE_ROUNDS)
        return refine(frame.arrays, self.surface, start, COARSE_STAGES)

    def refine_near(self, frame: Frame, start: np.ndarray) -> Fit:
        """Like `refine_coarse`, from about a third as far. It needs depth."""
        return refine(frame.arrays, self.surface, start, NEAR_STAGES)

    def refine_fine(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Fit:
        if not frame.has_depth:
            return refine_by_lines(frame.arrays, self.surface, pose, FINE_ROUNDS)
        fit = refine(frame.arrays, self.surface, pose, FINE_STAGES)
        if self.pose_metric.distance(fit.pose, pose) > 2 * _SMALL_MOVE:
            return refine(frame.arrays, self.surface, fit.pose, FINE_STAGES)  # it has not arrived
        return fit

    def labels_on(
        self, frame: Frame, pose: np.ndarray, cells: Cells | None
    ) -> LabelAgreement | None:
        """How the detector's cells agree with a pose, or None without them."""
        if cells is None or self.solver is None:
            return None
        return label_agreement(cells, self.solver.match(cells, pose))

    def verify(
        self,
        frame: Frame,
        fits: Sequence[Fit],
        expected: np.ndarray | None = None,
    ) -> list[Candidate]:
        """Judge the fits in one batch, after turning a round part to where its print is.

        Args:
            expected: A pose from the last frame or the caller, whose turn a round part favours.
        """
        arrays, found = frame.arrays, []
        checks = [check_depth(arrays, fit.view, fit.pose, self.diameter) for fit in fits]
        spun = [self._spun(frame, fit, check, expected) for fit, check in zip(fits, checks)]
        asked = [each.fit for each, check in zip(spun, checks) if not check.is_hopeless]
        verdicts = iter(verify(arrays, self.surface, asked))
        for each, check in zip(spun, checks):
            found.append(
                self._candidate(frame, each, check, None if check.is_hopeless else next(verdicts))
            )
        return found

    def _spun(self, frame: Frame, fit: Fit, check: DepthCheck, expected: np.ndarray | None) -> Spun:
        if self.spin is None or check.is_hopeless:
            return Spun(fit, 0.0, _NO_MOTIONS)
        if expected is None:
            return self.spin.align(frame.arrays, fit, check.shown, fit.pose, _SPIN_KEPT_IN_SEARCH)
        return self.spin.align(frame.arrays, fit, check.shown, expected, _SPIN_KEPT)

    def settled(self, frame: Frame, found: Candidate) -> Candidate:
        """A near-symmetric part's candidate at its likeliest turn, and with its alternatives."""
        if self.turns is None or found.log_odds == -np.inf:
            return found
        frame, favour = self.input_frame(frame), found.favour
        motion, alternatives, odds = self.turns.settle(frame, found.fit, favour)
        if not np.array_equal(motion, np.eye(4)):
            (found,) = self.verify(frame, [self.refine_fine(frame, found.fit.pose @ motion, None)])
        return replace(found, favour=favour, alternatives=alternatives, turn_odds=odds)

    def _prior(self, frame: Frame, visible: float) -> float:
        if frame.has_depth:
            return -_HIDDEN_DOUBT * max(_MOSTLY_SHOWN - visible, 0.0)
        return _GIVEN_POSE if self.uses_depth else 0.0

    def _deviation(self, fit: Fit, covariance: np.ndarray) -> float:
        """How far off a covariance leaves the surface, in diameters."""
        rotation = fit.pose[:3, :3]
        arms = (self.surface.rough.vertices - self.centre) @ rotation.T
        return surface_deviation(covariance, arms, self._outer.axes @ rotation.T) / self.diameter

    def _is_held(self, fit: Fit, centre: np.ndarray, verdict: Verdict, focal: float) -> bool:
        """Whether what shows fixes the rest. A drill's barrel alone fits at any roll."""
        covariance = verdict.spread * fit_covariance(fit, centre, self.diameter, focal, True)
        return self._deviation(fit, covariance) < _HELD

    def _candidate(
        self,
        frame: Frame,
        spun: Spun,
        check: DepthCheck,
        verdict: Verdict | None,
    ) -> Candidate:
        fit = spun.fit
        centre, fault, is_loose = transform_points(fit.pose, self.centre), None, False
        if verdict is None:
            verdict = Verdict(-np.inf, Outcome.ABSENT)
        elif frame.holds_range:
            fault = RANGE_WARNING
        elif frame.has_depth:
            focal = frame.arrays.fx
            fault = camera_fault(verdict, fit.offset, focal, focal * self.diameter / centre[2])
            is_loose = check.visible < _PARTLY_HIDDEN and not self._is_held(
                fit, centre, verdict, focal
            )
        return Candidate(
            self,
            fit,
            frame.has_depth,
            verdict,
            verdict.log_odds + self._prior(frame, check.visible),
            check.visible,
            centre,
            check.shown,
            fault,
            spun.variance,
            is_loose,
            alternatives=spun.alternatives,
        )


def likeliest(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda each: each.log_odds)
