"""The stages of estimation for one model: detect, propose, refine and verify."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE, PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.common.view import ShownPoints
from synpo_ros.estimation.detect.depth_labeller import DepthLabeller
from synpo_ros.estimation.propose.bars import as_bar
from synpo_ros.estimation.propose.proposer import Labeller, Proposer, ProposerInputs
from synpo_ros.estimation.propose.region_solver import RegionSolver
from synpo_ros.estimation.refine.print_spin import PrintSpin
from synpo_ros.estimation.refine.refinement import (
    COARSE_STAGES,
    COARSE_STAGES_WITHOUT_DEPTH,
    FINE_STAGES,
    Fit,
    refine,
)
from synpo_ros.estimation.verify.camera_check import RANGE_WARNING, camera_fault
from synpo_ros.estimation.verify.depth_check import DepthCheck, check_depth
from synpo_ros.estimation.verify.label_agreement import LabelAgreement, label_agreement
from synpo_ros.estimation.verify.paint_variants import PaintVariants
from synpo_ros.estimation.verify.uncertainty import fit_covariance, surface_deviation
from synpo_ros.estimation.verify.verifier import Verdict, verify
from synpo_ros.geometry.transforms import make_pose, transform_points
from synpo_ros.methods import DETECTOR, METHODS, load
from synpo_ros.networks.model import Model
from synpo_ros.networks.verifier_coding import Outcome
from synpo_ros.settings import Settings

# In diameters: what the fine stage of refinement can correct by itself.
_SMALL_MOVE = 0.015
# A tracked pose that was refined twice is preferred, unless its log odds fell by this much.
_REFINEMENT_MARGIN = 1
# Without depth, starts are moved along the line of sight by these shares of the distance.
_SLIDES = 0.0, -0.06, 0.06
# Added to the verifier's log odds with depth: real look-alikes just pass its even odds.
_BIAS = -0.3
# And for a depth model without depth, which only refines a pose that it was given or has tracked.
# Such a pose is right more often than the verifier's examples, and there are no labels to add.
_GIVEN_POSE = 1.0
# If less than this share of an object shows, its covariance must keep the surface within this many
# diameters.
_PARTLY_HIDDEN, _HELD = 0.7, 0.033
# Log odds by which a round part's turn is kept against its print: in a search, and from the last
# frame or a caller's pose.
_SPIN_KEPT_IN_SEARCH, _SPIN_KEPT = 0.5, 12.0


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
    """

    near_miss = 0.0

    def __init__(self, model: Model, settings: Settings, others: Iterable[Model] = ()) -> None:
        self.model, self.uses_depth = model, model.settings.uses_depth
        self.variants = PaintVariants(model, others)
        self.surface = Surface.from_arrays(model.arrays)
        self.centre, self.diameter = self.surface.fine.centre, self.surface.fine.diameter
        probes = self.surface.rough.vertices
        self.pose_metric = PoseMetric(probes, self.diameter, model.symmetry, self.uses_depth)
        # Only print, not shape, tells how far such a part is turned about its axis.
        spin = model.symmetry.near_spin(model.mesh) if self.surface.paint.colours.size else None
        self.spin = spin and PrintSpin(spin, self.surface.paint)
        self.flips, self.bar = self._distinct_flips(), as_bar(self.surface)
        self.labeller = self._make_labeller(settings) if model.settings.needs_detector else None
        inputs = ProposerInputs(model, settings, self.surface, self.pose_metric, self.labeller)
        self.proposer: Proposer = load(METHODS[model.settings.method].proposer)(inputs)

        reads_regions = self.labeller and (model.settings.method == DETECTOR or not self.uses_depth)
        self.solver = RegionSolver(model, self.surface, self.pose_metric) if reads_regions else None

    def _distinct_flips(self) -> list[np.ndarray]:
        """The near-symmetries, except those that differ only by a turn that `spin` settles."""
        flips = [np.eye(4)]
        for flip in self.model.symmetry.flips:
            if not self.spin or min(self.distance_up_to_spin(flip, x) for x in flips) > SAME_POSE:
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

    def distance_up_to_spin(self, pose: np.ndarray, other: np.ndarray) -> float:
        """The distance between two poses, ignoring any rotation about the `spin` axis."""
        return self.pose_metric.distance(
            self.spin.symmetry.nearest(pose, other) if self.spin else pose, other
        )

    def detect(self, frame: Frame) -> Cells | None:
        """The cells that show the object, or None if the model has no detector."""
        return self.labeller.label(self.input_frame(frame)) if self.labeller else None

    def refine(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a rough pose from coarse to fine, and verify it."""
        frame, starts = self.input_frame(frame), [pose]
        if not frame.has_depth:
            # Edges pull a pose sideways far more surely than along the line of sight.
            centre = transform_points(pose, self.centre)
            starts = [make_pose(pose[:3, :3], pose[:3, 3] + share * centre) for share in _SLIDES]
        rough = [self.refine_coarse(frame, start, None) for start in starts]
        fits = [self.refine_fine(frame, fit.pose, None) for fit in rough]
        # The verifier hardly sees distance. The fit with the smallest residuals has most weight.
        best = max(fits, key=lambda fit: np.trace(fit.equations.information[3:, 3:]))
        return self.verify(frame, [best], pose)[0]

    def track(self, frame: Frame, pose: np.ndarray) -> Candidate:
        """Refine a pose that is probably nearly right already, and verify it."""
        frame = self.input_frame(frame)
        (near,) = self.verify(frame, [self.refine_fine(frame, pose, None)], pose)
        if near.log_odds > 0 and self.distance_up_to_spin(near.fit.pose, pose) < _SMALL_MOVE:
            return near
        # The verifier cannot tell small errors apart, and more steps leave a smaller one.
        again = self.refine(frame, near.fit.pose)
        return again if again.log_odds > near.log_odds - _REFINEMENT_MARGIN else near

    def refine_coarse(self, frame: Frame, start: np.ndarray, cells: Cells | None) -> Fit:
        """Bring a pose from about 20 degrees and 0.15 diameters off to nearly right."""
        stages = COARSE_STAGES if frame.has_depth else COARSE_STAGES_WITHOUT_DEPTH
        return refine(frame.arrays, self.surface, start, stages)

    def refine_fine(self, frame: Frame, pose: np.ndarray, cells: Cells | None) -> Fit:
        return refine(frame.arrays, self.surface, pose, FINE_STAGES)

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
        arrays, fits, variances = frame.arrays, list(fits), [0.0] * len(fits)
        checks = [check_depth(arrays, fit.view, fit.pose, self.diameter) for fit in fits]
        asked = [index for index, check in enumerate(checks) if not check.is_hopeless]
        for i in asked if self.spin else ():
            assert self.spin
            kept = (
                (fits[i].pose, _SPIN_KEPT_IN_SEARCH) if expected is None else (expected, _SPIN_KEPT)
            )
            fits[i], variances[i] = self.spin.align(arrays, fits[i], checks[i].shown, *kept)
        verdicts = dict(zip(asked, verify(arrays, self.surface, [fits[i] for i in asked])))
        return [
            self._candidate(frame, fit, check, verdicts.get(index), variance)
            for index, (fit, check, variance) in enumerate(zip(fits, checks, variances))
        ]

    def _bias(self, frame: Frame) -> float:
        if frame.has_depth:
            return _BIAS
        return _GIVEN_POSE if self.uses_depth else 0.0

    def _is_held(self, fit: Fit, centre: np.ndarray, verdict: Verdict, focal: float) -> bool:
        """Whether what shows fixes the rest. A drill's barrel alone fits at any roll."""
        covariance = verdict.spread * fit_covariance(fit, centre, self.diameter, focal, True)
        rotation, symmetry = (
            fit.pose[:3, :3],
            self.spin.symmetry if self.spin else self.model.symmetry,
        )
        arms = (self.surface.rough.vertices - self.centre) @ rotation.T
        return (
            surface_deviation(covariance, arms, symmetry.axes @ rotation.T) < _HELD * self.diameter
        )

    def _candidate(
        self,
        frame: Frame,
        fit: Fit,
        check: DepthCheck,
        verdict: Verdict | None,
        spin_variance: float,
    ) -> Candidate:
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
            verdict.log_odds + self._bias(frame),
            check.visible,
            centre,
            check.shown,
            fault,
            spin_variance,
            is_loose,
        )


def likeliest(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda each: each.log_odds)
