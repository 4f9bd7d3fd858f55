"""The `regions` method's proposals with depth: a group of rough poses for each likely instance."""

from collections.abc import Iterator, Sequence

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.propose.region_solver import MIN_OBJECTNESS, RegionSolver
from synpo_ros.geometry.vectors import dot, minus, row
from synpo_ros.jit import kernel

# In diameters.
_SEED_RADIUS, _REACH = 0.25, 0.8


@kernel
def _crowding(points: np.ndarray, weights: np.ndarray, diameter: float) -> np.ndarray:
    """For each point, the weight of those near it, by a sample of a few hundred."""
    totals, stride = np.zeros(len(points)), 1 + len(points) // 400
    for i in range(len(points)):
        for j in range(i % stride, len(points), stride):
            gap = minus(row(points, i), row(points, j))
            totals[i] += weights[j] * max((_REACH / 2 * diameter) ** 2 - dot(gap, gap), 0.0)
    return totals


class RegionProposer:
    def __init__(self, solver: RegionSolver) -> None:
        self._solver = solver

    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        """Seeds where sure cells lie thickest, until what is left could not start a pose."""
        assert cells is not None
        solver, sureness = self._solver, cells.sureness
        worth = sureness * cells.areas
        promise = sureness * _crowding(cells.points, worth * sureness, solver.diameter)
        left, taken_out = cells.objectness > MIN_OBJECTNESS, 0
        while True:
            for pose in explained[taken_out:]:
                left &= solver.match(cells, pose) < 0.002
            among, taken_out = np.flatnonzero(left), len(explained)
            if worth[among].sum() <= solver.least_support:
                return
            seed = cells.points[among[np.argmax(promise[among])]]
            gaps = np.linalg.norm(cells.points[among] - seed, axis=1) / solver.diameter
            within = np.flatnonzero(gaps < _REACH)
            nearby, used = among[within[np.argsort(gaps[within])]], gaps < _SEED_RADIUS
            if worth[nearby].sum() <= solver.least_support:
                used = gaps < _REACH / 2
            elif starts := solver.solve(cells, nearby, int(used.sum())):
                used = (gaps < _SEED_RADIUS / 3) | (solver.match(cells, starts[0])[among] > 0.002)
                yield starts
            else:
                yield []
            left[among[used]] = False
