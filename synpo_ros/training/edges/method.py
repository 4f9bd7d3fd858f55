"""Trains the pose interpreter of the `edges` method."""

from dataclasses import asdict, replace

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.edges_coding import DETECTION_SIDE, PAPER_CAMERA, PAPER_DIAMETER, SIZES
from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import Model, Parts
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.edge_views import CadEdges, LabelledView, paper_pose, scene_view
from synpo_ros.synthesis.subject import Subject
from synpo_ros.synthesis.views import ZOOM_DISTANCES, random_pose
from synpo_ros.training.checkpoint import Checkpoints
from synpo_ros.training.edges.task import SCHEDULES, EdgesTask, Schedule
from synpo_ros.training.loop import fit

_PAPER_POSES = 64_000
_CAD_SHARE = 0.15  # of the default size's views; the rest are edges detected in cluttered renders


class RenderedViews:
    """The `ViewSource` for `settings.size`."""

    def __init__(self, mesh: Mesh, settings: TrainSettings) -> None:
        self._subject, self._settings = Subject(mesh, settings.upright), settings
        self._cad = CadEdges(self._subject.shape.mesh)

    def __call__(self, rng: np.random.Generator) -> LabelledView:
        subject, mesh = self._subject, self._cad.mesh
        if self._settings.size == "paper":
            own = np.random.default_rng([self._settings.seed, int(rng.integers(_PAPER_POSES))])
            pose = paper_pose(own, mesh, PAPER_CAMERA, subject.diameter / PAPER_DIAMETER)
            return LabelledView(self._cad.view(pose, PAPER_CAMERA), pose)
        if rng.random() > _CAD_SHARE:
            return scene_view(rng, subject, DETECTION_SIDE)
        pose = random_pose(rng, subject, np.array([0.0, 0.0, 1.0]), ZOOM_DISTANCES)
        zoom = Zoom.around(transform_points(pose, mesh.vertices), DETECTION_SIDE)
        pose = zoom.from_optical(pose)
        return LabelledView(self._cad.view(pose, zoom.camera), pose)


def schedule_for(settings: TrainSettings) -> Schedule:
    schedule = SCHEDULES[settings.size]
    samples = settings.samples or schedule.samples
    return replace(schedule, samples=samples, rolls=settings.upright == "any")


def train_networks(model: Model, checkpoint_of: Checkpoints) -> Parts:
    mesh, settings = model.mesh, model.settings
    variant, schedule = SIZES[settings.size], schedule_for(settings)
    views = RenderedViews(mesh, settings)
    task = EdgesTask(mesh, model.symmetry, views, variant, schedule, settings.seed)
    fit(task, settings.device, title="Learning edges", checkpoint=checkpoint_of("edges"))
    return model_parts(task)


def model_parts(task: EdgesTask) -> Parts:
    stored = store_network(task.network, task.batch(0)["images"][:1])
    info = {"edges": asdict(task.variant), "edges_schedule": asdict(task.schedule)}
    return {"edges": stored}, {}, info
