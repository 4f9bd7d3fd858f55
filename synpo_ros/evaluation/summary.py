"""A finished evaluation's figures, as data and as rows of text."""

from typing import Any

import numpy as np

from synpo_ros.evaluation.scoring import Scorer

_SHARES = "ADD(-S)", "ADD", "ADD-S", "VSD", "MSSD", "MSPD", "AR", "5cm5deg", "precision"


def summarise(scorer: Scorer, names: dict[int, str]) -> dict[str, Any]:
    """Plain JSON. Shares run from 0 to 1, and null is a figure that cannot be known.

    Args:
        names: By object id, where they differ from the data set's.
    """
    seconds = [x.seconds for x in scorer.answers.values() if x.seconds is not None]
    total = scorer.total()
    return {
        "dataset": scorer.dataset.root.name,
        "split": scorer.dataset.split,
        "frames": len(scorer.answers),
        "benchmark_targets": scorer.targets is not None,
        "min_visibility": scorer.min_visibility,
        "symmetric": scorer.symmetric,
        "median_ms": 1000 * float(np.median(seconds)) if seconds else None,
        "all": total.figures(),
        "objects": {
            str(key): {"name": names.get(key, scorer.dataset.objects[key].name), **tally.figures()}
            for key, tally in scorer.tallies.items()
        },
        "misses": [
            {
                "scene_id": x.frame.scene_id,
                "im_id": x.frame.image_id,
                "obj_id": x.label.object_id,
                "visibility": x.label.visibility,
                "ADD": None if x.errors is None else x.errors.add,
            }
            for x in total.outcomes
            if not x.is_found
        ],
    }


def table_rows(summary: dict[str, Any]) -> list[list[str]]:
    """A header, a row for each object, and one for all instances together."""
    rows = [["object", "found", *_SHARES, "cm", "deg"]]
    named = [(f"{key}: {x['name']}", x) for key, x in summary["objects"].items()]
    for name, figures in [*named, ("all", summary["all"])]:
        shares = [_shown(figures[key], 100, 1) for key in _SHARES]
        errors = _shown(figures["cm"], 1, 2), _shown(figures["deg"], 1, 1)
        rows.append([name, f"{figures['found']}/{figures['instances']}", *shares, *errors])
    return rows


def notes(summary: dict[str, Any]) -> list[str]:
    """What a reader needs to compare the table with others."""
    counted = "the benchmark's targets" if summary["benchmark_targets"] else "instances"
    symmetric = ", ".join(map(str, summary["symmetric"]))
    lines = [
        f"{summary['dataset']}/{summary['split']}: {summary['frames']} frames; {counted} at least "
        f"{summary['min_visibility']:.0%} visible.",
        "Found: ADD(-S) under 0.1 diameters. "
        + (f"Scored with ADD-S: {symmetric}." if symmetric else "No object is scored with ADD-S."),
        "Recalls and precision are in percent; cm and deg are medians of those found.",
    ]
    if summary["all"]["AR"] is None:
        lines.append("Without depth there is no VSD, and so no BOP average recall (AR).")
    if summary["median_ms"] is not None:
        lines.append(f"Median time: {summary['median_ms']:.1f} ms a frame.")
    return lines


def _shown(value: float | None, factor: float, decimals: int) -> str:
    return "-" if value is None else f"{factor * value:.{decimals}f}"
