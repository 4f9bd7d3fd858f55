"""How the time of a search and of tracking grows with the image, the instances and the models."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from synpo_ros.benchmarks.timing import JOBS, Shot, Timing, measure, rendered_shots
from synpo_ros.estimation.estimator import Estimator
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.networks.model import Model
from synpo_ros.synthesis.frames import capture, plain_camera
from synpo_ros.synthesis.scenes import Layout, arrange, look_at, random_lighting, seen_from
from synpo_ros.synthesis.subject import Subject

SIZES = (640, 480), (1280, 720), (1920, 1080)
_INSTANCES, _MODELS = (1, 10, 50), 10
_MANY = 500  # instances, in a frame with ten times as many pixels
_JOBS = {name: JOBS[name] for name in ("search", "track, each object")}


def measure_scaling(estimator: Estimator, frames: int, seed: int) -> Iterator[tuple[str, Timing]]:
    """Time each case on renders of the first model's object. Models are repeated to make ten."""
    models = list(estimator.models.values())
    first = models[0]
    alone = Estimator(first, estimator.settings)
    for width, height in SIZES:
        shots = list(rendered_shots(first, plain_camera(width, height), frames, seed))
        for name, timing in measure(alone, shots, seed, _JOBS).items():
            yield f"{width}x{height}: {name}", timing
    reach = 100 * first.mesh.diameter
    far_sighted = Estimator(first, estimator.settings, max_distance=reach, max_instances=_MANY)
    for count in _INSTANCES:
        shots = [_spread_out(first, count, SIZES[1], [seed, index]) for index in range(2)]
        for name, timing in measure(far_sighted, shots, seed, _JOBS).items():
            yield f"1280x720, {count} in view: {name}", timing
    crowd = [_spread_out(first, _MANY, (4048, 2276), [seed])]
    for name, timing in measure(far_sighted, crowd, seed, {"search": JOBS["search"]}).items():
        yield f"4048x2276, {_MANY} in view: {name}", timing
    others = [
        replace(m, name=f"{m.name} {n}")
        for n, m in zip(range(1, _MODELS), cycle(models[1:] or models))
    ]
    many, timing = Estimator([first, *others], estimator.settings), Timing()
    for shot in rendered_shots(first, plain_camera(), frames, seed):
        timing.call(partial(many.estimate, *shot[:3]))
    yield f"640x480, {_MODELS} models: search", timing


def _spread_out(model: Model, count: int, size: tuple[int, int], seed: list[int]) -> Shot:
    """Copies on a table, seen from above and from the same distance however many they are."""
    rng, focal = np.random.default_rng(seed), plain_camera(*SIZES[1]).fx
    camera = Camera(intrinsic_matrix(focal, focal, size[0] / 2, size[1] / 2), *size)
    subject = Subject(model.mesh, model.settings.upright)
    bodies = arrange(rng, subject, Layout(count, 0, spread=0.7 * math.sqrt(count), tumbled=0))
    to_camera = look_at(np.zeros(3), np.array([0, 0, 15 * subject.diameter]), 1.3, 0)
    staged = seen_from(bodies, count, to_camera, random_lighting(rng, subject.diameter))
    frame = capture(rng, staged, camera)
    return Shot(frame.rgb, camera, frame.depth, model.name, frame.poses)
