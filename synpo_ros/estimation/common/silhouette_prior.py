"""Without depth, only the network can tell where the object ends and what covers it."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.jit import helper
from synpo_ros.networks.scales import CELL, SILHOUETTE_SHIFT

# Neighbouring pixels err together, so each logit is capped and counts only in part.
_SUREST, _TRUST = 3.0, 0.3
_CAUTION = 0.7


class SilhouettePrior(NamedTuple):
    """Logits from one close-up.

    Attributes:
        silhouette: For each pixel, of the whole object being there, covered or not.
        objectness: For each cell, of the object being seen.
        placing: The scale, then the column and row, that take a pixel of the frame to one of these.
    """

    silhouette: np.ndarray
    objectness: np.ndarray
    placing: np.ndarray


NO_PRIOR = SilhouettePrior(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32), np.zeros(3))


@helper
def _interpolated(grid: np.ndarray, x: float, y: float) -> float:
    x, y = min(max(x, 0.0), grid.shape[1] - 1.001), min(max(y, 0.0), grid.shape[0] - 1.001)
    left, top = int(x), int(y)
    x, y = x - left, y - top
    upper = (1 - x) * grid[top, left] + x * grid[top, left + 1]
    lower = (1 - x) * grid[top + 1, left] + x * grid[top + 1, left + 1]
    return (1 - y) * upper + y * lower


@helper
def silhouette_at(guide: SilhouettePrior, x: float, y: float) -> float:
    scale, across, down = guide.placing[0], guide.placing[1], guide.placing[2]
    x, y = scale * x + across + SILHOUETTE_SHIFT, scale * y + down + SILHOUETTE_SHIFT
    return _interpolated(guide.silhouette, x, y)


@helper
def inside_odds(guide: SilhouettePrior, x: float, y: float, length: float) -> float:
    """That a piece of a line, `length` pixels of the frame long, is within the silhouette."""
    logit = min(max(silhouette_at(guide, x, y), -_SUREST), _SUREST)
    return math.exp(_TRUST * length * guide.placing[0] * logit)


@helper
def chance_seen(guide: SilhouettePrior, x: float, y: float) -> float:
    """On the cautious side."""
    scale, across, down = guide.placing[0], guide.placing[1], guide.placing[2]
    logit = _interpolated(guide.objectness, (scale * x + across) / CELL, (scale * y + down) / CELL)
    return 1 / (1 + math.exp(_CAUTION - logit))
