"""The `regions` method's proposals with depth: a group of rough poses for each likely instance."""

from collections.abc import Iterator, Sequence

import numpy as np

from synpo_ros.estimation.common.cells import Cells, cells_near, density
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect.colour_labeller import ColourLabeller
from synpo_ros.estimation.propose.bars import Bar, lay_bar
from synpo_ros.estimation.propose.close_up_proposer import CloseUpProposer
from synpo_ros.estimation.propose.proposer import Proposer, ProposerInputs
from synpo_ros.estimation.propose.region_solver import MIN_OBJECTNESS, RegionSolver

# In diameters: cells within the first distance of a seed are probably on its instance, and cells
# within the second may be.
_SEED_RADIUS, _REACH = 0.25, 0.8
# A pose explains a cell if the network gives the pose's region there at least this chance.
_EXPLAINED_CHANCE = 0.002
_ROUND_TURNS = 6  # with this many symmetries, refinement finds a bar's roll from any start


class RegionProposer:
    patience = 3

    def __init__(self, solver: RegionSolver, bar: Bar | None, is_round: bool) -> None:
        self._solver, self._bar, self._is_round = solver, bar, is_round

    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        """Propose where sure cells are densest, wherever enough are left to start a pose."""
        assert cells is not None
        sureness, diameter = cells.sureness, self._solver.diameter
        priority = sureness * density(cells.points, sureness**2 * cells.areas, diameter)
        yield from self._sweep(frame, cells, priority, explained)
        if self._bar and explained:
            # A seed where bars cross gives a wrong direction, and uses up its neighbours.
            yield from self._sweep(frame, cells, priority, explained)

    def _sweep(
        self, frame: Frame, cells: Cells, priority: np.ndarray, explained: Sequence[np.ndarray]
    ) -> Iterator[list[np.ndarray]]:
        """Once over the cells that are not explained. Each seed's `priority` is set to 0."""
        solver, worth = self._solver, cells.sureness * cells.areas
        left, taken_out = cells.objectness > MIN_OBJECTNESS, 0
        for chosen in np.argsort(-priority).tolist():
            while taken_out < len(explained):
                left &= solver.match(cells, explained[taken_out]) < _EXPLAINED_CHANCE
                taken_out += 1
            if not left[chosen]:
                continue
            seed, priority[chosen] = cells.points[chosen], 0
            among, gaps = cells_near(cells.points, left, seed, _REACH, solver.diameter)
            nearby, used = among[np.argsort(gaps)], gaps < _SEED_RADIUS
            near_seed = int(used.sum())
            if worth[nearby].sum() <= solver.least_support:
                used = gaps < _REACH / 2
            elif self._bar:
                laid = lay_bar(frame.arrays, self._bar, seed, solver.diameter)
                used = (solver.match(cells, laid)[among] >= 0) & used | (gaps < _SEED_RADIUS / 3)
                # Only the labels can tell how a bar that is not round is rolled.
                yield [laid, *([] if self._is_round else solver.solve(cells, nearby, near_seed))]
            elif starts := solver.solve(cells, nearby, near_seed):
                left &= solver.match(cells, starts[0]) <= _EXPLAINED_CHANCE
                used = gaps < _SEED_RADIUS / 3
                yield starts
            else:
                yield []
            left[among[used]] = False


def make_proposer(inputs: ProposerInputs) -> Proposer:
    solver = RegionSolver(inputs.model, inputs.surface, inputs.pose_metric)
    if isinstance(inputs.labeller, ColourLabeller):
        return CloseUpProposer(solver, inputs.labeller)
    is_round = len(inputs.model.learned_symmetry.transforms()) >= _ROUND_TURNS
    return RegionProposer(solver, inputs.bar, is_round)
