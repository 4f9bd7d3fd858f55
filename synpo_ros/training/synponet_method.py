"""Trains SynPo-Net."""

from dataclasses import asdict

import numpy as np

from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import Model, Parts
from synpo_ros.training.checkpoint import Checkpoints
from synpo_ros.training.loop import fit
from synpo_ros.training.synponet_lesson import SynpoNetLesson


def train_networks(model: Model, checkpoint_of: Checkpoints) -> Parts:
    lesson = SynpoNetLesson(model.mesh, model.symmetry, model.settings)
    fit(
        lesson,
        model.settings.device,
        title="Learning SynPo-Net",
        checkpoint=checkpoint_of("synponet"),
    )
    return model_parts(lesson)


def model_parts(lesson: SynpoNetLesson) -> Parts:
    variant = lesson.variant
    example = variant.network_input(np.zeros((variant.side, variant.side, 3), np.uint8))[None]
    return (
        {"synponet": store_network(lesson.network, example)},
        {"synponet_reference": lesson.coder.reference},
        {"synponet": asdict(variant), "synponet_schedule": asdict(lesson.schedule)},
    )
