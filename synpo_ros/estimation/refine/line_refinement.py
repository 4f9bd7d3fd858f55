"""Refinement in which a shipped network finds the model's edges and print in the image.

Contrast alone takes shadows and highlights for the outline, and blur makes bright things larger.
Without depth, half a pixel of that is a percent of the distance.
"""

from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays, project
from synpo_ros.estimation.common.least_squares import damped_equations
from synpo_ros.estimation.common.silhouette_prior import NO_PRIOR, SilhouettePrior, chance_seen
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.common.view import View, take_view
from synpo_ros.estimation.refine.line_features import line_features
from synpo_ros.estimation.refine.line_points import draw
from synpo_ros.estimation.refine.line_term import fit_to_lines, likelihoods, outline_agreement
from synpo_ros.estimation.refine.refinement import Fit
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.geometry.vectors import move, row
from synpo_ros.jit import kernel
from synpo_ros.networks.runtime import shipped_runner


class Round(NamedTuple):
    """One look at the image.

    Attributes:
        fine: Whether the fine mesh is drawn, rather than the rough one.
        spacing: Of the samples on a line, in diameters.
        widths: See `fit_to_lines`.
        trust: See `likelihoods`.
    """

    fine: bool
    spacing: float
    widths: tuple[float, ...]
    trust: float


# The close-up's silhouette is good at choosing among edges, but places them less exactly.
COARSE_ROUNDS = (
    Round(fine=False, spacing=1 / 60, widths=(3, 3, 2, 2, 1.3), trust=3.0),
    Round(fine=False, spacing=1 / 90, widths=(2, 2, 1.3, 1.3), trust=1.0),
)
FINE_ROUNDS = (Round(fine=True, spacing=1 / 140, widths=(2, 1.5, 1.2, 1.2), trust=1.0),)
_LEAST_STEP = 0.6  # pixels between samples
_POINTS = 200
_NO_POINTS = np.zeros((0, 3))
# A point counts as uncovered if the close-up gives the object this chance within this many of its
# pixels.
_MIN_CHANCE_SEEN, _NEAR_SEEN = 0.2, 7.0


@kernel
def _uncovered(arrays: FrameArrays, view: View, pose: np.ndarray, prior: SilhouettePrior) -> View:
    """Only the points that appear near where the close-up sees the object."""
    kept, reach = np.zeros(len(view.points), np.bool_), _NEAR_SEEN / prior.scale
    for i in range(len(kept)):
        x, y = project(arrays, move(pose, *row(view.points, i)))
        for across, down in (0.0, 0.0), (reach, 0.0), (-reach, 0.0), (0.0, reach), (0.0, -reach):
            kept[i] |= chance_seen(prior, x + across, y + down) > _MIN_CHANCE_SEEN
    return View(view.points[kept], view.normals[kept], view.edges, view.area)


def refine_by_lines(
    arrays: FrameArrays,
    surface: Surface,
    pose: np.ndarray,
    rounds: tuple[Round, ...],
    prior: SilhouettePrior = NO_PRIOR,
) -> Fit:
    """Run the rounds in turn, on a copy of `pose`. Depth, if there is any, pulls too."""
    pose, size = np.array(pose, np.float64, order="C"), surface.fine.diameter
    equations, agreement = damped_equations(size), 0.0
    matcher = shipped_runner("models/line_matcher.onnx", "line_matcher.LineMatcher")
    for fine, spacing, widths, trust in rounds:
        proxy = surface.fine if fine else surface.rough
        drawing = draw(proxy, surface.paint, pose)
        if not len((edges := drawing.points).points):
            break
        span = arrays.fx * size / transform_points(pose, proxy.centre)[2]
        step = max(float(spacing * span), _LEAST_STEP)
        features, pixels = line_features(arrays, proxy, drawing, pose, step, prior)
        logits = matcher(features[None, None])[0]
        chances = likelihoods(arrays, logits, edges, pixels, step, prior, trust)
        blurs = np.array(widths, float)
        view = View(_NO_POINTS, _NO_POINTS, edges, 0.0)
        if arrays.has_depth:
            view = take_view(proxy, pose, _POINTS, False)._replace(edges=edges)
        equations = fit_to_lines(arrays, proxy, view, pixels, chances, pose, step, blurs)
        if fine:
            alone = likelihoods(arrays, logits, edges, pixels, step, NO_PRIOR, trust)
            agreement = outline_agreement(arrays, edges, pixels, alone, pose, step)
    view = take_view(surface.rough, pose, _POINTS, False)
    if len(prior.silhouette):
        view = _uncovered(arrays, view, pose, prior)
    return Fit(pose, view, equations, np.zeros(2), agreement)
