"""How good a `synponet` or `edges` model's poses are before ICP, and how long its network takes.

    python experiments/regressor_alone.py driller.synpo --bop lm/test/000008 --object 8

No label guides the search. Of a frame's boxes, the one whose pose the estimator ranks first after
refinement is taken, and the network's own pose for that box is scored.
"""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from synpo_ros.cli.printing import print_table
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.estimator import Estimator
from synpo_ros.estimation.propose.regression import MaskProposer
from synpo_ros.evaluation.metrics import add_error
from synpo_ros.geometry.transforms import rotation_angle


def main(
    model: Path,
    bop: Annotated[Path, typer.Option(help="Frames with one instance each.")],
    object_id: Annotated[int, typer.Option("--object")] = 8,
    threads: int = 0,
) -> None:
    estimator = Estimator(model, threads=threads)
    obj = estimator.for_object(next(iter(estimator.models)))
    proposer, mesh = obj.proposer, obj.model.mesh
    if not isinstance(proposer, MaskProposer):
        raise typer.BadParameter("the model's method must be synponet or edges")
    figures = []
    for shot in BopDataset(bop).frames:
        for label in (each for each in shot.labels if each.object_id == object_id):
            frame = obj.input_frame(Frame(*shot.read(), estimator.settings))
            cells, started = obj.detect(frame), time.perf_counter()
            groups = list(proposer.regressed(frame, cells))
            milliseconds, degrees, add = 1000 * (time.perf_counter() - started), 180.0, np.inf
            odds = [
                max(obj.refine(frame, start).log_odds for start in starts)
                for starts in proposer.candidates(frame, cells)
            ]
            if groups:
                pose = obj.model.symmetry.nearest(groups[np.argmax(odds)][0], label.pose)
                degrees = np.degrees(rotation_angle(pose, label.pose))
                add = add_error(mesh.vertices, pose, label.pose) / mesh.diameter
            figures.append((degrees, add, len(groups), milliseconds))
    if not figures:
        raise typer.BadParameter(f"no frame shows object {object_id}")
    rows = [*enumerate(figures), ("median", np.median(figures, axis=0))]
    header = ["frame", "degrees", "ADD (diameters)", "boxes", "regression (ms)"]
    print_table([header, *([str(name), *(f"{x:.3g}" for x in row)] for name, row in rows)])
    print(f"Within ADD 0.1 d: {sum(row[1] < 0.1 for row in figures)} of {len(figures)}")


if __name__ == "__main__":
    typer.run(main)
