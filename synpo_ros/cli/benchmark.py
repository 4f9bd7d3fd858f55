"""`synpo benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from synpo_ros.cli import options
from synpo_ros.cli.options import DEFAULTS
from synpo_ros.cli.printing import print_json, print_table
from synpo_ros.errors import SynpoError
from synpo_ros.extras import install_command


def benchmark(
    models: Annotated[
        list[Path] | None, typer.Argument(metavar="MODEL...", help="By default, the demo's.")
    ] = None,
    bop: Annotated[Path | None, typer.Option(help="Time on these frames, not on renders.")] = None,
    width: Annotated[int, typer.Option(min=64, help="Of the rendered frames.")] = 640,
    height: Annotated[int, typer.Option(min=64, help="Of the rendered frames.")] = 480,
    frames: Annotated[int, typer.Option(min=1, help="The most frames for each model.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="Of the scenes and the start poses.")] = 0,
    as_json: options.AsJson = False,
    device: options.Device = DEFAULTS.device,
    threads: options.Threads = DEFAULTS.threads,
) -> None:
    """Time the search, refinement and tracking, beside Open3D's ICP on the same frames."""
    from synpo_ros.estimation.estimator import Estimator
    from synpo_ros.evaluation.benchmark import labelled_shots, measure, rendered_shots
    from synpo_ros.evaluation.bop import BopDataset
    from synpo_ros.resources import shipped_file
    from synpo_ros.synthesis.frames import plain_camera

    estimator = Estimator(
        models or shipped_file("models/demo.synpo"), device=device, threads=threads
    )
    dataset, shots = BopDataset(bop) if bop else None, []
    for model in estimator.models.values():
        if dataset is None:
            shots += list(rendered_shots(model, plain_camera(width, height), frames, seed))
        else:
            shots += list(labelled_shots(model, dataset, frames))
    if not shots:
        raise SynpoError("no frame with depth shows half of a model's object: give more --frames")
    results = {name: timing.summary() for name, timing in measure(estimator, shots, seed).items()}
    if as_json:
        print_json(results)
        return
    peer = results.get("Open3D's ICP", {}).get("median_ms")
    rows = [["", "median ms", "right", "median error", "times Open3D's speed"]]
    for name, result in results.items():
        took, error = result["median_ms"] or 0, result["median_error"]
        right = f"{result['right']} of {result['of']}"
        ratio = f"{peer / took:.1f}" if peer else ""
        rows.append([name, f"{took:.2f}", right, "" if error is None else f"{error:.4f} d", ratio])
    print_table(rows)
    if not peer:
        print(f"\nTo time the peer as well, {install_command('open3d')}")
