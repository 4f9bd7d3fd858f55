"""Each network's own task, continued on labelled frames mixed half and half with renders.

The renders keep a network from forgetting the views that the frames lack.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from synpo_ros.geometry.transforms import transform_points
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.methods import load, method_of
from synpo_ros.networks.edges_coding import Variant as EdgesVariant
from synpo_ros.networks.export import restore_module
from synpo_ros.networks.model import Model
from synpo_ros.networks.synponet_coding import Variant as SynpoNetVariant
from synpo_ros.synthesis.edge_views import LabelledView
from synpo_ros.synthesis.subject import Subject
from synpo_ros.training.edges.method import RenderedViews, schedule_for
from synpo_ros.training.edges.task import EdgesTask
from synpo_ros.training.loop import TrainingTask
from synpo_ros.training.regions.labels import RegionLabels
from synpo_ros.training.regions.method import make_task, tile_source
from synpo_ros.training.regions.recipes import Recipe
from synpo_ros.training.regions.stored_tiles import Instance, StoredTiles
from synpo_ros.training.regions.tile_batches import TileSource
from synpo_ros.training.regions.tile_task import RATE, TileTask
from synpo_ros.training.synponet.task import SCHEDULES, SynpoNetTask

RATE_FACTOR = 0.1  # on the method's full learning rate
_KEPT_VIEWS = 2000

Example = TypeVar("Example")
Source = Callable[[np.random.Generator], Example]


def continued_task(
    network: str, model: Model, instances: Sequence[Instance], samples: int, seed: int
) -> TrainingTask:
    """The task for `model.networks[network]`, which starts from the stored weights."""
    settings = replace(model.settings, samples=samples, seed=seed, backgrounds="", data="")
    model = replace(model, settings=settings)
    return load(method_of(network).finetuner)(network, model, instances)


def _mixed(first: Source[Example], second: Source[Example]) -> Source[Example]:
    return lambda rng: (first if rng.random() < 0.5 else second)(rng)


def regions_task(name: str, model: Model, instances: Sequence[Instance]) -> TileTask:
    def tiles(model: Model, recipe: Recipe, subject: Subject) -> TileSource:
        stored = StoredTiles(model.mesh, instances, recipe.framing, model.settings.sensor)
        return _mixed(stored, tile_source(model, recipe, subject))

    network, labels = (
        restore_module(model.networks[name]),
        RegionLabels(model.mesh, model.learned_symmetry),
    )
    return make_task(
        name, network, model, labels, model.settings.samples, tiles, RATE_FACTOR * RATE
    )


def edges_task(name: str, model: Model, instances: Sequence[Instance]) -> EdgesTask:
    variant, schedule = EdgesVariant(**model.info["edges"]), schedule_for(model.settings)

    @lru_cache(_KEPT_VIEWS)
    def view(index: int) -> LabelledView:
        instance = instances[index]
        rgb, camera, _ = instance.read()
        zoom, seen = variant.look(rgb, camera, instance.mask(model.mesh))
        return LabelledView(seen, zoom.from_optical(instance.pose))

    rendered = RenderedViews(model.mesh, model.settings)
    views = _mixed(lambda rng: view(int(rng.integers(len(instances)))), rendered)
    schedule = replace(schedule, rate=RATE_FACTOR * schedule.rate)
    task = EdgesTask(model.mesh, model.symmetry, views, variant, schedule, model.settings.seed)
    task.network = restore_module(model.networks[name])
    return task


def synponet_task(name: str, model: Model, instances: Sequence[Instance]) -> SynpoNetTask:
    return _SynpoNetTask(name, model, instances)


class _SynpoNetTask(SynpoNetTask):
    def __init__(self, name: str, model: Model, instances: Sequence[Instance]) -> None:
        schedule = SCHEDULES[model.settings.size]
        schedule = replace(schedule, rate=RATE_FACTOR * schedule.rate, eased=0.0)
        variant = SynpoNetVariant(**model.info["synponet"])
        super().__init__(model.mesh, model.symmetry, model.settings, variant, schedule)
        self.network = restore_module(model.networks[name])  # type: ignore[assignment]
        self.coder = replace(self.coder, reference=model.arrays["synponet_reference"])
        self._instances, self._vertices = instances, self.subject.shape.mesh.vertices

    def picture(self, number: int) -> tuple[np.ndarray, Zoom, np.ndarray]:
        if number % 2:
            return super().picture(number)
        rng = np.random.default_rng([self.seed, 2, number])
        instance = self._instances[int(rng.integers(len(self._instances)))]
        rgb, camera, _ = instance.read()
        zoom = Zoom.around(transform_points(instance.pose, self._vertices), self.variant.side)
        if self.variant.whole_frame:
            zoom = Zoom(zoom.rotation, self.variant.frame_camera)
            across, down = rng.uniform(-0.3, 0.3, 2)
            zoom = Zoom(zoom.moved(across, down, 1).rotation, zoom.camera)
        else:
            across, down, growth = rng.normal(0, 0.05, 3)
            zoom = zoom.moved(across, down, math.exp(2 * growth))
        return zoom.warp(rgb, camera), zoom, zoom.from_optical(instance.pose)
