"""Trains SynPo-Net."""

from dataclasses import asdict
from typing import Any

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry import Symmetry
from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import StoredNetwork
from synpo_ros.settings import TrainSettings
from synpo_ros.training.checkpoint import Checkpoint
from synpo_ros.training.loop import fit
from synpo_ros.training.synponet_lesson import SynpoNetLesson

Parts = tuple[dict[str, StoredNetwork], dict[str, np.ndarray], dict[str, Any]]


def train_networks(
    mesh: Mesh, symmetry: Symmetry, settings: TrainSettings, checkpoint: Checkpoint | None
) -> Parts:
    """The networks, arrays and information that the method adds to a model."""
    lesson = SynpoNetLesson(mesh, symmetry, settings)
    fit(lesson, settings.device, title="Learning SynPo-Net", checkpoint=checkpoint)
    return model_parts(lesson)


def model_parts(lesson: SynpoNetLesson) -> Parts:
    variant = lesson.variant
    example = variant.network_input(np.zeros((variant.side, variant.side, 3), np.uint8))[None]
    return (
        {"synponet": store_network(lesson.network, example)},
        {"synponet_reference": lesson.coder.reference},
        {"synponet": asdict(variant), "synponet_schedule": asdict(lesson.schedule)},
    )
