"""CUDA beside the CPU of the same machine.

    python experiments/gpu.py training paper estimation --model A.synpo --model B.synpo

`training` and `paper` use the demo part. `estimation` uses renders of each model's object.
"""

import time
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer

from synpo_ros import Estimator
from synpo_ros.benchmarks.timing import rendered_shots
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.methods import METHODS, load
from synpo_ros.networks.model import Model
from synpo_ros.networks.model_file import load_model
from synpo_ros.networks.runtime import make_runner
from synpo_ros.resources import shipped_file
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.frames import plain_camera
from synpo_ros.training import loop

DEVICES = "cpu", "cuda"


def trained(device: str, samples: int, **settings: str) -> tuple[Model, list[int]]:
    """The demo part with that method's networks, and each one's images a second.

    Only the second half of the steps is timed, so that starting does not count.
    """
    demo, steps, learn = load_model(shipped_file("models/demo.synpo")), {}, loop._learn

    def timed(task, runner, learner, batch):
        images = batch["image"] if "image" in batch else batch["images"]
        steps.setdefault(task, []).append((time.perf_counter(), len(images)))
        return learn(task, runner, learner, batch)

    model = replace(demo, settings=TrainSettings(device=device, samples=samples, **settings))
    with patch.object(loop, "_learn", timed):
        parts = load(METHODS[model.settings.method].trainer)(model, lambda name: None)
    halves = [np.array(each[len(each) // 2 :]) for each in steps.values()]
    rates = [round(half[1:, 1].sum() / np.ptp(half[:, 0])) for half in halves]
    return model.with_parts(parts), rates


def training() -> None:
    for settings in {}, {"sensor": "rgb"}, {"method": "synponet"}, {"method": "edges"}:
        samples = 14_000 if "sensor" in settings else 7000
        rates = {device: trained(device, samples, **settings)[1] for device in DEVICES}
        print(f"training {settings}: images a second: {rates}", flush=True)


def paper() -> None:
    """SynPo-Net at the paper's size."""
    model, rates = trained("cuda", 2400, method="synponet", size="paper")
    print(f"paper: learns from {rates[0]} images a second", flush=True)
    image = np.random.default_rng(0).random((1, 1, 448, 448), np.float32)
    for device in DEVICES:
        run = partial(make_runner(model.networks["synponet"], device), image)
        seconds = np.median(timeit.repeat(run, number=1, repeat=15))
        print(f"paper: {device}: {1 / seconds:.0f} frames a second", flush=True)


def estimation(path: Path) -> None:
    model, found, milliseconds = load_model(path), {}, {}
    shots = [shot[:3] for shot in rendered_shots(model, plain_camera(), 10, 0)]
    for device in DEVICES:
        estimate = Estimator(model, device=device).estimate
        found[device] = [estimate(*shot) for shot in shots]
        seconds = [timeit.timeit(partial(estimate, *shot), number=1) for shot in shots]
        milliseconds[device] = round(1000 * float(np.median(seconds)), 1)
    gaps = [pose_error(model, a[0].pose, b[0].pose) for a, b in zip(*found.values()) if a and b]
    gaps = np.reshape(gaps, (-1, 2)) * (1000, 180 / np.pi)
    print(
        f"estimation: {path.stem}: ms {milliseconds}; "
        f"poses { {device: sum(map(len, each)) for device, each in found.items()} }; "
        f"mm and degrees apart: median {np.median(gaps, 0).round(2)}, most {gaps.max(0).round(2)}",
        flush=True,
    )


def main(studies: list[str], model: list[Path] | None = None) -> None:
    for study in studies:
        if study == "estimation":
            for path in model or [shipped_file("models/demo.synpo")]:
                estimation(path)
        else:
            {"training": training, "paper": paper}[study]()


if __name__ == "__main__":
    typer.run(main)
