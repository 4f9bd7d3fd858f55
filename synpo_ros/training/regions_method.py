"""Trains the `regions` network, starting from the base weights."""

from typing import Any

import numpy as np

from synpo_ros.domain.channels import PENCIL_OFFSET, PENCIL_RADIUS
from synpo_ros.evaluation.bop import BopDataset
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry import Symmetry
from synpo_ros.networks.model import StoredNetwork
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.subject import Subject
from synpo_ros.training.base_weights import base_network
from synpo_ros.training.checkpoint import Checkpoint
from synpo_ros.training.loop import fit
from synpo_ros.training.region_labels import RegionLabels
from synpo_ros.training.regions_lesson import (
    RegionsLesson,
    RenderedTiles,
    TileBatches,
    TileSource,
)
from synpo_ros.training.stored_tiles import StoredTiles, find_instances

SAMPLES = {"rgbd": 40_000, "rgb": 160_000}


def tile_source(mesh: Mesh, settings: TrainSettings) -> TileSource:
    if settings.data:
        instances = find_instances(BopDataset(settings.data), "the mesh", mesh)
        return StoredTiles(mesh, instances, settings.sensor)
    return RenderedTiles(Subject(mesh, settings.upright), settings.backgrounds)


def train_networks(
    mesh: Mesh, symmetry: Symmetry, settings: TrainSettings, checkpoint: Checkpoint | None
) -> tuple[dict[str, StoredNetwork], dict[str, np.ndarray], dict[str, Any]]:
    """The networks, arrays and information that the method adds to a model."""
    samples = settings.samples or SAMPLES[settings.sensor]
    if settings.method != "regions":
        samples = min(samples, SAMPLES[settings.sensor])
    labels, network = RegionLabels(mesh, symmetry), base_network()
    network.forget_regions()
    batches = TileBatches(tile_source(mesh, settings), labels, settings.seed, settings.sensor)
    lesson = RegionsLesson(network, batches, samples)
    fit(lesson, settings.device, title="Learning regions", checkpoint=checkpoint)
    info = {
        "regions": {
            "samples": samples,
            "pencil_radius": PENCIL_RADIUS,
            "pencil_offset": PENCIL_OFFSET,
        }
    }
    return {"regions": lesson.stored()}, labels.table.to_arrays(), info
