"""From a mesh to a tested model file."""

import json
import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from synpo_ros import __version__
from synpo_ros.devices import resolve_device
from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.hull import hull_reaches, sticks_out
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.files import MODEL, PathLike, check_outputs
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.simplification import simplify
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.symmetry.search import find_symmetry
from synpo_ros.methods import DETECTOR, METHODS, load
from synpo_ros.networks.model import MAX_MODEL_FACES, Model
from synpo_ros.networks.model_file import save_model
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.backgrounds import list_photos
from synpo_ros.synthesis.subject import Subject, with_trusted_colours
from synpo_ros.training.checkpoint import Checkpoint
from synpo_ros.training.loop import is_leader, leader_says
from synpo_ros.training.regions import method as regions_method
from synpo_ros.training.self_test import is_poorly_learned, self_test, self_test_warnings
from synpo_ros.training.surface_arrays import surface_arrays

log = logging.getLogger(__name__)

_MOST_EXTRA_ROUNDS = 2  # each as long as the first


def train(
    mesh: Mesh,
    output: PathLike,
    settings: TrainSettings | None = None,
    name: str | None = None,
    report: Callable[[str], None] = lambda line: None,
) -> Model:
    """Train and test a model, and write it to `output`.

    A run that was stopped resumes from the checkpoints beside `output`.

    Args:
        name: The model's; by default the stem of `output`.
        report: Is given a line on each thing that is decided about the mesh.
    """
    settings, output = settings or TrainSettings(), Path(output)
    name = output.stem if name is None else name
    if not name.strip() or not name.isprintable():
        raise SynpoError(f"the model's name is {name!r}, but must be printable and not empty")
    check_outputs([(output, MODEL)])
    resolve_device(settings.device)
    if settings.backgrounds:
        list_photos(settings.backgrounds)  # a wrong folder is refused before any work
    info: dict[str, Any] = {"version": __version__}
    trusted = with_trusted_colours(mesh, settings.colours)
    if mesh.colours is not None and trusted.colours is None and settings.colours == "auto":
        info["paint"] = np.median(mesh.colours, axis=0).tolist()
    mesh = simplify(trusted, MAX_MODEL_FACES)
    symmetry = find_symmetry(mesh, settings.symmetry)
    arrays = surface_arrays(mesh)
    if not settings.uses_depth and _has_protrusion(Surface.from_arrays(arrays), symmetry):
        # Only depth settles a turn afterwards, so the networks must learn a handle's themselves.
        symmetry = replace(symmetry, near=None)
    size = " x ".join(f"{1000 * side:.1f}" for side in mesh.bounds[1] - mesh.bounds[0])
    coloured = mesh.colours is not None or mesh.texture is not None
    report(f"Size: {size} mm")
    report(f"Colours: {'those of the mesh' if coloured else 'any'}")
    report(f"Symmetry: {symmetry.describe()}")

    model = Model(name, mesh, symmetry, settings, {}, arrays, info)
    identity = json.dumps([mesh.digest, asdict(replace(settings, device="auto"))])
    checkpoints = []

    def checkpoint_of(network: str) -> Checkpoint:
        path = output.with_name(f"{output.name}.{network}.checkpoint")
        checkpoints.append(Checkpoint(path, identity))
        return checkpoints[-1]

    for method in dict.fromkeys([DETECTOR] * settings.needs_detector + [settings.method]):
        model = model.with_parts(load(METHODS[method].trainer)(model, checkpoint_of))
    model = finish(model) if is_leader() else model
    for extra in range(1, 1 + _MOST_EXTRA_ROUNDS * regions_method.can_train_further(settings)):
        if not leader_says(is_leader() and is_poorly_learned(model.info["self_test"])):
            break
        report("Self-test: too many instances got no right proposal, so training goes on")
        model = model.with_parts(regions_method.train_further(model, checkpoint_of, extra))
        model = finish(model) if is_leader() else model
    if is_leader():
        save_model(model, output)
        for checkpoint in checkpoints:
            checkpoint.path.unlink(missing_ok=True)
        for warning in self_test_warnings(model):
            log.warning("%s: %s", name, warning)
    return model


def _has_protrusion(surface: Surface, symmetry: Symmetry) -> bool:
    """Whether a near-symmetric turn moves something that sticks out."""
    hulls = hull_reaches(surface.fine, symmetry.near_turns())
    return bool(sticks_out(surface.fine, hulls, hulls[0]).any())


def finish(model: Model) -> Model:
    """Test a model whose networks are trained. A short run gets a short test."""
    subject, samples = Subject(model.mesh, model.settings.upright), model.settings.samples
    share = (
        min(max(samples / regions_method.SAMPLES["rgbd"]["regions"], 0.05), 1.0) if samples else 1.0
    )
    return replace(model, info=model.info | {"self_test": self_test(model, subject, share)})
