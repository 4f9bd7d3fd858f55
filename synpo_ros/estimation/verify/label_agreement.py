"""How well a model's own network agrees with a pose. The verifier knows no object; this does."""

from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.networks.region_table import REGIONS

# Clutter seldom agrees better than this over a whole silhouette. Twice as much earns the most.
_CLUTTER_AGREEMENT, _MOST_RECOGNITION = 1.0, 1.5


class LabelAgreement(NamedTuple):
    """Of the cells that lie on the object at some pose.

    Attributes:
        area: In which the network sees the object, in squared diameters.
        log_ratio: The mean logarithm of how much likelier than chance it finds the pose's regions.
    """

    area: float
    log_ratio: float

    def recognition(self, silhouette: float) -> float:
        """Log odds for a pose with a silhouette of that area, by agreement beyond clutter's."""
        agreement = self.log_ratio * min(self.area / silhouette, 1.0)
        return _MOST_RECOGNITION * min(max(agreement - _CLUTTER_AGREEMENT, 0.0), 1.0)


def label_agreement(cells: Cells, chances: np.ndarray) -> LabelAgreement:
    """`chances` is from `match_cells`."""
    on = np.flatnonzero(chances >= 0)
    weights = cells.areas[on] * cells.objectness[on]
    total = weights.sum() + 1e-9
    log_ratio = weights @ np.log(REGIONS * chances[on] + 0.1) / total
    return LabelAgreement(float(total), float(log_ratio))
