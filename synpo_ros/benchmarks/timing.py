"""Times refinement, the search and tracking, beside their peers on the same frames."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple, TypeVar

import numpy as np

from synpo_ros.benchmarks import open3d_icp, point_pairs
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.datasets.identify import identify, object_to_mesh
from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.pose_metric import SAME_POSE
from synpo_ros.estimation.common.view import take_view
from synpo_ros.estimation.estimator import Estimator
from synpo_ros.estimation.tracker import Tracker
from synpo_ros.evaluation.pose_errors import nudge
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import invert
from synpo_ros.networks.model import Model
from synpo_ros.synthesis.frames import capture
from synpo_ros.synthesis.scenes import Layout, stage_frame
from synpo_ros.synthesis.subject import Subject

Result = TypeVar("Result")

_START_ANGLE, _START_SHIFT = math.radians(12), 0.1
_REPEATS, _TRACKED_FRAMES = 3, 20
_MIN_VISIBILITY = 0.5


class Shot(NamedTuple):
    """A frame, and the true poses of one model's instances that are at least half visible."""

    rgb: np.ndarray
    camera: Camera
    depth: np.ndarray
    name: str
    poses: list[np.ndarray]


@dataclass
class Timing:
    """The seconds that each call took, and how far each pose was from the truth in diameters."""

    seconds: list[float] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)

    def call(self, function: Callable[[], Result]) -> Result:
        started = time.perf_counter()
        result = function()
        self.seconds.append(time.perf_counter() - started)
        return result

    def summary(self) -> dict[str, float | None]:
        right = [gap for gap in self.gaps if gap < SAME_POSE]
        return {
            "median_ms": 1000 * float(np.median(self.seconds)),
            "right": len(right),
            "of": len(self.gaps),
            "median_error": float(np.median(right)) if right else None,
        }


def rendered_shots(model: Model, camera: Camera, count: int, seed: int) -> Iterator[Shot]:
    subject = Subject(model.mesh, model.settings.upright)
    for index in range(count):
        rng = np.random.default_rng([seed, 4, index])
        staged = stage_frame(rng, subject, camera, Layout(clutter=12, spread=2.5))
        frame = capture(rng, staged, camera)
        if frame.visibility[0] >= _MIN_VISIBILITY:
            yield Shot(frame.rgb, camera, frame.depth, model.name, frame.poses)


def labelled_shots(model: Model, dataset: BopDataset, count: int) -> Iterator[Shot]:
    object_id = identify(model.name, model.mesh, dataset)
    from_mesh = invert(object_to_mesh(model.name, model.mesh, dataset.objects[object_id]))
    for frame in dataset.frames:
        labels = [each for each in frame.labels if each.object_id == object_id]
        poses = [each.pose @ from_mesh for each in labels if each.visibility >= _MIN_VISIBILITY]
        if poses and (count := count - 1) >= 0:
            rgb, camera, depth = frame.read()
            if depth is not None:
                yield Shot(rgb, camera, depth, model.name, poses)


Job = Callable[[Estimator, Shot, Timing, np.random.Generator], None]


def measure(
    estimator: Estimator, shots: list[Shot], seed: int, jobs: dict[str, Job]
) -> dict[str, Timing]:
    """Refinement starts 12 degrees and 0.1 diameters off."""
    if not shots:
        raise SynpoError("no frame with depth shows half of a model's object: give more --frames")
    timings = {name: Timing() for name in jobs}
    for name, job in jobs.items():
        job(estimator, shots[0], Timing(), np.random.default_rng(seed))  # loads compiled code
        rng = np.random.default_rng(seed)
        for shot in shots:
            job(estimator, shot, timings[name], rng)
    return {name: timing for name, timing in timings.items() if timing.seconds}


def _gaps(estimator: Estimator, shot: Shot, found: list[np.ndarray]) -> list[float]:
    gap = estimator.for_object(shot.name).pose_metric.distance
    return [min((gap(pose, truth) for pose in found), default=math.inf) for truth in shot.poses]


def _starts(estimator: Estimator, shot: Shot, rng: np.random.Generator) -> list[np.ndarray]:
    obj = estimator.for_object(shot.name)
    shift = _START_SHIFT * obj.diameter
    return [nudge(rng, shot.poses[0], obj.centre, _START_ANGLE, shift) for _ in range(_REPEATS)]


def _search(estimator: Estimator, shot: Shot, timing: Timing, rng: np.random.Generator) -> None:
    search = partial(estimator.estimate, shot.rgb, shot.camera, shot.depth, [shot.name])
    found, *_ = [timing.call(search) for _ in range(_REPEATS)]
    timing.gaps += _gaps(estimator, shot, [each.pose for each in found])


def _refine(estimator: Estimator, shot: Shot, timing: Timing, rng: np.random.Generator) -> None:
    for start in _starts(estimator, shot, rng):
        found = timing.call(partial(estimator.refine, shot.name, start, *shot[:3]))
        timing.gaps.append(_gaps(estimator, shot, [found.pose] if found else [])[0])


def _refine_with_peer(
    estimator: Estimator, shot: Shot, timing: Timing, rng: np.random.Generator
) -> None:
    proxy = estimator.for_object(shot.name).surface.fine
    for start in _starts(estimator, shot, rng):
        # The peer is given the visible points, and not charged for finding them.
        visible = take_view(proxy, start, open3d_icp.POINTS, False).points
        job = visible, start, (proxy.centre, proxy.diameter), shot.camera, shot.depth
        found = timing.call(partial(open3d_icp.refine_with_open3d, *job))
        timing.gaps.append(_gaps(estimator, shot, [found])[0])


@cache
def _matcher(model: Model) -> point_pairs.PointPairMatcher:
    return point_pairs.PointPairMatcher(model.mesh)


def _search_with_peer(
    estimator: Estimator, shot: Shot, timing: Timing, rng: np.random.Generator
) -> None:
    """Any of its poses counts, as if it had a perfect way to choose."""
    matcher, reach = _matcher(estimator.models[shot.name]), estimator.settings.max_distance
    found = timing.call(partial(matcher.search, shot.camera, shot.depth, reach))
    timing.gaps += _gaps(estimator, shot, found)


def _track(estimator: Estimator, shot: Shot, timing: Timing, rng: np.random.Generator) -> None:
    tracker = Tracker(Estimator(estimator.models[shot.name], estimator.settings))
    found = tracker.update(*shot[:3], 0.0)
    for index in range(1, 1 + _TRACKED_FRAMES * bool(found)):
        found = timing.call(partial(tracker.update, *shot[:3], index / 30))
        timing.seconds[-1] /= max(len(found), 1)
    timing.gaps += _gaps(estimator, shot, [each.pose for each in found])


JOBS: dict[str, Job] = {"search": _search, "refine": _refine, "track, each object": _track}


def installed_peers() -> dict[str, Job]:
    peers: dict[str, Job] = {"Open3D's ICP": _refine_with_peer} if find_spec("open3d") else {}
    return peers | (
        {"OpenCV's point pairs": _search_with_peer} if point_pairs.is_installed() else {}
    )
