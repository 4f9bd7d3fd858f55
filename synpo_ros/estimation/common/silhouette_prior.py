"""The close-up network's segmentation, which guides refinement without depth.

Without depth, only the network can tell where the object ends and what covers it.
"""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame_arrays import bilinear
from synpo_ros.jit import helper
from synpo_ros.networks.scales import CELL, SILHOUETTE_SHIFT

# Neighbouring pixels err together, so each logit is capped and counts only in part.
_MAX_LOGIT, _LOGIT_WEIGHT = 3.0, 0.3
# Taken off the objectness logit: an occluder's edge does more harm than a lost edge point.
_VISIBILITY_BIAS = 0.7


class SilhouettePrior(NamedTuple):
    """Logits from one close-up. The frame's pixel (x, y) is at `scale * (x, y) + shift` in it.

    Attributes:
        silhouette: For each pixel, the logit of the object being there, covered or not.
        objectness: For each cell, the logit of the object being visible there.
    """

    silhouette: np.ndarray
    objectness: np.ndarray
    scale: float
    shift: tuple[float, float]


_EMPTY = np.zeros((0, 0), np.float32)
NO_PRIOR = SilhouettePrior(_EMPTY, _EMPTY, 0.0, (0.0, 0.0))


@helper
def _in_close_up(prior: SilhouettePrior, x: float, y: float) -> tuple[float, float]:
    return prior.scale * x + prior.shift[0], prior.scale * y + prior.shift[1]


@helper
def silhouette_at(prior: SilhouettePrior, x: float, y: float) -> float:
    """The silhouette's logit at a pixel of the frame."""
    x, y = _in_close_up(prior, x, y)
    return bilinear(prior.silhouette, x + SILHOUETTE_SHIFT, y + SILHOUETTE_SHIFT, ())


@helper
def inside_odds(prior: SilhouettePrior, x: float, y: float, length: float) -> float:
    """The odds that a piece of a search line, `length` pixels long, is inside the silhouette."""
    logit = min(max(silhouette_at(prior, x, y), -_MAX_LOGIT), _MAX_LOGIT)
    return math.exp(_LOGIT_WEIGHT * length * prior.scale * logit)


@helper
def chance_seen(prior: SilhouettePrior, x: float, y: float) -> float:
    """A deliberately low estimate of the chance that a pixel of the frame shows the object."""
    x, y = _in_close_up(prior, x, y)
    return 1 / (1 + math.exp(_VISIBILITY_BIAS - bilinear(prior.objectness, x / CELL, y / CELL, ())))
