"""From a method's poses on a data set to recall and precision, by BOP's rules."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from synpo_ros.datasets.bop import BopDataset, BopFrame, Label
from synpo_ros.errors import SynpoError
from synpo_ros.evaluation.metrics import STEPS, VSD_SLACK, Gauge, PoseErrors
from synpo_ros.evaluation.results import Answer, Estimate
from synpo_ros.geometry.camera import Camera

CORRECT_BELOW = 0.1  # diameters, for ADD and ADD-S
LEAST_VISIBILITY = 0.1  # below this, BOP asks for no pose

Metric = Callable[[PoseErrors], float]


@dataclass(frozen=True)
class Outcome:
    """One labelled instance that counts, and the pose that was matched with it, if any.

    Attributes:
        error: ADD, or ADD-S if the object is symmetric, in diameters; infinite without a pose.
    """

    frame: BopFrame
    label: Label
    estimate: Estimate | None
    errors: PoseErrors | None
    error: float

    @property
    def is_found(self) -> bool:
        return self.error < CORRECT_BELOW


@dataclass
class Tally:
    """The counts for one object, or for several together.

    Attributes:
        hits: By metric, how many instances were found at each of its thresholds.
        returned, right: How many poses the method gave, and how many of them fit a label.
    """

    outcomes: list[Outcome] = field(default_factory=list)
    hits: dict[str, np.ndarray] = field(default_factory=dict)
    returned: int = 0
    right: int = 0
    has_depth: bool = True

    def add(self, other: "Tally") -> None:
        self.outcomes += other.outcomes
        self.hits = {name: self.hits.get(name, 0) + count for name, count in other.hits.items()}
        self.returned += other.returned
        self.right += other.right
        self.has_depth &= other.has_depth

    def curve(self, metric: str) -> np.ndarray:
        """Recall at each of `THRESHOLDS[metric]`."""
        return self.hits[metric] / len(self.outcomes)

    def figures(self) -> dict[str, float | None]:
        """Shares from 0 to 1, and the median errors of the instances found. None is not known."""
        at_tenth = int(np.argmin(np.abs(THRESHOLDS["ADD"] - CORRECT_BELOW)))
        recalls = [float(self.curve(name).mean()) for name in ("VSD", "MSSD", "MSPD")]
        found = [x.errors for x in self.outcomes if x.errors is not None and x.is_found]
        return {
            "instances": len(self.outcomes),
            "found": len(found),
            **{name: float(self.curve(name)[at_tenth]) for name in ("ADD(-S)", "ADD", "ADD-S")},
            "5cm5deg": float(self.curve("5cm5deg")[0]),
            "VSD": recalls[0] if self.has_depth else None,
            "MSSD": recalls[1],
            "MSPD": recalls[2],
            "AR": sum(recalls) / 3 if self.has_depth else None,
            "precision": self.right / self.returned if self.returned else None,
            "cm": float(np.median([x.metres for x in found])) * 100 if found else None,
            "deg": float(np.median([x.degrees for x in found])) if found else None,
        }


THRESHOLDS = {
    **dict.fromkeys(("ADD(-S)", "ADD", "ADD-S"), np.arange(1, 51) / 100),
    "VSD": STEPS,
    "MSSD": STEPS,
    "MSPD": STEPS * 100,
    "5cm5deg": np.ones(1),
}


class Scorer:
    """Accumulates recall and precision from a method's poses, frame by frame.

    Args:
        object_ids: The objects to score.
        symmetric: Those that ADD(-S) scores with ADD-S. By default, those for which the data set
            lists a symmetry.
        min_visibility: Instances less visible are set aside, with any pose that is right for them.
        all_frames: Ignore the benchmark's list of targets.
    """

    def __init__(
        self,
        dataset: BopDataset,
        object_ids: Collection[int],
        symmetric: Collection[int] | None = None,
        min_visibility: float = LEAST_VISIBILITY,
        all_frames: bool = False,
    ) -> None:
        if not 0 <= min_visibility <= 1:
            raise SynpoError(f"min_visibility is {min_visibility}, but must be from 0 to 1")
        if unknown := {*object_ids, *(symmetric or ())} - set(dataset.objects):
            known = ", ".join(map(str, sorted(dataset.objects)))
            raise SynpoError(f"{dataset.root} has no object {min(unknown)}: its ids are {known}")
        self.dataset, self.min_visibility = dataset, min_visibility
        self._object_ids, self.targets = set(object_ids), None if all_frames else dataset.targets
        self.frames = [frame for frame in dataset.frames if self.sought(frame)]
        if not self.frames:
            raise SynpoError(
                f"no frame of {dataset.root / dataset.split} is labelled with object "
                f"{' or '.join(map(str, object_ids))}, at least {min_visibility:.0%} visible"
            )
        scored = sorted({key for frame in self.frames for key in self.sought(frame)})
        if symmetric is None:
            symmetric = [key for key in scored if len(dataset.objects[key].symmetries) > 1]
        self.symmetric = [key for key in scored if key in symmetric]
        self.gauges = {key: _make_gauge(dataset, key) for key in scored}
        self.tallies = {key: Tally() for key in scored}
        self.answers: dict[tuple[int, int], Answer] = {}

    def sought(self, frame: BopFrame) -> list[int]:
        """The objects with an instance that counts in this frame."""
        present = self._object_ids & {label.object_id for label in frame.labels}
        return [key for key in sorted(present) if self._split_labels(frame, key)[0]]

    def add(
        self, frame: BopFrame, answer: Answer, camera: Camera, depth: np.ndarray | None
    ) -> None:
        self.answers[frame.scene_id, frame.image_id] = answer
        for object_id in self.sought(frame):
            estimates = [found for found in answer.estimates if found.object_id == object_id]
            estimates.sort(key=lambda found: -found.score)
            self.tallies[object_id].add(self._score(frame, object_id, estimates, camera, depth))

    def total(self) -> Tally:
        total = Tally()
        for tally in self.tallies.values():
            total.add(tally)
        return total

    def _split_labels(self, frame: BopFrame, object_id: int) -> tuple[list[Label], list[Label]]:
        """The object's instances that count, and those that `min_visibility` sets aside."""
        labels = [label for label in frame.labels if label.object_id == object_id]
        labels.sort(key=lambda label: -label.visibility)
        if self.targets is not None:
            count = self.targets.get((frame.scene_id, frame.image_id), {}).get(object_id, 0)
            labels = labels[:count]
        else:
            least = min(self.min_visibility, LEAST_VISIBILITY)
            labels = [label for label in labels if label.visibility >= least]
        counted = sum(label.visibility >= self.min_visibility for label in labels)
        return labels[:counted], labels[counted:]

    def _score(
        self,
        frame: BopFrame,
        object_id: int,
        estimates: list[Estimate],
        camera: Camera,
        depth: np.ndarray | None,
    ) -> Tally:
        gauge, (counted, aside) = self.gauges[object_id], self._split_labels(frame, object_id)
        labels = counted + aside
        labels += [x for x in frame.labels if x.object_id == object_id and x not in labels]
        table = [[gauge.measure(e.pose, x.pose, camera, depth) for x in labels] for e in estimates]
        main: Metric = (lambda e: e.adds) if object_id in self.symmetric else (lambda e: e.add)
        right = _match(table, main, CORRECT_BELOW)

        # BOP takes as many poses as there are instances to find, the best scored first.
        excused = range(len(counted), len(counted) + len(aside))
        rows = [row for row in range(len(table)) if right.get(row) not in excused][: len(counted)]
        table = [table[row][: len(counted)] for row in rows]
        pairs = _match(table, main, CORRECT_BELOW)
        pairs = _match(table, lambda e: e.add, math.inf, pairs)  # to show what went wrong
        outcomes = [Outcome(frame, label, None, None, math.inf) for label in counted]
        for row, column in pairs.items():
            errors = table[row][column]
            outcomes[column] = Outcome(
                frame, counted[column], estimates[rows[row]], errors, main(errors)
            )
        return Tally(
            outcomes, _count_hits(table, main), len(estimates), len(right), depth is not None
        )


