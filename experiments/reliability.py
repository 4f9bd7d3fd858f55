"""How far a model can be trusted, on rendered scenes that training has not seen.

python experiments/reliability.py models/demo.synpo
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from synpo_ros import Detection, Estimator, Tracker
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.evaluation.pose_errors import CHI_SQUARED_95, pose_error, squared_distance
from synpo_ros.geometry.transforms import invert, make_pose, rotation_from_vector
from synpo_ros.networks.model import Model
from synpo_ros.networks.model_file import load_model
from synpo_ros.rendering.scene import Material
from synpo_ros.synthesis.frames import SyntheticFrame, capture, plain_camera
from synpo_ros.synthesis.scenes import (
    Layout,
    arrange,
    look_at,
    random_layout,
    random_lighting,
    seen_from,
    stage_frame,
)
from synpo_ros.synthesis.subject import Subject

CAMERA = plain_camera()


def nearest(estimator: Estimator, found: Detection, shot: SyntheticFrame) -> tuple[float, int]:
    gap = estimator.for_object(found.name).pose_metric.distance
    return min(((gap(found.pose, pose), i) for i, pose in enumerate(shot.poses)), default=(1, -1))


def scores(model: Model, subject: Subject, frames: int) -> Iterator[str]:
    """Are poses right as often as their scores say, and as near as their covariances say?"""
    estimator, outcomes, inside = Estimator(model, min_score=0.05), [], []
    for index in range(frames):
        rng = np.random.default_rng([7, index])
        layout = replace(random_layout(rng, spread=1.8), look_alikes=index % 3)
        shot = capture(rng, stage_frame(rng, subject, CAMERA, layout), CAMERA)
        for found in estimator.estimate(shot.rgb, CAMERA, shot.depth):
            gap, match = nearest(estimator, found, shot)
            outcomes.append((found.score, gap < SAME_POSE, layout.look_alikes))
            if gap < SAME_POSE and found.score >= 0.5:
                truth = model.symmetry.nearest(shot.poses[match], found.pose)
                inside.append(squared_distance(found, truth, subject.centre) < CHI_SQUARED_95)
    score, right, look_alikes = np.array(outcomes).T
    for low, high in (0.05, 0.5), (0.5, 0.8), (0.8, 0.97), (0.97, 1.0):
        if (band := (score > low) & (score <= high)).any():
            counts = f"{right[band].sum():.0f} of {band.sum()} right"
            plain = band & (look_alikes == 0)
            counts += f"; without look-alikes {right[plain].sum():.0f} of {plain.sum()}"
            yield f"scores {low} to {high}: mean {score[band].mean():.2f}, {counts}"
    yield f"truth inside the 95% ellipsoid: {sum(inside)} of {len(inside)}"


def heaps(model: Model, subject: Subject, count: int, parts: int = 12) -> Iterator[str]:
    """Always takes the best-ranked part; where there is no pose, the top one is shaken off."""
    estimator, errors, stalls = Estimator(model), [], 0
    for index in range(count):
        rng = np.random.default_rng([8, index])
        bodies = arrange(rng, subject, Layout(parts, 0, spread=1.1, tumbled=0.7))
        finish = bodies[0].material if subject.colours is not None else Material((0.6,) * 3)
        bodies[:parts] = [replace(body, material=finish) for body in bodies[:parts]]
        to_camera = look_at(np.zeros(3), np.array([0, 0, 5.5 * subject.diameter]), 1.35, 0)
        lighting = random_lighting(rng, subject.diameter)
        for left in range(parts, 0, -1):
            shot = capture(rng, seen_from(bodies, left, to_camera, lighting), CAMERA)
            if found := estimator.estimate(shot.rgb, CAMERA, shot.depth):
                taken = nearest(estimator, found[0], shot)[1]
                errors.append(pose_error(model, found[0].pose, shot.poses[taken]))
            else:
                taken, stalls = int(np.argmax(shot.visibility)), stalls + 1
            del bodies[taken]
    metres, radians = np.array(errors).T
    good = np.count_nonzero((metres < 0.002) & (radians < math.radians(2)))
    yield f"heaps: {good} of {len(errors)} picks within 2 mm and 2 degrees; no pose {stalls} times"
    metres, radians = np.median(errors, axis=0)
    yield f"heaps: median error {1000 * metres:.2f} mm and {math.degrees(radians):.2f} degrees"


def wrist_camera(model: Model, subject: Subject, runs: int, frames: int = 60) -> Iterator[str]:
    """The camera swings over four still parts at 0.25 m/s and 45 degrees/s, at 30 Hz."""
    estimator, drifts, changes, held = Estimator(model), [], 0, []
    radius = 0.25 / math.radians(45)
    for run in range(runs):
        rng = np.random.default_rng([9, run])
        bodies = arrange(rng, subject, Layout(4, 0, spread=1.2, tumbled=0))
        lighting, tracker = random_lighting(rng, subject.diameter), Tracker(estimator)
        distance = max(5 * subject.diameter, 1.2 * radius)
        start = look_at(np.zeros(3), np.array([0, 0, distance]), math.acos(radius / distance), 0)
        ids: dict[int, set[int | None]] = {}
        places: dict[int, list[np.ndarray]] = {}
        for index in range(frames):
            swing = rotation_from_vector([0, 0, math.radians(45) * index / 30])
            to_camera = start @ make_pose(swing, np.zeros(3))
            shot = capture(
                rng, seen_from(bodies, 4, to_camera, lighting), CAMERA, stereo=bool(run % 2)
            )
            found = tracker.update(shot.rgb, CAMERA, shot.depth, index / 30, invert(to_camera))
            for each in found:
                part = nearest(estimator, each, shot)[1]
                ids.setdefault(part, set()).add(each.id)
                centre = invert(to_camera) @ each.pose @ np.append(subject.centre, 1)
                places.setdefault(part, []).append(centre[:3])
            held.append(len(found) / 4)
        changes += sum(len(each) - 1 for each in ids.values())
        drifts += [
            np.linalg.norm(each - np.mean(each, 0), axis=1).max() for each in places.values()
        ]
    yield f"wrist camera: {changes} id changes; held in {np.mean(held):.1%} of frames"
    yield f"wrist camera: largest drift {1000 * max(drifts):.2f} mm"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--scores", type=int, default=300, help="frames")
    parser.add_argument("--heaps", type=int, default=10, help="heaps of twelve")
    parser.add_argument("--wrist", type=int, default=4, help="runs of two seconds")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    subject = Subject(model.mesh, model.settings.upright)
    for study, count in (
        (scores, arguments.scores),
        (heaps, arguments.heaps),
        (wrist_camera, arguments.wrist),
    ):
        if count:
            print(*study(model, subject, count), sep="\n", flush=True)


if __name__ == "__main__":
    main()
