"""Batches of tiles, each used several times and seen afresh at each use."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from synpo_ros.domain.channels import colour_input, network_input
from synpo_ros.synthesis.cell_cameras import sense_image, sense_tile_depth
from synpo_ros.synthesis.dressing import Augmenter
from synpo_ros.synthesis.tiles import Tile
from synpo_ros.training.loop import REUSE_STRIDE

TileSource = Callable[[np.random.Generator], Tile]
# From the `copies` of a tile that are left in view, arrays that join along their first axis.
Labels = Callable[[np.ndarray], dict[str, np.ndarray]]


class Sensor(Protocol):
    @property
    def uses(self) -> int:
        """How many pictures one tile is good for."""

    @property
    def tiles_a_step(self) -> int: ...

    def see(self, rng: np.random.Generator, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """A network's input, and the `copies` that it shows."""


class DepthSensor(NamedTuple):
    """Colour and depth cameras."""

    uses: int = 3
    tiles_a_step: int = 11

    def see(self, rng: np.random.Generator, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        depth = sense_tile_depth(rng, tile, rng.uniform(0.25, 1))
        rgb = sense_image(rng, tile.rgb, has_depth=True)
        return network_input(rgb, depth, tile.camera.fx), tile.copies


class ColourSensor(NamedTuple):
    """Without a depth image to match, a tile can be given other surroundings at each use."""

    augmenter: Augmenter
    uses: int = 5
    tiles_a_step: int = 8

    def see(self, rng: np.random.Generator, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        rgb, copies = self.augmenter.augment(rng, tile)
        return colour_input(rgb), copies


class TileBatches:
    """A function of the step."""

    def __init__(
        self, tiles: TileSource, sensor: Sensor, label: Callable[[Tile], Labels], seed: int
    ) -> None:
        self._tiles, self._sensor, self._label, self._seed = tiles, sensor, label, seed
        self._kept: dict[int, list[tuple[Tile, Labels]]] = {}
        self.size = sensor.uses * sensor.tiles_a_step

    def _group(self, index: int) -> list[tuple[Tile, Labels]]:
        if index not in self._kept:
            rng = np.random.default_rng([self._seed, 0, index])
            tiles = [self._tiles(rng) for _ in range(self._sensor.tiles_a_step)]
            self._kept[index] = [(tile, self._label(tile)) for tile in tiles]
        return self._kept[index]

    def __call__(self, step: int) -> dict[str, np.ndarray]:
        groups = [self._group(step + use * REUSE_STRIDE) for use in range(self._sensor.uses)]
        self._kept = {index: group for index, group in self._kept.items() if index > step}
        rng = np.random.default_rng([self._seed, 1, step])
        images, labels = [], []
        for tile, label in (each for group in groups for each in group):
            image, copies = self._sensor.see(rng, tile)
            images.append(image)
            labels.append(label(copies))
        joined = {name: np.concatenate([each[name] for each in labels]) for name in labels[0]}
        return joined | {"image": _channels_last(images)}


def _channels_last(images: list[np.ndarray]) -> np.ndarray:
    """NCHW, laid out as torch computes: a worker has more time for that than the learner."""
    batch = np.empty((len(images), *images[0].shape[1:], len(images[0])), np.float32)
    for image, place in zip(images, batch, strict=True):
        cv2.merge(list(image), place)
    return batch.transpose(0, 3, 1, 2)
