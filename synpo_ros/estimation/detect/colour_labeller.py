"""Labels a frame without depth: a close-up of each place where the finder suspects the object."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.domain.channels import colour_input
from synpo_ros.estimation.common.cells import Cells, joined, read_cells, run_network
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.silhouette_prior import SilhouettePrior
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.detect.centres import find_centres
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.networks.model import Model
from synpo_ros.networks.region_table import REGIONS
from synpo_ros.networks.runtime import make_runner
from synpo_ros.networks.scales import CELL, CLOSE_UP_SIDE, CLOSE_UP_SPANS
from synpo_ros.settings import Settings

_SPAN = math.sqrt(math.prod(CLOSE_UP_SPANS))


class CloseUp(NamedTuple):
    cells: Cells
    prior: SilhouettePrior


class ColourLabeller:
    def __init__(self, model: Model, settings: Settings, surface: Surface) -> None:
        self._finder, self._network = (
            make_runner(model.networks[name], settings.device, settings.threads)
            for name in ("finder", "close_up")
        )
        self.centre, self._diameter = surface.fine.centre, surface.fine.diameter

    def label(self, frame: Frame) -> Cells:
        centres = find_centres(frame, self._finder, self._diameter)
        close_ups = [each.cells for each in self.look_at(frame, centres)]
        close_ups.sort(key=lambda cells: -(cells.sureness @ cells.areas))
        for rank, cells in enumerate(close_ups):
            cells.close_ups[:] = rank
        return joined(close_ups)

    def look_at_pose(self, frame: Frame, pose: np.ndarray) -> CloseUp:
        return self.look_at(frame, transform_points(pose, self.centre)[None])[0]

    def look_at(self, frame: Frame, centres: np.ndarray) -> list[CloseUp]:
        """A close-up for each of (N, 3) centres, with every cell put at the centre's depth."""
        if not len(centres):
            return []
        side, diameter = CLOSE_UP_SIDE, self._diameter
        depths = np.clip(centres[:, 2:], diameter / 2, 1e4 * diameter)
        focals = _SPAN * depths / diameter
        intrinsics = np.hstack([focals, focals, side / 2 - focals * centres[:, :2] / depths])
        strip = colour_input(np.vstack([frame.close_up(each, side) for each in intrinsics]))
        batch = strip.reshape(len(strip), -1, side, side).swapaxes(0, 1)
        logits = run_network(self._network, batch, 1 + REGIONS + CELL**2, CELL)
        return [self._read(frame, *each) for each in zip(logits, intrinsics, depths, strict=True)]

    def _read(
        self, frame: Frame, logits: np.ndarray, intrinsics: np.ndarray, depth: np.ndarray
    ) -> CloseUp:
        grid, own = np.full((CLOSE_UP_SIDE // CELL,) * 2, depth), frame.camera.intrinsics
        cells = read_cells(frame, logits[: 1 + REGIONS], intrinsics, grid, self._diameter)
        by_cell = logits[1 + REGIONS :].reshape(CELL, CELL, *grid.shape)
        silhouette = by_cell.transpose(2, 0, 3, 1).reshape(CLOSE_UP_SIDE, CLOSE_UP_SIDE)
        scale = intrinsics[0] / own[0]
        across, down = (intrinsics[2:] - scale * own[2:]).tolist()
        return CloseUp(cells, SilhouettePrior(silhouette, logits[0], float(scale), (across, down)))
