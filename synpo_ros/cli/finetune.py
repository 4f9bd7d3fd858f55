"""`synpo finetune`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from synpo_ros.cli import options
from synpo_ros.cli.printing import print_table, printable
from synpo_ros.files import MODEL, check_outputs

_ROWS = {
    "median_mm": "network alone, median mm",
    "median_degrees": "network alone, median degrees",
    "found": "found by the estimator",
    "wrong": "wrong poses",
}


def finetune(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="It is left as it is.")],
    bop: Annotated[Path, typer.Option(help="Labelled frames, such as `synpo label` writes.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new .synpo file.")],
    split: Annotated[str | None, typer.Option(help="Needed if the set has several.")] = None,
    object_id: Annotated[
        int | None, typer.Option(help="Needed if neither the name nor the size tells.")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="Images for each network.")] = 12_000,
    seed: int = 0,
    device: options.Device = options.DEFAULTS.device,
) -> None:
    """Continue a model on labelled frames, and report its held-out error before and after."""
    from synpo_ros.datasets.bop import BopDataset
    from synpo_ros.networks.model_file import load_model, save_model

    check_outputs([(output, MODEL)], [model])
    original = load_model(model)
    replace(original.settings, samples=samples, seed=seed, device=device)  # checks them
    is_own = split is None and (bop / "train").is_dir()
    dataset = BopDataset(bop, "train" if is_own else split)

    from synpo_ros.training import finetune as tuning
    from synpo_ros.training.loop import is_leader

    tuned = tuning.finetune(original, dataset, samples, object_id, seed, device)
    if not is_leader():
        return
    save_model(tuned, output)
    before, after = (tuned.info["finetuning"][key] for key in ("before", "after"))
    rows = [[f"{before['instances']} held-out instances", "before", "after"]]
    for key in (key for key in _ROWS if key in before):
        rows.append(
            [_ROWS[key], *("-" if x[key] is None else str(x[key]) for x in (before, after))]
        )
    print_table(rows)
    if after.get("found", 0) < before.get("found", 0):
        logging.getLogger(__name__).warning("the new model finds fewer: check the labels' overlays")
    print(printable(f"Wrote {output}"))
