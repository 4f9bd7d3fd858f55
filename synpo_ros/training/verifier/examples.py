"""Examples to learn from: what the refiner makes of starts in a scene, and what each really is."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.refine.line_refinement import (
    COARSE_ROUNDS,
    FINE_ROUNDS,
    refine_by_lines,
)
from synpo_ros.estimation.refine.refinement import COARSE_STAGES, FINE_STAGES, Fit, refine
from synpo_ros.estimation.verify.comparison import fill_comparison
from synpo_ros.estimation.verify.depth_check import check_depth
from synpo_ros.estimation.verify.uncertainty import fit_covariance
from synpo_ros.geometry.transforms import rotation_vector
from synpo_ros.networks.verifier_coding import SHAPE, Outcome
from synpo_ros.synthesis.backgrounds import Backgrounds
from synpo_ros.synthesis.tiles import Framing, Tile, render_tile
from synpo_ros.training.verifier.labels import label_pose, sample_labels
from synpo_ros.training.verifier.parts import Part, RealPart
from synpo_ros.training.verifier.shots import Shot, take_shot
from synpo_ros.training.verifier.starts import mistaken, start_near, start_on_clutter

# The verifier's inputs are stored as int8, times this.
INPUT_GAIN = 48.0
# The side of a tile, the spans of the object in it, and the share of such tiles.
_SIZES = (88, (34, 56), 0.3), (128, (56, 85), 0.37), (176, (85, 120), 0.22), (240, (120, 180), 0.11)
_SCENES, _SHOTS, _COPIES = 20, 4, 3
_LOOK_ALIKES, _WITHOUT_DEPTH, _TRACKED, _MISTAKEN = 0.27, 0.17, 0.35, 0.65

Row = tuple[np.ndarray, int, float, float, float, np.ndarray]  # one of each field of `Examples`


class Examples(NamedTuple):
    """One row for each.

    Attributes:
        comparisons: int8, the verifier's input times `INPUT_GAIN`.
        outcomes: The values of `Outcome`.
        sizes, shifts: As the verifier should give them; NaN where they mean nothing.
        distances: For right poses, the squared Mahalanobis distance of the truth; otherwise NaN.
        samples: float16, from `sample_labels`.
    """

    comparisons: np.ndarray
    outcomes: np.ndarray
    sizes: np.ndarray
    shifts: np.ndarray
    distances: np.ndarray
    samples: np.ndarray

    @classmethod
    def from_rows(cls, rows: list[Row]) -> "Examples":
        return cls(*map(np.array, zip(*rows, strict=True)))

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@cache
def backgrounds(side: int) -> Backgrounds:
    return Backgrounds("", side, side)


def _starts(
    rng: np.random.Generator, part: Part, tile: Tile, only_near: bool
) -> Iterator[np.ndarray]:
    """The true poses of a few copies that show, mistakes about them, and poses on clutter."""
    shown = np.bincount(tile.copies[tile.copies >= 0], minlength=len(tile.poses)) ** 2.0
    shown *= shown > (0.12 * part.surface.usual_area * tile.aim[2] ** 2) ** 2
    count = min(int(np.count_nonzero(shown)), _COPIES)
    for copy in rng.choice(len(shown), count, False, shown / shown.sum()) if count else ():
        yield tile.poses[copy]
        if not only_near and rng.random() < _MISTAKEN:
            yield mistaken(rng, part, tile.poses[copy])
    if only_near:
        return
    for _ in range(int(rng.random() < 0.35) if count else 3):
        if (start := start_on_clutter(rng, part, tile)) is not None:
            yield start


def random_fits(
    rng: np.random.Generator, part: Part, shot: Shot, only_near: bool = False
) -> Iterator[Fit]:
    """Refined poses that the cheap check lets through to the verifier."""
    arrays, surface = shot.arrays, part.surface
    for start in _starts(rng, part, shot.tile, only_near):
        is_tracked = rng.random() < _TRACKED
        pose = start_near(rng, start, 0.15 if is_tracked else 1 if arrays.has_depth else 0.35)
        if arrays.has_depth:
            stages = COARSE_STAGES[-1:] if is_tracked else COARSE_STAGES
            fit = refine(arrays, surface, pose, stages + FINE_STAGES)
        else:
            rounds = FINE_ROUNDS if is_tracked else COARSE_ROUNDS + FINE_ROUNDS
            fit = refine_by_lines(arrays, surface, pose, rounds)
        if not check_depth(shot.arrays, fit.view, fit.pose, 1.0).is_hopeless:
            yield fit


def _squared_distance(part: Part, shot: Shot, fit: Fit, truth: np.ndarray) -> float:
    pose, with_depth = fit.pose, shot.arrays.has_depth
    covariance = fit_covariance(fit, pose[:3, 3], 1.0, shot.arrays.fx, with_depth)
    for axis in part.symmetry.axes @ pose[:3, :3].T:
        covariance[3:, 3:] += np.outer(axis, axis)
    turn = rotation_vector(truth[:3, :3] @ pose[:3, :3].T)
    error = np.concatenate([truth[:3, 3] - pose[:3, 3], turn])
    return float(error @ np.linalg.solve(covariance, error))


def shot_rows(part: Part, real: RealPart, shot: Shot, fits: Iterable[Fit]) -> Iterator[Row]:
    """An example for each distinct fit that has a label."""
    done: list[np.ndarray] = []
    for fit in fits:
        if any(np.abs(fit.pose - pose).max() < 0.015 for pose in done):
            continue
        done.append(fit.pose)
        if (label := label_pose(part, real, shot, fit.pose, fit.view.area)) is None:
            continue
        comparison = np.zeros(SHAPE, np.float32)
        fill_comparison(comparison[0], shot.arrays, part.surface, fit.pose, fit.offset)
        outcome, truth = label
        is_measured = shot.arrays.has_depth and not shot.is_flat
        yield (
            np.clip(np.rint(comparison * INPUT_GAIN), -127, 127).astype(np.int8),
            outcome,
            real.size if is_measured and outcome in (Outcome.RIGHT, Outcome.RESIZED) else np.nan,
            shot.shift
            if is_measured and outcome in (Outcome.RIGHT, Outcome.MISALIGNED)
            else np.nan,
            np.nan if truth is None else _squared_distance(part, shot, fit, truth),
            sample_labels(part, shot, fit.pose).astype(np.float16),
        )


def shape_examples(number: int) -> Examples:
    """About 220 examples of the catalogue's shape of that number; always the same ones."""
    rng, part = np.random.default_rng([13, number]), Part(number)
    rows: list[Row] = []
    true_parts = [part.true_part(rng) for _ in range(3)]
    for scene in range(_SCENES):
        real = part.look_alike(rng) if rng.random() < _LOOK_ALIKES else true_parts[scene % 3]
        side, spans, _ = _SIZES[rng.choice(len(_SIZES), p=[size[2] for size in _SIZES])]
        framing = Framing(side, spans, (0.45, 0.55), 0.1, 0.7 if part.is_machined else 0.15)
        tile = render_tile(rng, real.subject, framing, backgrounds(framing.drawn_side))
        for _ in range(_SHOTS):
            shot = take_shot(rng, tile, with_depth=rng.random() > _WITHOUT_DEPTH)
            rows += shot_rows(part, real, shot, random_fits(rng, part, shot))
    return Examples.from_rows(rows)
