"""The one refiner: a depth term and an edge term on the surface that is visible."""

from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays, depth_tolerance, project, shifted
from synpo_ros.estimation.common.least_squares import damped_system, take_step
from synpo_ros.estimation.common.silhouette_prior import NO_PRIOR, SilhouettePrior, chance_seen
from synpo_ros.estimation.common.surface import ProxyMesh, Surface
from synpo_ros.estimation.common.view import View, take_view
from synpo_ros.estimation.refine.depth_term import add_depth_term
from synpo_ros.estimation.refine.edge_term import REACH, add_edge_term, match_edges
from synpo_ros.geometry.vectors import move
from synpo_ros.jit import kernel


class Stage(NamedTuple):
    """Some Gauss-Newton steps on one view. Visibility is found anew for each stage.

    Attributes:
        fine: Whether the fine hull is drawn.
        points: How many surface points.
        depth_reach: How far a reading may be from its point, in diameters.
        window: See `add_depth_term`.
        edge_reach: How far an edge is sought, in diameters; 0 leaves the edge term out.
        rounds: The most times that edges are matched; each is followed by two steps.
    """

    fine: bool
    points: int
    depth_reach: float
    window: int
    edge_reach: float
    rounds: int


APPROACH = (
    Stage(False, 100, 0.2, 2, 0.0, 2),
    Stage(False, 100, 0.14, 2, 0.0, 2),
    Stage(False, 150, 0.08, 1, 0.08, 2),
)
APPROACH_WITHOUT_DEPTH = tuple(Stage(False, 100, 0.0, 0, reach, 3) for reach in (0.11, 0.06))
SETTLE = (Stage(True, 300, 0.04, 0, 0.04, 2),)
_NEAR_SEEN = 7.0  # pixels of a close-up


class Fit(NamedTuple):
    """A refined pose, the view it was last fitted on, and that step's (6, 7) system.

    `offset` is how many pixels the colour image seems to be from the depth, across and down.
    """

    pose: np.ndarray
    view: View
    system: np.ndarray
    offset: np.ndarray


@kernel
def edge_step(pictures: FrameArrays, distance: float, reach: float) -> float:
    """Pixels between the samples of a line that reaches `reach` metres at that distance."""
    return max(reach * pictures.fx / distance / REACH, 1.0)


@kernel
def _uncovered(
    pictures: FrameArrays, samples: np.ndarray, pose: np.ndarray, guide: SilhouettePrior
) -> np.ndarray:
    """The rows of `samples` whose points appear near where the network sees the object."""
    kept, reach = np.zeros(len(samples), np.bool_), _NEAR_SEEN / guide.placing[0]
    for i in range(len(samples)):
        x, y = project(pictures, move(pose, samples[i, 0], samples[i, 1], samples[i, 2]))
        for across, down in (0.0, 0.0), (reach, 0.0), (-reach, 0.0), (0.0, reach), (0.0, -reach):
            kept[i] |= chance_seen(guide, x + across, y + down) > 0.2
    return samples[kept]


@kernel
def _run_stage(
    pictures: FrameArrays,
    hull: ProxyMesh,
    pose: np.ndarray,
    stage: Stage,
    guide: SilhouettePrior,
    offset: np.ndarray,
) -> tuple[View, np.ndarray]:
    view = take_view(hull, pose, stage.points, stage.edge_reach > 0)
    if len(guide.silhouette):
        points = _uncovered(pictures, view.points, pose, guide)
        view = View(points, _uncovered(pictures, view.edges, pose, guide), view.area)
    size, system = hull.diameter, damped_system(hull.diameter)
    for _ in range(stage.rounds if len(view.points) else 0):
        distance = move(pose, hull.centre[0], hull.centre[1], hull.centre[2])[2]
        reach = max(stage.depth_reach * size, 2 * depth_tolerance(pictures, distance, size))
        step = edge_step(pictures, distance, stage.edge_reach * size)
        matches = match_edges(
            shifted(pictures, offset), view.edges, pose, step, reach + 0.05 * size, guide
        )
        moved = 0.0
        for _ in range(2):
            centre = move(pose, hull.centre[0], hull.centre[1], hull.centre[2])
            system = damped_system(size)
            if len(pictures.depth):
                add_depth_term(system, pictures, view.points, pose, centre, reach, stage.window)
            add_edge_term(system, pictures, view.edges, matches, pose, centre, step, offset)
            moved += take_step(system, pose, centre)
        if moved < 1.0:
            break
    return view, system


def refine(
    pictures: FrameArrays,
    surface: Surface,
    pose: np.ndarray,
    stages: tuple[Stage, ...],
    guide: SilhouettePrior = NO_PRIOR,
) -> Fit:
    pose, offset = np.array(pose, np.float64, order="C"), np.zeros(2)
    for stage in stages:
        hull = surface.fine if stage.fine else surface.rough
        view, system = _run_stage(pictures, hull, pose, stage, guide, offset)
    return Fit(pose, view, system, offset)
