"""From evidence to the odds that a pose is right."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.verify.evidence import DepthEvidence, EdgeEvidence
from synpo_ros.networks.region_table import REGIONS


class Clue(NamedTuple):
    """One term of the log odds.

    Attributes:
        needs: What it is measured with: "colour", "depth" or the network's "labels"; or
            "close_up", for the labels of one, which stand in for depth.
        usual: Its value for a typical right pose.
        weight: Its weight before a model is calibrated.
        complaint: What it means when the term is what sinks a pose.
    """

    needs: str
    usual: float
    weight: float
    complaint: str


CLUES = {
    "confirmed": Clue("depth", -0.2, 2.5, "too little of its surface is in the depth image"),
    "closeness": Clue("depth", 0.75, 8.0, "the depth does not follow its surface"),
    "seen_through": Clue("depth", 0.1, -12.0, "the camera sees through where it would be"),
    "buried": Clue("depth", 0.1, -6.0, "it would be partly inside another surface"),
    "stepped": Clue("depth", 0.93, 14.0, "the depth does not step at its outline"),
    "missing": Clue("depth", 0.12, -8.0, "parts of its outline are not in the frame"),
    "drawn": Clue("colour", 0.65, 8.0, "its outline does not lie on the image's edges"),
    "ridges": Clue("colour", 0.05, 8.0, "its ridgelines do not lie on the image's edges"),
    "pattern": Clue("colour", 0.1, 8.0, "its pattern of colours does not match"),
    "hue": Clue("colour", 0.15, -6.0, "its colour does not match"),
    "recognised": Clue("labels", 0.85, 4.0, "the network does not see the object there"),
    "agreement": Clue("labels", 2.3, 2.5, "the network sees other parts of the object there"),
    "size": Clue("close_up", math.log(48), 3.0, "too little of it is in the image to be sure of"),
    "conviction": Clue("close_up", 0.86, 5.0, "the network doubts that it is the object"),
    "outlined": Clue("close_up", 0.55, 14.0, "the network sees another outline there"),
}
# What is at hand to judge with. Each set has its own weights.
MEANS = (
    {"colour"},
    {"colour", "depth"},
    {"colour", "depth", "labels"},
    {"colour", "labels", "close_up"},
)
_USUAL = np.array([clue.usual for clue in CLUES.values()])
_USUAL_LOG_ODDS = 4.0, 4.0, 4.0, -0.8
# With a close-up, these have mostly been counted already. Refinement finds edges in any clutter.
_WITH_CLOSE_UP = {"drawn": 0.0, "ridges": 10.0, "pattern": 3.0, "recognised": 3.0, "agreement": 1.5}


def prior_weights() -> np.ndarray:
    """(means, 1 + clues): the log odds of a typical right pose, then each clue's weight."""
    rows = []
    for means, usual in zip(MEANS, _USUAL_LOG_ODDS, strict=True):
        weights = {name: clue.weight * (clue.needs in means) for name, clue in CLUES.items()}
        rows.append([usual, *(weights | (_WITH_CLOSE_UP if "close_up" in means else {})).values()])
    return np.array(rows)


class LabelEvidence(NamedTuple):
    """What the network says of a pose.

    Attributes:
        area: In which it sees the object, of the pose's silhouette, in squared diameters.
        agreement: How well its regions there agree.
        conviction, outlined: For a close-up: the usual objectness, and from `weigh_silhouette`.
    """

    area: float = 0.0
    agreement: float = 0.0
    conviction: float = 0.0
    outlined: float = 0.0


NO_LABELS = LabelEvidence()


def weigh_labels(cells: Cells, chances: np.ndarray) -> LabelEvidence:
    """`chances` is from `match_cells`."""
    on = np.flatnonzero(chances >= 0)
    weights = cells.areas[on] * cells.objectness[on]
    total = weights.sum() + 1e-9
    return LabelEvidence(total, weights @ np.log(REGIONS * chances[on] + 0.1) / total)


def gather_clues(
    depth: DepthEvidence,
    edges: EdgeEvidence,
    colour: tuple[float, float],
    labels: LabelEvidence,
    area: float,
    span: float,
) -> np.ndarray:
    """A 1, then how far each of `CLUES` is from its usual value.

    Args:
        area: Of the pose's silhouette, in squared diameters.
        span: Its diameter in pixels.
    """
    values = (
        math.log(depth.confirmed + 0.01),
        depth.closeness,
        math.sqrt(depth.seen_through),
        math.sqrt(depth.buried),
        edges.stepped,
        edges.missing,
        edges.drawn,
        edges.ridges,
        *colour,
        min(labels.area / (area * depth.confirmed + 1e-9), 1.0),
        labels.agreement,
        # A frame has far more places for something small to match by chance.
        math.log(min(span * math.sqrt(area), 70.0) * depth.visible**2 + 1),
        labels.conviction,
        labels.outlined,
    )
    return np.concatenate([[1.0], values - _USUAL])


def main_complaint(clues: np.ndarray, weights: np.ndarray) -> str:
    return list(CLUES.values())[int(np.argmin((clues * weights)[1:]))].complaint
