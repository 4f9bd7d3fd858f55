"""The `edges` method's proposals."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from synpo_ros.domain.edge_images import round_mask
from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.detect.instance_masks import InstanceMask, find_instance_masks
from synpo_ros.estimation.propose.regression import is_ahead, slide_onto_depth
from synpo_ros.networks.edges_coding import EdgeCoder, Variant
from synpo_ros.networks.model import Model
from synpo_ros.networks.runtime import make_runner
from synpo_ros.settings import Settings

_ROLLS = 4  # the network errs differently on a turned picture, so several are pooled
_STARTS = 4


class EdgesProposer:
    """The `regions` network gives a box and a mask; the pose interpreter gives the poses."""

    def __init__(
        self, model: Model, settings: Settings, surface: Surface, pose_metric: PoseMetric
    ) -> None:
        self._variant = Variant(**model.info["edges"])
        self._coder = EdgeCoder(self._variant, model.mesh, model.symmetry)
        self._network = make_runner(model.networks["edges"], settings.device, settings.threads)
        self._hull, self._usual_area, self._pose_metric = (
            surface.rough,
            surface.usual_area,
            pose_metric,
        )
        rolls = _ROLLS if self._variant.side and model.settings.upright == "any" else 1
        self._rolls = [2 * math.pi * index / rolls for index in range(rolls)]

    def candidates(
        self, frame: Frame, cells: Cells | None, explained: Sequence[np.ndarray] = ()
    ) -> Iterator[list[np.ndarray]]:
        if cells is None:
            return
        for sighting in find_instance_masks(cells, frame, self._hull.diameter, self._usual_area):
            if poses := self.look(frame, sighting):
                yield [slide_onto_depth(frame, self._hull, pose) for pose in poses]

    def look(self, frame: Frame, sighting: InstanceMask) -> list[np.ndarray]:
        """The network's own poses, the likeliest first. It reads no depth."""
        variant = self._variant
        outer, view = variant.look(frame.rgb, frame.camera, sighting.mask(frame.camera))
        view = round_mask(view)
        if not view.mask.any():
            return []
        zooms = [variant.zoom_in(view, roll) for roll in self._rolls]
        images = np.stack([variant.network_input(view.through(zoom)) for zoom in zooms])
        seen = self._coder.decode(self._network(images), zooms, 6 * _STARTS)
        poses = (pose for pose in map(outer.to_optical, seen) if is_ahead(self._hull, pose))
        return self._pose_metric.distinct(poses, _STARTS)


make_proposer = EdgesProposer
