"""What the networks that name regions learn."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from synpo_ros.networks.region_table import REGIONS
from synpo_ros.networks.scales import CELL
from synpo_ros.synthesis.tiles import Tile
from synpo_ros.training.regions.labels import RegionLabels
from synpo_ros.training.regions.tile_batches import Labels
from synpo_ros.training.regions.tile_task import TileTask


def label_regions(labels: RegionLabels, tile: Tile, copy: int | None = None) -> Labels:
    """For every copy, or for one."""
    cells = tile.copies[::CELL, ::CELL]
    wanted, rows = cells >= 0 if copy is None else cells == copy, np.zeros(cells.shape, int)
    rows[wanted] = labels.rows(tile.coordinates[::CELL, ::CELL][wanted])

    def in_view(copies: np.ndarray) -> dict[str, np.ndarray]:
        mask = wanted & (copies[::CELL, ::CELL] >= 0)
        return {"mask": mask[None], "regions": labels.soft[rows[mask]]}

    return in_view


class RegionsTask(TileTask):
    """Objectness for every cell, and soft region labels for the cells on the object."""

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        cells = network(batch["image"]).permute(0, 2, 3, 1).flatten(0, 2)
        head = self.network.get_submodule("head")
        weight, bias = head.get_parameter("weight").flatten(1), head.get_parameter("bias")
        return self.cell_loss(cells, weight, bias, batch)

    def cell_loss(
        self,
        cells: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor,
        batch: dict[str, torch.Tensor],
    ) -> torch.Tensor:
        """From each cell's features and the head's parameters."""
        mask, named = batch["mask"].flatten(), slice(1, 1 + REGIONS)
        objectness = cells @ weight[0] + bias[0]
        found = functional.binary_cross_entropy_with_logits(objectness, mask.float())
        on_object = cells.index_select(0, mask.nonzero()[:, 0])
        logits = functional.linear(on_object, weight[named], bias[named])
        misnamed = functional.cross_entropy(logits, batch["regions"], reduction="sum")
        return 4 * found + misnamed / max(len(logits), 1)
