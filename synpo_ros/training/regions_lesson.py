"""What the `regions` network learns from, and how."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from synpo_ros.domain.channels import CHANNELS, network_input
from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import StoredNetwork
from synpo_ros.networks.quantisation import with_quantised_copy
from synpo_ros.networks.region_table import CELL, LARGEST, SMALLEST
from synpo_ros.synthesis.backgrounds import Backgrounds
from synpo_ros.synthesis.sensor import photograph, sense_depth
from synpo_ros.synthesis.subject import Subject
from synpo_ros.synthesis.tiles import Tile, drawn_side, render_tile
from synpo_ros.training.loop import warm_then_decay
from synpo_ros.training.muon import muon_optimisers
from synpo_ros.training.region_labels import RegionLabels

BATCH = 33
TILE_SIDE = 80
RATE, _WEIGHT_DECAY = 0.03, 0.05
EXAMPLE_INPUT = np.zeros((1, CHANNELS, TILE_SIDE, TILE_SIDE), np.float32)
# Each tile is used three times, 12 steps apart. A worker makes every n-th batch, so for the usual
# numbers of workers the one that needs a tile again is the one that still has it.
_USES = 0, 12, 24

TileSource = Callable[[np.random.Generator], Tile]


class RenderedTiles:
    """A `TileSource` that renders."""

    def __init__(self, subject: Subject, backgrounds: str = "") -> None:
        side = drawn_side(TILE_SIDE)
        self._subject, self._backgrounds = subject, Backgrounds(backgrounds, side, side)

    def __call__(self, rng: np.random.Generator) -> Tile:
        return render_tile(rng, self._subject, TILE_SIDE, (SMALLEST, LARGEST), self._backgrounds)


class _Example(NamedTuple):
    rgb: np.ndarray
    depth: np.ndarray
    focal: float
    mask: np.ndarray
    label_rows: np.ndarray


class TileBatches:
    """Labelled tiles, seen through other sensors at each use."""

    def __init__(
        self, tiles: TileSource, labels: RegionLabels, seed: int, sensor: str = "rgbd"
    ) -> None:
        self._with_depth = sensor == "rgbd"
        self._tiles, self._labels, self._seed = tiles, labels, seed
        self._kept: dict[int, list[_Example]] = {}

    def _group(self, index: int) -> list[_Example]:
        if index not in self._kept:
            rng = np.random.default_rng([self._seed, 0, index])
            self._kept[index] = [self._label(self._tiles(rng)) for _ in range(BATCH // len(_USES))]
        return self._kept[index]

    def _label(self, tile: Tile) -> _Example:
        mask = tile.mask[::CELL, ::CELL].copy()
        rows = self._labels.rows(tile.coordinates[::CELL, ::CELL][mask])
        return _Example(tile.rgb, tile.depth, tile.focal, mask, rows)

    def __call__(self, step: int) -> dict[str, np.ndarray]:
        examples = [example for use in _USES for example in self._group(step + use)]
        self._kept = {index: group for index, group in self._kept.items() if index > step}
        rng = np.random.default_rng([self._seed, 1, step])
        images = []
        for rgb, exact, focal, _, _ in examples:
            depth = (
                sense_depth(rng, exact, focal, rng.uniform(0.25, 1)) if self._with_depth else None
            )
            images.append(network_input(photograph(rng, rgb), depth, focal))
        return {
            "image": _channels_last(images),
            "mask": np.stack([example.mask for example in examples]),
            "regions": self._labels.soft[np.concatenate([each.label_rows for each in examples])],
        }


def _channels_last(images: list[np.ndarray]) -> np.ndarray:
    """NCHW, laid out as torch computes: a worker has more time for that than the learner."""
    batch = np.empty((len(images), *images[0].shape[1:], CHANNELS), np.float32)
    for image, place in zip(images, batch, strict=True):
        cv2.merge(list(image), place)
    return batch.transpose(0, 3, 1, 2)


class RegionsLesson:
    """Objectness for every cell, and soft region labels for the cells on the object."""

    def __init__(
        self,
        network: nn.Module,
        batches: Callable[[int], dict[str, np.ndarray]],
        samples: int,
        base_rate: float = RATE,
    ) -> None:
        self.network, self.steps = network, max(samples // BATCH, 1)
        self._batches, self._base_rate = batches, base_rate

    def batch(self, step: int) -> dict[str, np.ndarray]:
        return self._batches(step)

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        cells = network(batch["image"]).permute(0, 2, 3, 1).flatten(0, 2)
        mask, head = batch["mask"].flatten(), self.network.get_submodule("head")
        weight, bias = head.get_parameter("weight").flatten(1), head.get_parameter("bias")
        objectness = cells @ weight[0] + bias[0]
        found = functional.binary_cross_entropy_with_logits(objectness, mask.float())
        logits = functional.linear(
            cells.index_select(0, mask.nonzero()[:, 0]), weight[1:], bias[1:]
        )
        named = functional.cross_entropy(logits, batch["regions"], reduction="sum")
        return 4 * found + named / max(len(logits), 1)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        heads = [layer for name, layer in self.network.named_modules() if name.endswith("head")]
        return muon_optimisers(self.network, self._base_rate, _WEIGHT_DECAY, heads)

    def rate(self, step: int) -> float:
        return warm_then_decay(step, self.steps)

    def stored(self) -> StoredNetwork:
        images = np.concatenate([self.batch(self.steps + step)["image"] for step in range(2)])
        return with_quantised_copy(store_network(self.network, EXAMPLE_INPUT), images)
