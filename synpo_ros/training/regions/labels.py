"""Divides a surface into regions, with its symmetry folded in."""

import numpy as np
from scipy.spatial import cKDTree

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.surface import sample_surface
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.networks.region_table import REGIONS, SOFTNESS, RegionTable

_SAMPLES = 3000
_MAX_IMAGES = 72
# In diameters.
_VOXEL, _MARGIN = 1 / 48, 0.1


def _images(points: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """(N, S, 3): each point under each symmetry."""
    return np.einsum("sij,nj->nsi", transforms[:, :3, :3], points) + transforms[:, :3, 3]


def _cluster(points: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """The anchors of k-means clusters, where a point is as near as its nearest image."""
    centres, gaps = np.empty((REGIONS, 3)), np.full(len(points), np.inf)
    for region in range(REGIONS):
        centres[region] = points[np.argmax(gaps)]
        nearest = cKDTree(_images(centres[region : region + 1], transforms)[0]).query(points)[0]
        gaps = np.minimum(gaps, nearest)
    for _ in range(10):
        anchors = _images(centres, transforms).reshape(-1, 3)
        anchor = cKDTree(anchors).query(points)[1]
        regions, images = np.divmod(anchor, len(transforms))
        offsets = np.einsum("nji,nj->ni", transforms[images, :3, :3], points - anchors[anchor])
        moves = np.zeros_like(centres)
        np.add.at(moves, regions, offsets)
        centres += moves / np.maximum(np.bincount(regions, minlength=REGIONS), 1)[:, None]
    return _images(centres, transforms)


class RegionLabels:
    """The `table` that estimation needs, and soft labels for training."""

    def __init__(self, mesh: Mesh, symmetry: Symmetry) -> None:
        rng = np.random.default_rng(0)
        size = mesh.diameter
        points = sample_surface(mesh, _SAMPLES, rng)[0]
        transforms = symmetry.transforms()
        if len(transforms) > _MAX_IMAGES:
            transforms = np.concatenate([transforms[:1], rng.permutation(transforms)[:_MAX_IMAGES]])
        anchors = _cluster(points, transforms)
        gaps = np.stack([cKDTree(images).query(points)[0] for images in anchors], axis=1) / size
        odds = np.exp((gaps.min(1, keepdims=True) ** 2 - gaps**2) / (2 * SOFTNESS**2))
        self.soft = (odds / odds.sum(1, keepdims=True)).astype(np.float32)

        low, side = mesh.bounds[0] - _MARGIN * size, _VOXEL * size
        shape = np.ceil((mesh.bounds[1] + _MARGIN * size - low) / side).astype(int)
        voxels = low + (np.moveaxis(np.indices(shape), 0, -1) + 0.5) * side
        distances, self._nearest = cKDTree(points).query(voxels, eps=0.2)
        self.table = RegionTable(
            anchors,
            np.append(low, side),
            gaps.argmin(1).astype(np.uint8)[self._nearest],
            np.minimum(255 * distances / size, 255).astype(np.uint8),
        )

    def rows(self, points: np.ndarray) -> np.ndarray:
        """The row of `soft` for each of (N, 3) points on the surface."""
        voxels = ((points - self.table.box[:3]) / self.table.box[3]).astype(int)
        return self._nearest[tuple(voxels.T)]
