"""`synpo demo`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from synpo_ros.errors import SynpoError
from synpo_ros.files import PICTURE, check_outputs


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture.")] = Path("demo.png"),
    seed: Annotated[int, typer.Option(min=0, help="Another number gives another scene.")] = 0,
) -> None:
    """Find the demo part in a rendered scene, draw it, and print the true error."""
    from synpo_ros.estimation.estimator import Estimator
    from synpo_ros.evaluation.pose_errors import pose_error
    from synpo_ros.rendering.overlay import draw_poses
    from synpo_ros.resources import shipped_file
    from synpo_ros.sensors.image_files import check_image_path, write_image
    from synpo_ros.synthesis.table_clip import TableClip

    check_image_path(output)
    check_outputs([(output, PICTURE)])
    estimator = Estimator(shipped_file("models/demo.synpo"))
    (model,) = estimator.models.values()
    scene = TableClip([model.mesh], seed)
    (rgb, millimetres), truths = scene.images(0), scene.poses(0).values()
    detections = estimator.estimate(rgb, scene.camera, millimetres / 1000)

    drawn = [(model.mesh, each.pose, f"{each.score:.2f}") for each in detections]
    write_image(output, draw_poses(rgb, scene.camera, drawn))
    print(f"Found {len(detections)} of the scene's {len(truths)} parts; wrote {output}")
    for each in detections:
        metres, radians = min(pose_error(model, each.pose, truth) for truth in truths)
        print(
            f"score {each.score:.2f}, {each.visibility:.0%} visible: "
            f"{1000 * metres:.2f} mm and {math.degrees(radians):.2f} degrees from the truth"
        )
    if not detections:
        raise SynpoError("no part was found with certainty in this scene: try another --seed")
