"""Continue a model of any method on labelled frames, and measure what that changed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from synpo_ros.datasets.bop import BopDataset
from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.detect.instance_masks import InstanceMask
from synpo_ros.estimation.estimator import Estimator
from synpo_ros.estimation.object_estimator import ObjectEstimator
from synpo_ros.estimation.propose.regression import MaskProposer
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import Model
from synpo_ros.settings import Settings
from synpo_ros.training.finetune_tasks import continued_task
from synpo_ros.training.loop import fit
from synpo_ros.training.regions.stored_tiles import Instance, find_instances, suit_sensor
from synpo_ros.training.regions.tile_task import TileTask
from synpo_ros.training.train import finish

MIN_FRAMES = 5
_RUNS = 20
_MAX_HELD_OUT = 200


def finetune(
    model: Model,
    dataset: BopDataset,
    samples: int,
    object_id: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Model:
    """A new model, whose `info["finetuning"]` has the held-out figures before and after.

    Frames without depth leave the `regions` network of a model that reads depth as it is.
    """
    instances = find_instances(dataset, model.name, model.mesh, object_id)
    training, held_out = split_frames(instances)
    is_complete = suit_sensor(instances, model.settings.sensor)
    names = [name for name in model.networks if name != "regions" or is_complete]
    # If no network is left to train, the `regions` task raises the error about the missing depth.
    tasks = {
        name: continued_task(name, model, training, samples, seed) for name in names or ["regions"]
    }
    before = measure(model, held_out, device)
    networks = dict(model.networks)
    for name, task in tasks.items():
        fit(task, device, title=f"Fine-tuning {name}")
        if isinstance(task, TileTask):
            networks[name] = task.stored()
        else:
            networks[name] = store_network(task.network, task.batch(0)["images"][:1])
    tuned = finish(replace(model, networks=networks))
    figures = {"networks": names, "samples": samples, "instances": len(training)}
    figures |= {"before": before, "after": measure(tuned, held_out, device)}
    return replace(tuned, info=tuned.info | {"finetuning": figures})


def split_frames(instances: Sequence[Instance]) -> tuple[list[Instance], list[Instance]]:
    """Hold out a fifth of the frames, in runs: a frame's neighbour in a video is no test of it."""
    frames = [list(group) for _, group in groupby(instances, lambda each: each.frame)]
    if len(frames) < MIN_FRAMES:
        raise SynpoError(
            f"only {len(frames)} frames show the object, and fine-tuning needs {MIN_FRAMES} or more"
        )
    runs = min(_RUNS, len(frames))
    is_held = [index * runs // len(frames) % 5 == 2 for index in range(len(frames))]
    training = [frame for frame, held in zip(frames, is_held, strict=True) if not held]
    held_out = [frame for frame, held in zip(frames, is_held, strict=True) if held]
    held_out = held_out[:: math.ceil(len(held_out) / _MAX_HELD_OUT)]
    return [x for frame in training for x in frame], [x for frame in held_out for x in frame]


def measure(model: Model, instances: Sequence[Instance], device: str = "auto") -> dict[str, Any]:
    """The network's own median errors and, if it can run, how the whole estimator does."""
    farthest = max(np.linalg.norm(each.pose[:3, 3]) for each in instances) + model.mesh.diameter
    reach = max(Settings().max_distance, 2 * float(farthest))
    estimator = Estimator(model, device=device, max_distance=reach)
    obj = estimator.for_object(model.name)
    searches = not obj.needs_depth or suit_sensor(instances, "rgbd")
    errors, found, wrong = [], 0, 0
    for _, group in groupby(instances, lambda each: each.frame):
        copies = list(group)
        rgb, camera, depth = copies[0].read()
        frame = obj.input_frame(Frame(rgb, camera, depth, estimator.settings))
        for copy, poses in zip(copies, _unrefined(obj, frame, copies), strict=True):
            measured = [pose_error(model, pose, copy.pose) for pose in poses]
            errors.append(min(measured, default=(math.inf, math.pi)))
        if searches:
            poses = [detection.pose for detection in estimator.estimate(rgb, camera, depth)]
            found += sum(_is_among(obj, copy.pose, poses) for copy in copies)
            wrong += sum(not _is_among(obj, pose, copies[0].all_poses) for pose in poses)
    metres, radians = np.median(errors, axis=0).tolist()
    figures = {
        "instances": len(instances),
        "median_mm": round(1000 * metres, 1) if math.isfinite(metres) else None,
        "median_degrees": round(math.degrees(radians), 1),
    }
    return figures | ({"found": found, "wrong": wrong} if searches else {})


def _is_among(obj: ObjectEstimator, pose: np.ndarray, others: list[np.ndarray]) -> bool:
    return any(obj.pose_metric.distance(pose, other) < SAME_POSE for other in others)


def _unrefined(
    obj: ObjectEstimator, frame: Frame, copies: list[Instance]
) -> list[list[np.ndarray]]:
    """For each copy, the first guesses that may be meant for it. A regressor is given its mask."""
    proposer = obj.proposer
    if isinstance(proposer, MaskProposer) and proposer.sees_whole_frame:
        return [[poses[0] for poses in proposer.regressed(frame, None)]] * len(copies)
    if isinstance(proposer, MaskProposer):
        masks = (_instance_mask(obj.model, frame, copy) for copy in copies)
        return [proposer.regress_instance(frame, mask)[:1] for mask in masks]
    groups = proposer.candidates(frame, obj.detect(frame))
    return [[poses[0] for poses in groups if poses]] * len(copies)


def _instance_mask(model: Model, frame: Frame, copy: Instance) -> InstanceMask:
    mask = copy.mask(model.mesh)
    step = max(round(math.sqrt(np.count_nonzero(mask)) / 20), 1)
    rows, columns = np.nonzero(mask)
    cells = np.unique(np.stack([columns, rows], axis=1) // step, axis=0) * step + (step - 1) / 2
    # The frame's pixels are square, and the stored image's may not be.
    scale = frame.camera.width / mask.shape[1], frame.camera.height / mask.shape[0]
    return InstanceMask((cells + 0.5) * scale - 0.5, np.full(len(cells), float(step)))
