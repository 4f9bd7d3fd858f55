"""The studies of the SynPo-Net paper, Table 1 and section 5.3.1, at a chosen budget.

    python experiments/synponet_studies.py FOLDER --bop lm --bop lmo --object 8 --samples 36000

Each row trains one network on renders of the object's mesh and scores it on unseen renders and on
the real frames. At the default size the box comes from the labels, so that only the regressor is
studied. Finished rows are kept in FOLDER, and a stopped one resumes.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer

from synpo_ros.cli.printing import print_table
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.evaluation.metrics import add_error
from synpo_ros.files import write_atomically
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import rotation_angle, transform_points
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.synponet_coding import SIZES
from synpo_ros.rendering.scene import Lighting, Material
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.views import render_over
from synpo_ros.training.checkpoint import Checkpoint
from synpo_ros.training.loop import fit
from synpo_ros.training.synponet.task import SCHEDULES, SynpoNetTask

_ALL = {"resolution", "no pooling", "so(3)", "dynamic", "adjusted"}
ROWS = {
    "none": set(),
    "resolution": {"resolution"},
    "resolution, no pooling": {"resolution", "no pooling"},
    "resolution, so(3)": {"resolution", "so(3)"},
    "resolution, no pooling, so(3)": {"resolution", "no pooling", "so(3)"},
    "those, dynamic": _ALL - {"adjusted"},
    "all": _ALL,
    "all, another seed": _ALL | {"another seed"},
    "all, RGB": _ALL | {"rgb"},
}
_RENDERS, _MIN_VISIBILITY = 512, 0.8
_UNSEEN = 10**12  # no training run reaches this picture


class Photo(NamedTuple):
    rgb: np.ndarray
    camera: Camera
    pose: np.ndarray


def read_photos(folders: list[Path], object_id: int) -> list[Photo]:
    return [
        Photo(*frame.read()[:2], label.pose)
        for folder in folders
        for frame in BopDataset(folder).frames
        for label in frame.labels
        if label.object_id == object_id and label.visibility > _MIN_VISIBILITY
    ]


def zoom_on(task: SynpoNetTask, pose: np.ndarray) -> Zoom:
    if task.variant.whole_frame:
        return Zoom(np.eye(3), task.variant.frame_camera)
    return Zoom.around(transform_points(pose, task.coder.mesh.vertices), task.variant.side)


def as_batch(task: SynpoNetTask, rgb: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(task.variant.network_input(rgb)[None])


def errors(task: SynpoNetTask, cases: list[tuple[np.ndarray, Zoom, np.ndarray]]) -> dict:
    """Over pictures, each with its zoom and the true pose in that zoom's frame."""
    mesh, degrees, adds = task.coder.mesh, [], []
    for rgb, zoom, truth in cases:
        pose = task.coder.decode(task.network(as_batch(task, rgb))[0].numpy(), zoom)
        degrees.append(np.degrees(rotation_angle(pose, truth)))
        adds.append(add_error(mesh.vertices, pose, truth) / mesh.diameter)
    return {
        "count": len(cases),
        "median_degrees": float(np.median(degrees)),
        "median_add": float(np.median(adds)),
        "add_percent": 100 * float(np.mean(np.array(adds) < 0.1)),
    }


def activation_gap(task: SynpoNetTask, cases: list[tuple[np.ndarray, Zoom, np.ndarray]]) -> dict:
    """After the third block: each photo against itself with the model drawn over the object."""
    trunk = torch.nn.Sequential(task.network.stem, task.network.stages[0])
    gap, level = torch.zeros(()), 0.0
    for rgb, zoom, truth in cases:
        drawn = render_over(rgb, task.subject, truth, zoom.camera, Material(), Lighting())
        real = trunk(as_batch(task, rgb))
        gap = gap + (real - trunk(as_batch(task, drawn))).abs() / len(cases)
        level += real.mean().item() / len(cases)
    figures = {"max": gap.max().item(), "mean": gap.mean().item(), "deviation": gap.std().item()}
    return figures | {"mean_over_activation": figures["mean"] / level}


@torch.inference_mode()
def score(task: SynpoNetTask, photos: list[Photo]) -> dict[str, Any]:
    real = []
    for rgb, camera, pose in photos:
        zoom = zoom_on(task, pose)
        real.append((zoom.warp(rgb, camera), zoom, zoom.from_optical(pose)))
    renders = [task.picture(_UNSEEN + number) for number in range(_RENDERS)]
    return {
        "renders": errors(task, renders),
        "photos": errors(task, real),
        "gap": activation_gap(task, real),
    }


def main(
    folder: Annotated[Path, typer.Argument(help="For the results and checkpoints.")],
    bop: Annotated[list[Path], typer.Option(help="Real frames; the first also gives the mesh.")],
    object_id: Annotated[int, typer.Option("--object", help="An object with no symmetry.")] = 8,
    samples: Annotated[int, typer.Option(min=1, help="Training images for each row.")] = 36_000,
    epochs: Annotated[int, typer.Option(min=1, help="Uses of each render.")] = 8,
    size: Annotated[str, typer.Option(help="default or paper.")] = "default",
    upright: str = "z",
    backgrounds: str = "",
    device: str = "auto",
) -> None:
    settings = TrainSettings(
        method="synponet",
        size=size,
        upright=upright,
        backgrounds=backgrounds,
        samples=samples,
        device=device,
    )
    mesh, photos = BopDataset(bop[0]).mesh(object_id), read_photos(bop, object_id)
    if not photos:
        raise typer.BadParameter(f"no frame shows object {object_id} well")
    identity = json.dumps([object_id, samples, epochs, size, upright, backgrounds, str(bop)])
    results = {}
    for number, (name, on) in enumerate(ROWS.items()):
        path = folder / f"row_{number}.json"
        if not path.exists() or json.loads(path.read_bytes())["identity"] != identity:
            variant = replace(
                SIZES[size],
                side=SIZES[size].side // (1 if "resolution" in on else 2),
                pooling="no pooling" not in on,
                quaternion="so(3)" not in on,
                adjusted="adjusted" in on,
                rgb="rgb" in on,
            )
            schedule = replace(SCHEDULES[size], epochs=epochs, dynamic="dynamic" in on)
            if size == "paper" and not variant.adjusted:
                schedule = replace(schedule, batch=32, rate=1e-4)
            seeded = replace(settings, seed=int("another seed" in on))
            task = SynpoNetTask(mesh, Symmetry.none(), seeded, variant, schedule)
            checkpoint = Checkpoint(path.with_suffix(".checkpoint"), identity)
            fit(task, device, title=name, checkpoint=checkpoint)
            figures = score(task, photos) | {"identity": identity}
            write_atomically(path, json.dumps(figures, indent=1).encode())
            checkpoint.path.unlink(missing_ok=True)
        results[name] = json.loads(path.read_bytes())
    report(results)


def report(results: dict[str, dict[str, Any]]) -> None:
    for title, keys in (
        ("renders", ("median_degrees", "median_add", "add_percent")),
        ("photos", ("count", "median_degrees", "median_add", "add_percent")),
        ("gap", ("max", "mean", "deviation", "mean_over_activation")),
    ):
        rows = [[name, *(f"{row[title][k]:.3g}" for k in keys)] for name, row in results.items()]
        print_table([[title, *keys], *(rows[-3:] if title == "gap" else rows)])
        print()


if __name__ == "__main__":
    typer.run(main)
