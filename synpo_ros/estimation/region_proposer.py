"""The `regions` method's proposals: one group of rough poses for each likely instance."""

from collections.abc import Iterator

import numpy as np

from synpo_ros.estimation.cells import Cells
from synpo_ros.estimation.frame import Frame
from synpo_ros.estimation.likeness import Likeness
from synpo_ros.estimation.ransac import hypothesise, match_cells
from synpo_ros.networks.region_table import RegionTable

# As a share of the object's usual silhouette.
_MIN_SUPPORT = 0.09
_STARTS = 3
# In diameters.
_SEED_RADIUS, _REACH = 0.25, 0.8


class RegionProposer:
    def __init__(self, table: RegionTable, likeness: Likeness, usual_area: float) -> None:
        self._table, self._likeness = table, likeness
        self._least = _MIN_SUPPORT * usual_area

    def candidates(self, frame: Frame, cells: Cells | None) -> Iterator[list[np.ndarray]]:
        """Takes the surest cell that is left as a seed, until none could start a pose."""
        assert cells is not None
        size = self._likeness.diameter
        sureness = cells.objectness * np.sqrt(cells.regions.max(1, initial=0))
        worth = sureness * cells.areas
        left = np.flatnonzero(cells.objectness > 0.25)
        while worth[left].sum() > self._least:
            seed = cells.points[left[np.argmax(sureness[left])]]
            gaps = np.linalg.norm(cells.points[left] - seed, axis=1) / size
            within = np.flatnonzero(gaps < _REACH)
            nearby = left[within[np.argsort(gaps[within])]]
            used = gaps < _SEED_RADIUS
            if worth[nearby].sum() <= self._least:
                used = gaps < _REACH / 2
            elif starts := self._starts(cells, nearby, int(used.sum())):
                yield starts
                used = (gaps < _SEED_RADIUS / 3) | (
                    match_cells(self._table, cells, starts[0])[left] > 0.002
                )
            left = left[~used]

    def _starts(self, cells: Cells, nearby: np.ndarray, near_seed: int) -> list[np.ndarray]:
        poses, supports = hypothesise(
            self._table, cells, nearby, near_seed, self._likeness.diameter
        )
        starts: list[np.ndarray] = []
        for index in np.argsort(-supports):
            if supports[index] < max(self._least, 0.6 * supports.max()) or len(starts) == _STARTS:
                break
            if all(self._likeness.gap(poses[index], start) > 0.12 for start in starts):
                starts.append(poses[index])
        return starts
