"""What the close-up network learns: the regions and the whole silhouette of the middle copy."""

import cv2
import numpy as np
import torch
from torch.nn import functional

from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.networks.region_table import REGIONS
from synpo_ros.networks.scales import CELL, SILHOUETTE_SHIFT
from synpo_ros.rendering.raster import render_depth
from synpo_ros.synthesis.tiles import Tile, disc_of
from synpo_ros.training.regions.labels import RegionLabels
from synpo_ros.training.regions.regions_task import RegionsTask, label_regions
from synpo_ros.training.regions.tile_batches import Labels

_OFF_CENTRE = 0.2  # of the side
_LEAST_SHOWN = 0.15  # of the silhouette


def label_middle_copy(labels: RegionLabels, mesh: Mesh, tile: Tile) -> Labels:
    """Of the copies centred near the middle, the one that shows most; the rest are background."""
    side, (fx, fy, cx, cy) = tile.camera.width, tile.camera.intrinsics
    centres = [transform_points(pose, mesh.centre) for pose in tile.poses]
    shown = {
        copy: np.count_nonzero(tile.copies == copy)
        for copy, centre in enumerate(centres)
        if np.abs(disc_of(centre, 1, tile.camera)[:2] / side - 0.5).max() < _OFF_CENTRE
    }
    copy, silhouette = len(centres), np.zeros((side, side), np.float32)  # labels no copy
    if shown:
        copy = max(shown, key=shown.__getitem__)
        shifted = intrinsic_matrix(fx, fy, cx + SILHOUETTE_SHIFT, cy + SILHOUETTE_SHIFT)
        finer = Camera(shifted, side, side).resized(2 * side, 2 * side)
        covered = (render_depth(mesh, tile.poses[copy], finer) > 0).astype(np.float32)
        silhouette[:] = cv2.resize(covered, (side, side))
    least, regions = _LEAST_SHOWN * silhouette.sum() / CELL**2, label_regions(labels, tile, copy)
    by_cell = silhouette.reshape(side // CELL, CELL, -1, CELL).swapaxes(1, 2).reshape(-1, CELL**2)

    def in_view(copies: np.ndarray) -> dict[str, np.ndarray]:
        seen = regions(copies)
        return seen | {"silhouette": by_cell * (len(seen["regions"]) > least)}

    return in_view


class CloseUpTask(RegionsTask):
    def cell_loss(
        self,
        cells: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor,
        batch: dict[str, torch.Tensor],
    ) -> torch.Tensor:
        logits = functional.linear(cells, weight[1 + REGIONS :], bias[1 + REGIONS :])
        outlined = functional.binary_cross_entropy_with_logits(logits, batch["silhouette"])
        return super().cell_loss(cells, weight, bias, batch) + 8 * outlined
