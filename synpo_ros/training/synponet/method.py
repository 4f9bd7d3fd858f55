"""Trains SynPo-Net."""

from dataclasses import asdict

import numpy as np

from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import Model, Parts
from synpo_ros.training.checkpoint import Checkpoints
from synpo_ros.training.loop import fit
from synpo_ros.training.synponet.task import SynpoNetTask


def train_networks(model: Model, checkpoint_of: Checkpoints) -> Parts:
    task = SynpoNetTask(model.mesh, model.symmetry, model.settings)
    fit(
        task,
        model.settings.device,
        title="Learning SynPo-Net",
        checkpoint=checkpoint_of("synponet"),
    )
    return model_parts(task)


def model_parts(task: SynpoNetTask) -> Parts:
    variant = task.variant
    example = variant.network_input(np.zeros((variant.side, variant.side, 3), np.uint8))[None]
    return (
        {"synponet": store_network(task.network, example)},
        {"synponet_reference": task.coder.reference},
        {"synponet": asdict(variant), "synponet_schedule": asdict(task.schedule)},
    )
