"""Weights from which every `regions` network starts, learned on procedural shapes.

`python -m synpo_ros.training.base_weights models/base.onnx` rebuilds them.
"""

import copy
import sys
from functools import partial

import numpy as np
import torch
from torch import nn

from synpo_ros.files import check_writable, write_atomically
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.search import find_symmetry
from synpo_ros.networks.export import restore_module, store_network
from synpo_ros.networks.model import StoredNetwork
from synpo_ros.networks.regions import RegionsNet
from synpo_ros.resources import shipped_file
from synpo_ros.synthesis.backgrounds import Backgrounds
from synpo_ros.synthesis.shapes.solids import random_solid
from synpo_ros.synthesis.subject import Subject
from synpo_ros.synthesis.textures import random_colour, random_texture
from synpo_ros.training.loop import fit
from synpo_ros.training.regions.labels import RegionLabels
from synpo_ros.training.regions.regions_task import RegionsTask, label_regions
from synpo_ros.training.regions.tile_batches import (
    REGIONS_FRAMING,
    DepthSensor,
    TileBatches,
    rendered_tiles,
)

_SHAPES = 23
_SAMPLES, _RATE = 450_000, 0.01
# These layers say what a feature means for one shape; the rest are shared.
_OWN_LAYERS = "narrow16", "up4", "head"


def base_network() -> RegionsNet:
    onnx = shipped_file("models/base.onnx").read_bytes()
    network = restore_module(StoredNetwork("regions.RegionsNet", {}, onnx))
    assert isinstance(network, RegionsNet)
    return network


def _shape(index: int) -> Mesh:
    """By turns colourless, printed and of one known colour; some are flat, like sheet parts."""
    rng = np.random.default_rng([1, index])
    solid = random_solid(rng, parts=int(rng.integers(1 if index % 3 == 1 else 2, 7)))
    vertices = solid.vertices * (1, 1, 0.25 if index % 6 == 3 else 1) * 0.15
    if index % 3 == 1:
        uv = (vertices @ rng.normal(0, 2.5, (3, 2)) + 0.5).astype(np.float32)
        return Mesh(vertices, solid.faces, uv=uv, texture=random_texture(rng))
    colour = np.tile(255 * random_colour(rng), (len(vertices), 1)).astype(np.uint8)
    return Mesh(vertices, solid.faces, colour if index % 3 == 2 else None)


class _SharedTrunk(nn.Module):
    """One network for each shape, used in turn."""

    def __init__(self) -> None:
        super().__init__()
        first = RegionsNet()
        self.members = nn.ModuleList(copy.deepcopy(first) for _ in range(_SHAPES))
        for member in self.members:
            for name, layer in first.named_children():
                if name not in _OWN_LAYERS:
                    setattr(member, name, layer)
        self._turn = -1

    @property
    def head(self) -> nn.Module:
        """Of the network that ran last."""
        return self.members[self._turn % _SHAPES].get_submodule("head")

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        self._turn += 1
        return self.members[self._turn % _SHAPES](image)


def train_base(samples: int = _SAMPLES) -> StoredNetwork:
    torch.manual_seed(0)
    backgrounds, batches = Backgrounds("", *[REGIONS_FRAMING.drawn_side] * 2), []
    for index in range(_SHAPES):
        mesh = _shape(index)
        label = partial(label_regions, RegionLabels(mesh, find_symmetry(mesh)))
        tiles = rendered_tiles(Subject(mesh), REGIONS_FRAMING, backgrounds)
        # Half of the shapes have no depth, so that the colour channels are not neglected.
        batches.append(TileBatches(tiles, DepthSensor(blind=bool(index % 2)), label, 1000 + index))
    network, steps = _SharedTrunk(), samples // batches[0].size
    fit(RegionsTask(network, lambda step: batches[step % _SHAPES](step // _SHAPES), steps, _RATE))
    return store_network(network.members[0], batches[0](0)["image"][:1])


if __name__ == "__main__":
    check_writable(sys.argv[1])
    write_atomically(sys.argv[1], train_base().onnx)
