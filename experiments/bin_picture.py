"""The README's picture: a bin from the training renderer, beside the poses that are found in it.

python experiments/bin_picture.py bolt.synpo docs/bin.jpg
"""

from pathlib import Path

import numpy as np
import typer

from synpo_ros import Estimator
from synpo_ros.rendering.overlay import PALETTE, draw_outline
from synpo_ros.sensors.image_files import write_image
from synpo_ros.synthesis.frames import capture, plain_camera
from synpo_ros.synthesis.scenes import Layout, stage
from synpo_ros.synthesis.subject import Subject


def main(model: Path, output: Path, seed: int = 7) -> None:
    estimator, camera, rng = Estimator(model), plain_camera(), np.random.default_rng(seed)
    (mesh,) = (each.mesh for each in estimator.models.values())
    layout = Layout(16, 0, spread=1.2, tumbled=0, metal=True, settling=24, in_bin=True)
    seen_at = np.array([0, 0, 3.8 * mesh.diameter])
    frame = capture(rng, stage(rng, Subject(mesh), layout, seen_at), camera)
    found, drawn = estimator.estimate(frame.rgb, camera, frame.depth), frame.rgb // 2
    for number, each in enumerate(found):
        draw_outline(drawn, camera, mesh, each.pose, PALETTE[number % len(PALETTE)])
    write_image(output, np.hstack([frame.rgb, drawn]))
    print(f"{len(found)} poses for {len(frame.poses)} parts")


if __name__ == "__main__":
    typer.run(main)
