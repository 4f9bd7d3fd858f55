"""What the finder learns."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.jit import kernel
from synpo_ros.networks.scales import FINDER_CELL, FINDER_GAIN, FINDER_SPAN
from synpo_ros.synthesis.tiles import Tile, disc_of
from synpo_ros.training.regions.tile_batches import Labels
from synpo_ros.training.regions.tile_task import TileTask

_MOSAIC_WIDTH = 5  # tiles
_SPREAD = 0.7  # cells
_ENOUGH_SHOWN = 0.4  # of the object's usual silhouette: less is found less surely


@kernel
def _targets(copies: np.ndarray, discs: np.ndarray, usual_area: float) -> np.ndarray:
    targets = np.zeros((1, 5, len(copies) // FINDER_CELL, len(copies) // FINDER_CELL), np.float32)
    wanted = targets[0]
    for copy in range(len(discs)):
        x, y, span = discs[copy]
        shown = min((copies == copy).sum() / (_ENOUGH_SHOWN * usual_area * span**2), 1.0)
        for row, column in np.ndindex(wanted.shape[1:]):
            across, down = x / FINDER_CELL - column, y / FINDER_CELL - row
            nearness = shown * math.exp(-(across**2 + down**2) / (2 * _SPREAD**2))
            if nearness > wanted[0, row, column]:
                for channel, value in enumerate((across, down, math.log(span / FINDER_SPAN))):
                    wanted[1 + channel, row, column] = FINDER_GAIN * value
                wanted[0, row, column] = nearness
    wanted[4] = copies[::FINDER_CELL, ::FINDER_CELL] >= 0
    return targets


def label_centres(mesh: Mesh, usual_area: float, tile: Tile) -> Labels:
    """What `FinderNet` should give, with chances in place of its logits."""
    centres = [transform_points(pose, mesh.centre) for pose in tile.poses]
    discs = np.array([disc_of(each, mesh.diameter, tile.camera) for each in centres]).reshape(-1, 3)
    return lambda copies: {"targets": _targets(copies, discs, usual_area)}


def _mosaic(tiles: torch.Tensor) -> torch.Tensor:
    """One picture of all. On lone tiles, a network relies on borders that whole frames lack."""
    channels, side = tiles.shape[1:3]
    grid = tiles.reshape(-1, _MOSAIC_WIDTH, channels, side, side).permute(0, 3, 1, 4, 2)
    return grid.reshape(1, -1, _MOSAIC_WIDTH * side, channels).permute(0, 3, 1, 2)


class FinderTask(TileTask):
    """The mask is never read, but teaches far more at each step than one centre does."""

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        output, targets = network(_mosaic(batch["image"])), _mosaic(batch["targets"])
        # Frames are mostly without the object, so false alarms count for more than in tiles.
        alarms = output[:, 0].detach().sigmoid() * (1 - targets[:, 0]) ** 4
        misjudged = functional.binary_cross_entropy_with_logits
        centre = misjudged(output[:, 0], targets[:, 0], 1 + 8 * alarms)
        mask = misjudged(output[:, 4], targets[:, 4])
        errors = (output[:, 1:4] - targets[:, 1:4]).abs() / FINDER_GAIN
        # A span that is a fifth off spoils a close-up as much as an offset of half a cell.
        errors = errors[:, 0] + errors[:, 1] + 2.5 * errors[:, 2]
        return 10 * centre + mask + 3 * (errors * targets[:, 0] ** 2).mean()
