"""The `edges` method's proposals."""

import math

import numpy as np

from synpo_ros.domain.edge_images import round_mask
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect.instance_masks import InstanceMask
from synpo_ros.estimation.propose.proposer import ProposerInputs
from synpo_ros.estimation.propose.regression import MaskProposer
from synpo_ros.networks.edges_coding import EdgeCoder, Variant
from synpo_ros.networks.runtime import make_runner

_ROLLS = 4  # the network errs differently on a turned picture, so several are pooled
_STARTS = 4  # the most poses proposed for one instance
_DECODED = 6 * _STARTS  # many of the best poses are repeats of one another


class EdgesProposer(MaskProposer):
    """The detector gives a box and a mask; the pose interpreter gives the poses."""

    def __init__(self, inputs: ProposerInputs) -> None:
        super().__init__(inputs.surface, inputs.pose_metric)
        model, settings = inputs.model, inputs.settings
        self._variant = Variant(**model.info["edges"])
        self._coder = EdgeCoder(self._variant, model.mesh, model.symmetry)
        self._network = make_runner(model.networks["edges"], settings.device, settings.threads)
        rolls = _ROLLS if self._variant.side and model.settings.upright == "any" else 1
        self._rolls = [2 * math.pi * index / rolls for index in range(rolls)]

    def regress_instance(self, frame: Frame, instance: InstanceMask) -> list[np.ndarray]:
        variant = self._variant
        outer, view = variant.look(frame.rgb, frame.camera, instance.mask(frame.camera))
        view = round_mask(view)
        if not view.mask.any():
            return []
        zooms = [variant.zoom_in(view, roll) for roll in self._rolls]
        images = np.stack([variant.network_input(view.through(zoom)) for zoom in zooms])
        seen = self._coder.decode(self._network(images), zooms, _DECODED)
        poses = (pose for pose in map(outer.to_optical, seen) if self._is_ahead(pose))
        return self._pose_metric.distinct(poses, _STARTS)
