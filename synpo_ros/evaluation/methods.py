"""Runs trained models on a data set's frames, for scoring."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from synpo_ros.datasets.bop import BopDataset
from synpo_ros.datasets.identify import identify, object_to_mesh
from synpo_ros.errors import SynpoError
from synpo_ros.estimation.estimator import Estimator
from synpo_ros.evaluation.results import Answer, Estimate
from synpo_ros.geometry.camera import Camera
from synpo_ros.settings import Settings


class ModelMethod:
    """An estimator whose results use a data set's object ids and object frames.

    Args:
        models: Each file, and its object id or None to have it worked out.

    Attributes:
        names: The models' names by object id.
    """

    def __init__(
        self, models: Sequence[tuple[Path, int | None]], dataset: BopDataset, settings: Settings
    ) -> None:
        self._estimator = Estimator([path for path, _ in models], settings)
        self.names: dict[int, str] = {}
        self._objects: dict[str, tuple[int, np.ndarray]] = {}
        self._warm: set[int] = set()
        for (path, given), (name, model) in zip(
            models, self._estimator.models.items(), strict=True
        ):
            key = identify(name, model.mesh, dataset) if given is None else given
            if key not in dataset.objects:
                raise SynpoError(f"{dataset.root} has no object {key}, which {path} is said to be")
            if key in self.names:
                raise SynpoError(f"{self.names[key]} and {name} are both object {key}: pass one")
            self.names[key] = name
            self._objects[name] = key, object_to_mesh(name, model.mesh, dataset.objects[key])

    def answer(
        self, object_ids: Collection[int], rgb: np.ndarray, camera: Camera, depth: np.ndarray | None
    ) -> Answer:
        """Seek these objects. As in BOP, a method is told which are present, and nothing else."""
        names = [self.names[key] for key in object_ids]
        if not self._warm.issuperset(object_ids):  # keep the loading of kernels out of the timing
            self._estimator.estimate(rgb, camera, depth, names=names)
            self._warm.update(object_ids)
        start = time.perf_counter()
        detections = self._estimator.estimate(rgb, camera, depth, names=names)
        seconds = time.perf_counter() - start
        estimates = []
        for found in detections:
            key, object_to_own = self._objects[found.name]
            estimates.append(Estimate(key, found.pose @ object_to_own, float(found.score)))
        return Answer(estimates, seconds)
