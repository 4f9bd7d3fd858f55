"""Weights from which the networks of the `regions` method start, learned on procedural shapes.

`python -m synpo_ros.training.base_weights NETWORK OUTPUT [FIRST_SHAPE]` trains the shipped ones
further. NETWORK is regions, finder or close_up.
"""

import copy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from synpo_ros.domain.channels import network_input
from synpo_ros.files import check_writable, write_atomically
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.networks.export import store_network
from synpo_ros.networks.scales import CELL
from synpo_ros.synthesis.shapes.catalogue import catalogue_shape, exact_symmetry, painted
from synpo_ros.synthesis.subject import Subject
from synpo_ros.synthesis.tiles import Tile
from synpo_ros.training.checkpoint import Checkpoint
from synpo_ros.training.loop import REUSE_STRIDE, fit
from synpo_ros.training.muon import muon_optimisers
from synpo_ros.training.regions.labels import RegionLabels
from synpo_ros.training.regions.recipes import RECIPES, Labeller, Recipe, forget_regions
from synpo_ros.training.regions.tile_batches import Labels, TileBatches
from synpo_ros.training.regions.tile_task import TileTask

# This many shapes are learned in turn, and each gives way to a new one after this many batches.
_SLOTS, _BATCHES_OF_A_SHAPE = REUSE_STRIDE, 75
_SHAPES, _FIRST_SHAPE = 144, 100_000
_SHARED_RATE, _OWN_RATE, _WEIGHT_DECAY = 0.008, 0.03, 0.05
# The share of household shapes with a print, with depth and without; and of shapes that stand
# upright without depth, whose regions can be learned in so few batches.
_PAINTED, _UPRIGHT = {True: 0.6, False: 0.9}, 0.6
_FEATURES, _RELIEF_WEIGHT, _HEIGHT_GAIN = 64, 2.0, 8.0


def _with_relief(label: Labeller, tile: Tile) -> Labels:
    """Also the slopes and the height of each cell on the object."""
    slopes = network_input(tile.rgb, tile.depth, tile.camera.fx)[4:6, ::CELL, ::CELL]
    heights, own = _HEIGHT_GAIN * tile.depth[::CELL, ::CELL], label(tile)

    def in_view(copies: np.ndarray) -> dict[str, np.ndarray]:
        seen = own(copies)
        shown = heights[mask := seen["mask"][0]]
        middle = shown.mean() if len(shown) else 0
        return seen | {"relief": np.column_stack([*slopes[:, mask], shown - middle])}

    return in_view


def _batches_of(name: str, number: int) -> TileBatches:
    """Of the catalogue's shape of that number."""
    rng, (mesh, is_machined) = np.random.default_rng([1, number]), catalogue_shape(number)
    recipe, symmetry = RECIPES[name], exact_symmetry(mesh)
    if not is_machined and rng.random() < _PAINTED[recipe.uses_depth]:
        mesh, symmetry = painted(rng, mesh), Symmetry.none()
    subject = Subject(mesh, "z" if not recipe.uses_depth and rng.random() < _UPRIGHT else "any")
    label = recipe.labeller(mesh, RegionLabels(mesh, symmetry))
    if name == "close_up":
        label = partial(_with_relief, label)
    return TileBatches(recipe.tiles(subject, ""), recipe.sensor(subject, ""), label, number)


class _SharedTrunk(nn.Module):
    """One network for each slot. `slot` says which of them runs.

    Attributes:
        relief: Reads a surface's slopes and height from colour. One shape's regions teach little
            in a few batches, but this means the same for every shape.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        first = recipe.base_network()
        self.members, self.slot = nn.ModuleList(copy.deepcopy(first) for _ in range(_SLOTS)), 0
        for member in self.members:
            for name, layer in first.named_children():
                if name not in recipe.own_layers:
                    setattr(member, name, layer)
        self.relief = nn.Linear(_FEATURES, 3)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.members[self.slot](image)


class BaseTask(TileTask):
    """The trunk learns features from which a new shape's own layers soon learn theirs."""

    network: _SharedTrunk

    def __init__(self, name: str, first_shape: int, steps: int) -> None:
        self._name, self._recipe = name, RECIPES[name]
        super().__init__(_SharedTrunk(self._recipe), self._batch, steps)
        self._first_shape, self._shapes = first_shape, dict[int, TileBatches]()
        self._tasks = [self._recipe.task(x, self._batch, steps) for x in self.network.members]

    def _batch(self, step: int) -> dict[str, np.ndarray]:
        turn, slot = divmod(step, _SLOTS)
        # The slots change their shapes at different times.
        changes, age = divmod(turn + slot * _BATCHES_OF_A_SHAPE // _SLOTS, _BATCHES_OF_A_SHAPE)
        number = self._first_shape + changes * _SLOTS + slot
        if number not in self._shapes:
            self._shapes.pop(number - _SLOTS, None)
            self._shapes[number] = _batches_of(self._name, number)
        is_new = turn == 0 or age == 0
        return self._shapes[number](step) | {"slot": np.array(slot), "is_new": np.array(is_new)}

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        self.network.slot = int(batch["slot"])
        task = self._tasks[self.network.slot]
        if batch["is_new"]:
            forget_regions(task.network)
        if "relief" not in batch:
            return task.loss(network, batch)
        features = network(batch["image"])
        read = self.network.relief(features.permute(0, 2, 3, 1)[batch["mask"]])
        misread = functional.l1_loss(read, batch["relief"], reduction="sum") / max(len(read), 1)
        return task.loss(nn.Identity(), batch | {"image": features}) + _RELIEF_WEIGHT * misread

    def optimisers(self) -> list[torch.optim.Optimizer]:
        members, relief = self.network.members, self.network.relief
        own = nn.ModuleList(x.get_submodule(n) for x in members for n in self._recipe.own_layers)
        shared = nn.ModuleList(x for x in (*members[0].children(), relief) if x not in own)
        heads = [member.get_submodule("head") for member in members]
        return [
            *muon_optimisers(shared, _SHARED_RATE, _WEIGHT_DECAY, [relief]),
            *muon_optimisers(own, _OWN_RATE, _WEIGHT_DECAY, heads),
        ]


def train_base(
    name: str, output: Path, first_shape: int = _FIRST_SHAPE, shapes: int = _SHAPES
) -> None:
    check_writable(output)
    task = BaseTask(name, first_shape, shapes * _BATCHES_OF_A_SHAPE)
    checkpoint = Checkpoint(output.with_suffix(".checkpoint"), f"{name} {first_shape} {shapes}")
    fit(task, checkpoint=checkpoint)
    example = task.batch(task.steps)["image"][:1]
    write_atomically(output, store_network(task.network.members[0], example).onnx)
    checkpoint.path.unlink()


if __name__ == "__main__":
    train_base(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
