"""Whether scores and covariances hold, on the scenes that `bins.py suite` makes.

python experiments/calibration.py FOLDER SCENES/bolt-stereo SCENES/nut-wrist ...

FOLDER holds a model for each part, such as bolt.synpo.
"""

from pathlib import Path

import numpy as np
import typer
from bins import Judge, read_scenes

from synpo_ros import Camera, Estimator
from synpo_ros.evaluation.pose_errors import CHI_SQUARED_95, squared_distance


def main(folder: Path, scenes: list[Path]) -> None:
    outcomes, inside = [], []
    for own in scenes:
        estimator = Estimator(folder / f"{own.name.partition('-')[0]}.synpo", max_instances=200)
        (model,), judge = estimator.models.values(), Judge(own)
        camera, wanted, found = Camera.from_file(own / "camera.json"), 0, 0
        for _, rgb, depth, truth in read_scenes(own):
            detections = estimator.estimate(rgb, camera, depth)
            wanted += sum(instance["visible"] >= 0.7 for instance in truth)
            for each, record in zip(detections, judge.match(detections, truth), strict=True):
                outcomes.append((each.score, record["right"]))
                found += record["right"] and record["visible"] >= 0.7
                if truth and record["mm"] < 100 * model.mesh.diameter:
                    pose = model.symmetry.nearest(
                        np.array(truth[record["instance"]]["pose"]), each.pose
                    )
                    inside.append(squared_distance(each, pose, model.mesh.centre) < CHI_SQUARED_95)
        print(f"{own.name}: found {found} of the {wanted} that are 70% visible")
    scores, right = np.transpose(outcomes)
    for low, high in (0.5, 0.8), (0.8, 0.95), (0.95, 1.0):
        band = (scores >= low) & (scores < high)
        counts = f"{right[band].sum():.0f} of {band.sum()} right"
        print(f"scores {low} to {high}: mean {scores[band].mean():.2f}, {counts}")
    print(f"truth inside the 95% ellipsoid: {sum(inside)} of {len(inside)}")


if __name__ == "__main__":
    typer.run(main)
