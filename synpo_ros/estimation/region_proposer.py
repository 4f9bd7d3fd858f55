"""The `regions` method's proposals: one group of rough poses for each likely instance."""

from collections.abc import Iterator, Sequence

import numpy as np

from synpo_ros.estimation.cell_matching import SCALE_RANGE, match_cells
from synpo_ros.estimation.cells import Cells, label_around
from synpo_ros.estimation.frame import Frame
from synpo_ros.estimation.likeness import Likeness
from synpo_ros.estimation.ransac import hypothesise
from synpo_ros.estimation.surface import Surface
from synpo_ros.estimation.triples import dot, minus, row
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.jit import kernel
from synpo_ros.networks.model import Model
from synpo_ros.networks.region_table import RegionTable
from synpo_ros.networks.runtime import Runner

# As a share of the object's usual silhouette.
_MIN_SUPPORT = 0.12
_STARTS = 3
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
    def __init__(self, model: Model, network: Runner, surface: Surface, likeness: Likeness) -> None:
        self._table, self._network = RegionTable.from_arrays(model.arrays), network
        self._likeness, self._centre = likeness, surface.fine.centre
        self._least = _MIN_SUPPORT * surface.usual_area
        self._traced = likeness.diameter if model.settings.sensor == "rgb" else 0.0

    def match(self, cells: Cells, pose: np.ndarray, scale_range: float = SCALE_RANGE) -> np.ndarray:
        """See `match_cells`."""
        return match_cells(self._table, cells, pose, self._traced, scale_range)

    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        """Seeds where sure cells lie thickest, until what is left could not start a pose."""
        assert cells is not None
        sureness = cells.objectness * np.sqrt(cells.regions.max(1, initial=0))
        worth = sureness * cells.areas
        promise = sureness * _crowding(cells.points, worth * sureness, self._likeness.diameter)
        left, taken_out = cells.objectness > 0.25, 0
        while True:
            for pose in explained[taken_out:]:
                left &= self.match(cells, pose, np.inf) < (0 if self._traced else 0.002)
            among, taken_out = np.flatnonzero(left), len(explained)
            if worth[among].sum() <= self._least:
                return
            seed = among[np.argmax(promise[among])]
            nearby, gaps = self._around(cells, among, cells.points[seed])
            used = gaps < _SEED_RADIUS
            if worth[nearby].sum() <= self._least:
                used = gaps < _REACH / 2
            elif starts := self._starts(cells, nearby, int(used.sum())):
                used = (gaps < _SEED_RADIUS / 3) | (self.match(cells, starts[0])[among] > 0.002)
                yield starts
            else:
                yield []
            left[among[used]] = False

    def _around(
        self, cells: Cells, among: np.ndarray, seed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cells within reach of the seed, nearest first; and the gap of each of `among`."""
        gaps = np.linalg.norm(cells.points[among] - seed, axis=1) / self._likeness.diameter
        within = np.flatnonzero(gaps < _REACH)
        return among[within[np.argsort(gaps[within])]], gaps

    def _starts(self, cells: Cells, nearby: np.ndarray, near_seed: int) -> list[np.ndarray]:
        poses, supports = hypothesise(
            self._table,
            cells,
            nearby,
            near_seed,
            self._likeness.diameter,
            self._traced,
            self._least,
        )
        good = np.count_nonzero(supports >= max(self._least, 0.6 * supports.max()))
        return self._distinct(list(poses[np.argsort(-supports)[:good]]))

    def look_closer(self, frame: Frame, pose: np.ndarray) -> Cells:
        """Label again at the network's best scale, now that the distance is roughly known."""
        centre = transform_points(pose, self._centre)
        return label_around(frame, self._network, self._likeness.diameter, centre)

    def with_closer_starts(self, cells: Cells, starts: list[np.ndarray]) -> list[np.ndarray]:
        """Those that the cells from `look_closer` give, then the earlier ones."""
        centre = transform_points(starts[0], self._centre)
        nearby, _ = self._around(cells, np.flatnonzero(cells.objectness > 0.25), centre)
        closer = self._starts(cells, nearby, len(nearby)) if len(nearby) > 3 else []
        return self._distinct(closer[:2] + starts)

    def _distinct(self, poses: list[np.ndarray]) -> list[np.ndarray]:
        kept: list[np.ndarray] = []
        for pose in poses:
            if len(kept) < _STARTS and all(self._likeness.gap(pose, each) > 0.12 for each in kept):
                kept.append(pose)
        return kept
