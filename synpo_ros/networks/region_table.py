"""The regions into which a surface is divided, like the surface fragments of EPOS."""

from typing import NamedTuple

import numpy as np

from synpo_ros.jit import helper
from synpo_ros.networks.model import checked_table

REGIONS = 64
SOFTNESS = 0.04  # diameters: the standard deviation of the Gaussian that smooths the labels


class RegionTable(NamedTuple):
    """The regions, in the mesh's frame. Points that a symmetry exchanges share a region.

    Attributes:
        anchors: (REGIONS, S, 3), the centre of each region under each symmetry.
        box: (4,), the lowest corner of a voxel grid around the mesh, then the side of a voxel.
        regions: uint8 grid, the region nearest to each voxel.
        gaps: uint8 grid, the distance from each voxel to the surface in 1/255 of the diameter.
    """

    anchors: np.ndarray
    box: np.ndarray
    regions: np.ndarray
    gaps: np.ndarray

    def crispness(self, diameter: float) -> float:
        """The mean square root of the probability that a smoothed label gives its own region.

        This is the most that a perfect network reaches. It is near 1, unless a symmetry leaves so
        little distinct surface that the regions' centres lie within `SOFTNESS` of each other.
        """
        offsets = self.anchors[:, None, :1] - self.anchors
        gaps = np.linalg.norm(offsets, axis=3).min(2) / diameter
        return float((np.exp(-(gaps**2) / (2 * SOFTNESS**2)).sum(1) ** -0.5).mean())

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {f"region_{name}": array for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "RegionTable":
        regions = checked_table(arrays, "region_regions", np.uint8, None, None, None)
        box = checked_table(arrays, "region_box", float, 4)
        if regions.max() >= REGIONS or box[3] <= 0:
            raise ValueError("its table of regions is malformed")
        anchors = checked_table(arrays, "region_anchors", float, REGIONS, None, 3)
        gaps = checked_table(arrays, "region_gaps", np.uint8, *regions.shape)
        return cls(anchors, box, regions, gaps)


@helper
def look_up(table: RegionTable, point: tuple[float, float, float]) -> tuple[int, float]:
    """The region nearest to a point, and the point's distance from the surface in diameters."""
    box, shape, (x, y, z) = table.box, table.regions.shape, point
    i, j, k = (x - box[0]) / box[3], (y - box[1]) / box[3], (z - box[2]) / box[3]
    if not (0 <= i < shape[0] and 0 <= j < shape[1] and 0 <= k < shape[2]):
        return 0, 1.0
    voxel = np.uint32(i), np.uint32(j), np.uint32(k)
    return int(table.regions[voxel]), table.gaps[voxel] / 255
