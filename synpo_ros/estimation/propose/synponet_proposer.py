"""The `synponet` method's proposals."""

import numpy as np

from synpo_ros.estimation.propose.proposer import ProposerInputs
from synpo_ros.estimation.propose.regression import RegressionProposer
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.model import Model
from synpo_ros.networks.runtime import make_runner
from synpo_ros.networks.synponet_coding import PoseCoder, Variant
from synpo_ros.settings import Settings


class SynpoNetRegressor:
    def __init__(self, model: Model, settings: Settings) -> None:
        self._variant = variant = Variant(**model.info["synponet"])
        reference = model.arrays["synponet_reference"]
        self._coder = PoseCoder(variant, model.mesh, model.symmetry, reference)
        self._network = make_runner(model.networks["synponet"], settings.device, settings.threads)
        self.side = variant.side
        self.frame_camera = variant.frame_camera if variant.whole_frame else None

    def regress(self, rgb: np.ndarray, camera: Camera, zooms: list[Zoom]) -> list[np.ndarray]:
        images = [self._variant.network_input(zoom.warp(rgb, camera)) for zoom in zooms]
        outputs = self._network(np.stack(images))
        return [
            zoom.to_optical(self._coder.decode(output, zoom))
            for zoom, output in zip(zooms, outputs, strict=True)
        ]


def make_proposer(inputs: ProposerInputs) -> RegressionProposer:
    regressor = SynpoNetRegressor(inputs.model, inputs.settings)
    return RegressionProposer(inputs.model, regressor, inputs.surface, inputs.pose_metric)