def _make_gauge(dataset: BopDataset, object_id: int) -> Gauge:
    entry = dataset.objects[object_id]
    slack = 0.005 if dataset.root.name == "itodd" else VSD_SLACK  # the benchmark's one exception
    return Gauge(dataset.scoring_mesh(object_id), entry.diameter, entry.symmetries, slack)


def _count_hits(table: Sequence[Sequence[PoseErrors]], main: Metric) -> dict[str, np.ndarray]:
    def hits(name: str, metric: Metric) -> np.ndarray:
        return np.array([len(_match(table, metric, limit)) for limit in THRESHOLDS[name]], float)

    def vsd(step: int) -> Metric:
        return lambda e: math.inf if e.vsd is None else e.vsd[step]

    metrics: dict[str, Metric] = {
        "ADD(-S)": main,
        "ADD": lambda e: e.add,
        "ADD-S": lambda e: e.adds,
        "MSSD": lambda e: e.mssd,
        "MSPD": lambda e: e.mspd,
        "5cm5deg": lambda e: max(e.metres / 0.05, e.degrees / 5),
    }
    counts = {name: hits(name, metric) for name, metric in metrics.items()}
    return counts | {"VSD": np.mean([hits("VSD", vsd(step)) for step in range(len(STEPS))], 0)}


def _match(
    table: Sequence[Sequence[PoseErrors]],
    metric: Metric,
    limit: float,
    earlier: dict[int, int] | None = None,
) -> dict[int, int]:
    """Each row (a pose) in turn takes the nearest free column (a label) strictly within `limit`."""
    pairs = dict(earlier or {})
    taken = set(pairs.values())
    for row, errors in enumerate(table):
        free = [(metric(e), column) for column, e in enumerate(errors) if column not in taken]
        if row not in pairs and free and min(free)[0] < limit:
            pairs[row] = min(free)[1]
            taken.add(pairs[row])
    return pairs
