"""From the rough poses of one likely instance to the refined poses that compete for it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.object_estimator import Candidate, ObjectEstimator, likeliest
from synpo_ros.estimation.propose.bars import Bar
from synpo_ros.estimation.refine.line_refinement import COARSE_ROUNDS, FINE_ROUNDS, refine_by_lines
from synpo_ros.estimation.refine.print_spin import moved_on_mesh
from synpo_ros.estimation.refine.refinement import Fit
from synpo_ros.estimation.refine.sliding import nudged_poses, slid_poses
from synpo_ros.estimation.verify.depth_check import check_depth
from synpo_ros.estimation.verify.differences import (
    draw_together,
    edge_evidence,
    log_likelihoods,
    pixel_costs,
)
from synpo_ros.geometry.symmetry.group import about_point
from synpo_ros.geometry.transforms import invert, rotation_from_vector, transform_points

# Log odds: no other start is tried after a pose this sure, and one this promising is refined again
# and has its flips tried.
_SURE, PROMISING = 2.5, -3.0
_WORTH_CHALLENGING = -1.0  # below this a pose cannot pass
_BLIND_STARTS = 2  # further ones are tried only if these came to something
_REPEAT = SAME_POSE / 8  # a fit this near to a verified one is not verified again
# Log odds above which a doubtful pose gets nudged starts, and a second fit in these rounds.
_WORTH_NUDGING, _WORTH_MATCHING = -5.0, -3.5
_ROUNDS = COARSE_ROUNDS[1:] + FINE_ROUNDS
_WORTH_SETTLING = -6.0  # a handle at the wrong turn can cost this much
# The most flips that are verified as they are, the most of those that are then refined, and how far
# their log odds may be below the pose's.
_FLIPS_VERIFIED, _FLIPS_REFINED, _FLIP_MARGIN = 6, 3, 5.0
# Rivals within these log odds are compared where they differ. Each was refined by itself, so their
# outlines differ by chance too, and the comparison counts for only these shares.
_CLOSE, _DEPTH_WEIGHT, _EDGE_WEIGHT = 3.5, 0.7, 0.25
# With less than the first share in view, and the second of that in one plane, this many poses with
# other faces there are tried.
_PARTLY_HIDDEN, _FLAT, _OTHER_FACES = 0.85, 0.8, 4
_PLATE = 0.25  # a part this much thinner than it is long has no other faces but its flips
_SEEN_THROUGH = 0.25  # the share of a nearly right pose that may be seen through
_ROLLS, _ROLL_ROUNDS = (-0.6, 0.6), 2  # the first in radians
_LABELS_WEIGHT = 1.5  # neighbouring cells err together, and tell as much as this many independent


def _rolled(candidate: Candidate) -> list[np.ndarray]:
    """The pose, rotated each way about the long axis of its confirmed points.

    If only a round handle or barrel was matched, the fit leaves that rotation open.
    """
    pose, points = candidate.fit.pose, candidate.confirmed
    middle = points.mean(0)
    spreads, axes = np.linalg.eigh(np.cov(points.T))
    away = middle - invert(pose)[:3, 3]
    pivot = middle + away * np.sqrt(abs(spreads[1]) / (away @ away))
    return [pose @ about_point(rotation_from_vector(roll * axes[:, 2]), pivot) for roll in _ROLLS]


class InstanceSearch:
    """For one instance of a model, in its `input_frame`.

    Args:
        cells: The detector's, if it ran.
        needs_reason: Whether to verify one pose even if it is much seen through, so that a search
            that finds nothing can say why.
    """

    def __init__(
        self, obj: ObjectEstimator, frame: Frame, cells: Cells | None, needs_reason: bool = False
    ) -> None:
        self.obj, self.frame, self.cells = obj, frame, cells
        self._bar = obj.bar if frame.has_depth else None
        # A mesh without trusted colours is mostly a machined part's.
        self._may_shine = frame.has_depth and frame.has_image and not obj.surface.paint.colours.size
        self._needs_reason = needs_reason

    def try_starts(
        self, starts: list[np.ndarray], others: list[Candidate], is_near: bool = False
    ) -> list[Candidate]:
        """The poses that the starts lead to, and their rivals. None repeats one of the `others`.

        Args:
            is_near: Whether a start is nearly right if it is right at all.
        """
        obj, frame, group = self.obj, self.frame, list[Candidate]()
        if self._bar and starts:
            aligned = obj.refine_near(frame, starts[0]).pose
            starts = slid_poses(frame.arrays, obj.surface, self._bar, aligned) + starts[1:]
        for tried, start in enumerate(starts):
            odds = max((candidate.log_odds for candidate in group), default=-np.inf)
            if odds >= _SURE or (tried >= _BLIND_STARTS and odds < _WORTH_SETTLING):
                break
            group += self._refine_start(start, group + others, is_near)
        rolled: list[Candidate] = []
        while group and frame.has_depth and not self._bar and len(rolled) < _ROLL_ROUNDS:
            if (best := likeliest(group)) in rolled or not self._is_worth_rolling(best):
                break
            rolled.append(best)
            for start in _rolled(best):
                group += self._refine_start(start, group, is_near=False)
        if self._bar and group:
            group = self._with_nudges(self._bar, group)
        if group and self._may_shine:
            group = self._with_lines(group)
        if group and (best := likeliest(group)).log_odds > PROMISING:
            group += self._try_each(self._likely_flips(best), group)
        if group and (best := likeliest(group)).log_odds > _WORTH_CHALLENGING:
            group += self._try_each(self._with_other_faces(best), group)
        return self._weighed_by_labels(self._weighed_by_differences(group))

    def flips_of(self, known: Candidate) -> list[Candidate]:
        """The rivals of a pose that was tracked or given."""
        return self._weighed_by_labels(self._try_each(self._likely_flips(known), [known]), [known])

    def _with_nudges(self, bar: Bar, group: list[Candidate]) -> list[Candidate]:
        """Highlights hold a shiny bar a little off its place, so the verifier picks among fits."""
        best = likeliest(group)
        if not _WORTH_NUDGING < best.log_odds < _SURE / 2:
            return group
        for start in nudged_poses(bar, best.fit.pose, self.obj.diameter):
            fit = self.obj.refine_near(self.frame, start)
            if not self._is_among(fit, group, _REPEAT):
                group = self._merged(group, *self._finish(fit, 1.0))
        return group

    def _with_lines(self, group: list[Candidate]) -> list[Candidate]:
        """Highlights pull the edge term off the outline. The slower line matcher knows them."""
        best = likeliest(group)
        if not _WORTH_MATCHING < best.log_odds < _SURE / 2:
            return group
        fit = refine_by_lines(self.frame.arrays, self.obj.surface, best.fit.pose, _ROUNDS)
        return self._merged(group, self._verified(fit))

    def _merged(self, group: list[Candidate], found: Candidate) -> list[Candidate]:
        """With one more pose. Of those that are the same as it, only the likeliest stays."""
        same = [x for x in group if self._is_among(found.fit, [x], SAME_POSE)]
        return [x for x in group if x not in same] + [likeliest([found, *same])]

    def _try_each(self, starts: list[np.ndarray], others: list[Candidate]) -> list[Candidate]:
        found: list[Candidate] = []
        for start in starts:
            found += self._refine_start(start, others + found, is_near=True)
        return found

    def _refine_start(
        self, start: np.ndarray, others: list[Candidate], is_near: bool
    ) -> list[Candidate]:
        """Refine a start, unless it turns out to be one of the `others`.

        In a heap, neighbours lie within the coarse stages' reach and can pull a good start away. So
        with depth a short reach is tried first, and a bar gets no other.
        """
        obj, frame, found = self.obj, self.frame, list[Candidate]()
        # Glare bends the depth of a shiny bar, so its right pose may be seen through too.
        most = 1.0 if self._needs_reason or self._bar else _SEEN_THROUGH
        is_short = frame.has_depth and (is_near or self._bar is not None)
        if frame.has_depth:
            fit = obj.refine_near(frame, start)
            if self._is_among(fit, others, SAME_POSE / 4):
                return []
            found = self._finish(fit, most if is_short else _SEEN_THROUGH / 2)
            if found and found[0].log_odds > _SURE / 2:
                return found
        if not is_short:
            fit = obj.refine_coarse(frame, start, self.cells)
            if not self._is_among(fit, others + found, SAME_POSE / 4):
                found += self._finish(fit, most)
        if found and PROMISING < (best := likeliest(found)).log_odds < _SURE / 2:
            pose = best.fit.pose  # it may not have arrived yet
            fit = (
                obj.refine_near(frame, pose)
                if self._bar
                else obj.refine_coarse(frame, pose, self.cells)
            )
            if not self._is_among(fit, found, _REPEAT):
                found += self._finish(fit, _SEEN_THROUGH)
        return [likeliest(found)] if found else []

    def _is_among(self, fit: Fit, others: list[Candidate], diameters: float) -> bool:
        poses = [each.fit.pose for each in others]
        return self.obj.outer_metric.least_distance(fit.pose, poses) < diameters

    def _finish(self, fit: Fit, most_seen_through: float) -> list[Candidate]:
        """Refine a fit finely and verify it, unless over that share of it is seen through."""
        obj, frame = self.obj, self.frame
        check = check_depth(frame.arrays, fit.view, fit.pose, obj.diameter)
        if check.seen_through > most_seen_through:
            return []
        if not check.is_hopeless:
            fit = obj.refine_fine(frame, fit.pose, self.cells)
        return [self._verified(fit)]

    def _verified(self, fit: Fit) -> Candidate:
        (found,), self._needs_reason = self.obj.verify(self.frame, [fit]), False
        return self.obj.settled(self.frame, found) if found.log_odds > _WORTH_SETTLING else found

    def _likely_flips(self, best: Candidate) -> list[np.ndarray]:
        """The near-symmetric poses that score well enough before they are refined."""
        obj, frame, cells = self.obj, self.frame, self.cells
        fits = [moved_on_mesh(best.fit, flip) for flip in obj.flips]
        if len(fits) > _FLIPS_VERIFIED:
            # The labels rank many flips more cheaply. Without them, all must be verified.
            labels = [obj.labels_on(frame, fit.pose, cells) for fit in fits]
            if ratios := [each.log_ratio for each in labels if each]:
                fits = [fits[index] for index in np.argsort(ratios)[-_FLIPS_VERIFIED:]]
        flipped = sorted(obj.verify(frame, fits), key=lambda each: -each.log_odds)
        least = best.log_odds - _FLIP_MARGIN
        return [each.fit.pose for each in flipped[:_FLIPS_REFINED] if each.log_odds > least]

    def _with_other_faces(self, found: Candidate) -> list[np.ndarray]:
        """If only a piece of one flat face shows, other poses that put a face there."""
        normals, pose = found.fit.view.normals[found.shown.indices], found.fit.pose
        if self.obj.aligner is None or not found.has_depth or found.visibility > _PARTLY_HIDDEN:
            return []
        sides = np.linalg.norm(self.obj.sides, axis=1)
        is_plate = sides.min() < _PLATE * sides.max()
        if is_plate or np.linalg.eigvalsh(normals.T @ normals)[-1] < _FLAT * len(normals):
            return []
        points = transform_points(pose, found.confirmed)
        areas = np.full(len(points), found.fit.view.area / len(found.fit.view.points))
        seed = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
        return self.obj.aligner.align(self.frame.arrays, points, areas, seed, _OTHER_FACES)

    def _is_worth_rolling(self, best: Candidate) -> bool:
        if not -np.inf < best.log_odds < _SURE / 2:
            return False
        if best.log_odds > PROMISING:
            return True
        # A wrongly rolled pose can look hopeless to the verifier, yet lie on the right cells.
        labels = self.obj.labels_on(self.frame, best.fit.pose, self.cells)
        return labels is None or labels.recognition(best.fit.view.area) > 0

    def _weighed_by_differences(self, group: list[Candidate]) -> list[Candidate]:
        """Close rivals, each less likely by as much as the places where they differ tell."""
        least = max((each.log_odds for each in group), default=0.0) - _CLOSE
        close = [each for each in group if each.log_odds > max(least, PROMISING)]
        if len(close) < 2:
            return group
        poses = np.array([each.fit.pose for each in close])
        renders = draw_together(self.frame.arrays, self.obj.surface.fine, poses)
        if self.frame.has_depth:
            evidence = _DEPTH_WEIGHT * log_likelihoods(pixel_costs(renders))
        else:
            evidence = _EDGE_WEIGHT * edge_evidence(self.frame.arrays, renders, np.zeros(2))
        logs = dict(zip(close, (evidence - evidence.max()).tolist()))
        return [
            replace(x, log_odds=x.log_odds + max(logs[x], -_CLOSE)) if x in logs else x
            for x in group
        ]

    def _weighed_by_labels(
        self, group: list[Candidate], known: Sequence[Candidate] = ()
    ) -> list[Candidate]:
        """Poses of one instance, each less likely by as much as the labels prefer another.

        The detector has learned this object's print and small features, and the verifier has not.
        If it knows the object's colours, recognising them also speaks for a pose.
        """
        obj, contenders = self.obj, [x for x in (*known, *group) if x.log_odds > PROMISING]
        if self.cells is None or not obj.uses_depth:  # a close-up has been weighed already
            return group
        labels = {
            x: own for x in contenders if (own := obj.labels_on(self.frame, x.fit.pose, self.cells))
        }
        most = max((own.log_ratio for own in labels.values()), default=0.0)

        def weighed(each: Candidate) -> Candidate:
            evidence = _LABELS_WEIGHT * (labels[each].log_ratio - most)
            if obj.surface.paint.colours.size:
                evidence += labels[each].recognition(each.fit.view.area)
            return replace(each, log_odds=each.log_odds + evidence)

        return [weighed(each) if each in labels else each for each in group]
