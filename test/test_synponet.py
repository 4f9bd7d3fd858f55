import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.cells import Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.pose_metric import PoseMetric
from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.propose.regression import RegressionProposer
from synpo_ros.estimation.propose.synponet_proposer import SynpoNetRegressor
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import (
    make_pose,
    rotation_angle,
    rotation_from_vector,
    transform_points,
)
from synpo_ros.geometry.zoom import pixel_rays
from synpo_ros.networks.model import Model
from synpo_ros.networks.model_file import load_model, save_model
from synpo_ros.networks.synponet import SynpoNet
from synpo_ros.networks.synponet_coding import SIZES
from synpo_ros.rendering.raster import render_depth
from synpo_ros.sensors.image_files import write_image
from synpo_ros.settings import Settings, TrainSettings
from synpo_ros.synthesis.demo_part import demo_part
from synpo_ros.training.checkpoint import Checkpoint
from synpo_ros.training.loop import fit
from synpo_ros.training.surface_arrays import surface_arrays
from synpo_ros.training.synponet.method import model_parts
from synpo_ros.training.synponet.task import SCHEDULES, SynpoNetTask, pose_loss

# The published network takes minutes on a CPU, so it is shrunk unless this is set.
FULL_SIZE = bool(os.environ.get("SYNPO_TEST_FULL_SIZE"))
PAPER = SIZES["paper"] if FULL_SIZE else replace(SIZES["paper"], side=64, width=0.125)


@pytest.fixture(scope="module")
def mesh():
    part = demo_part()
    return replace(part, vertices=part.vertices + (0.3, 0, -0.2))  # a far origin


@pytest.fixture(scope="module")
def make_task(mesh, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backgrounds")
    write_image(folder / "a.png", np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    settings = TrainSettings(method="synponet", size="paper", upright="z", backgrounds=str(folder))

    def make(variant=PAPER, **changes):
        schedule = replace(SCHEDULES["paper"], **changes)
        return SynpoNetTask(mesh, Symmetry.none(), settings, variant, schedule)

    return make


def assert_overfits(task):
    """The loss ends far below that of giving the mean answer for every picture."""
    targets = torch.from_numpy(task.batch(0)["targets"])
    blind = pose_loss([targets.mean(0).expand_as(targets)] * 3, targets)
    losses = fit(task, "cpu", workers=0)
    assert np.mean(losses[-5:]) < 0.25 * blind


@torch.no_grad()
def test_the_published_network_follows_the_text():
    network, image = SynpoNet(), torch.zeros(1, 1, 448, 448)
    layers = [layer for layer in network.modules() if not list(layer.children())]
    assert not any("Pool" in type(layer).__name__ for layer in layers)
    for index, layer in enumerate(layers):
        if isinstance(layer, nn.Conv2d):
            assert list(map(type, layers[index + 1 : index + 3])) == [nn.BatchNorm2d, nn.ReLU]
    shapes, features = [], network.stem(image)
    for stage in network.stages:
        shapes.append(tuple((features := stage(features)).shape[1:]))
    assert shapes == [(512, 28, 28), (528, 28, 28), (1024, 14, 14)]  # GoogLeNet's, twice as wide
    assert [output.shape for output in network(image)] == [(1, 6)] * 3
    assert network.eval()(image).shape == (1, 6)


def test_the_published_loss_and_optimiser(make_task):
    off = torch.tensor([[0.03, 0.04, 0, 0, 0.6, 0.8]])  # 5 hundredths of a diameter, one radian
    assert pose_loss([off, 2 * off, 4 * off], 0 * off) == pytest.approx(35 * (10 + 20 + 160))
    task = make_task()
    (adam,) = task.optimisers()
    assert type(adam) is torch.optim.Adam
    assert (adam.defaults["lr"], adam.defaults["betas"]) == (2e-4, (0.9, 0.99))
    assert (task.steps, task.rate(task.steps - 1)) == (800 * 40_000 // 16, 1)


@pytest.mark.parametrize("quaternion", [False, True])
@pytest.mark.parametrize("variant", [PAPER, SIZES["default"]])
def test_targets_decode_to_their_poses(make_task, variant, quaternion):
    task = make_task(replace(variant, quaternion=quaternion, width=0.125))
    for number in range(5):
        _, zoom, pose = task.picture(number)
        decoded = task.coder.decode(task.coder.encode(pose, zoom), zoom)
        np.testing.assert_allclose(decoded, pose, atol=1e-5)


def test_the_network_with_every_switch_off_overfits_a_small_batch(make_task):
    old = replace(
        SIZES["default"], side=40, pooling=True, quaternion=True, adjusted=False, rgb=True
    )
    task = make_task(old, samples=3 * 60, pictures=3, batch=3, dynamic=False, rate=1e-3)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in task.network.modules())
    assert sum(isinstance(layer, nn.MaxPool2d) for layer in task.network.modules()) == 13
    assert_overfits(task)


@pytest.mark.parametrize("dynamic", [True, False])
def test_augmentation_is_drawn_afresh_at_each_use(make_task, dynamic):
    batch = make_task(pictures=1, batch=6, dynamic=dynamic).batch(0)
    assert len(np.unique(batch["targets"], axis=0)) == 1
    assert (len({image.tobytes() for image in batch["images"]}) > 3) == dynamic


def test_the_published_recipe_overfits_a_small_batch(make_task):
    rate = SCHEDULES["paper"].rate / PAPER.width  # fewer weights must each move further
    task = make_task(samples=3 * 60, pictures=3, batch=3, dynamic=False, rate=rate)
    assert_overfits(task)


def test_a_stopped_run_resumes_and_is_stored_faithfully(make_task, mesh, tmp_path):
    checkpoint = Checkpoint(tmp_path / "checkpoint", "", interval=0)
    whole, stopped, resumed = (make_task(samples=8, batch=2) for _ in range(3))

    def until_stopped(step):
        if step == 2:
            raise SynpoError("stopped")
        return whole.batch(step)

    stopped.batch = until_stopped
    fit(whole, "cpu", workers=0)
    with pytest.raises(SynpoError, match="stopped"):
        fit(stopped, "cpu", checkpoint=checkpoint, workers=0)
    assert len(fit(resumed, "cpu", checkpoint=checkpoint, workers=0)) == 2
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )

    model = Model("part", mesh, Symmetry.none(), TrainSettings(), *model_parts(resumed))
    save_model(model, tmp_path / "part.synpo")
    regressor = SynpoNetRegressor(load_model(tmp_path / "part.synpo"), Settings(device="cpu"))
    rgb, zoom, _ = whole.picture(0)
    output = whole.network(torch.from_numpy(PAPER.network_input(rgb)[None]))[0].detach().numpy()
    (pose,) = regressor.regress(rgb, zoom.camera, [zoom])
    np.testing.assert_allclose(pose, whole.coder.decode(output, zoom), atol=0.01)


class Erring:
    """Stands in for a network: 30% too far, and turned around in every fifth zoom."""

    side, frame_camera = 80, None

    def __init__(self, truth, centre):
        self.far = make_pose(np.eye(3), 0.3 * transform_points(truth, centre)) @ truth
        turn = rotation_from_vector([0, 0, 3])
        self.turned = self.far @ make_pose(turn, centre - turn @ centre)

    def regress(self, rgb, camera, zooms):
        return [self.far if index % 5 else self.turned for index in range(len(zooms))]


def test_proposals_outvote_a_stray_look_and_slide_onto_the_depth(mesh):
    camera = Camera(intrinsic_matrix(300, 300, 160, 120), 320, 240)
    rotation, centre = rotation_from_vector([0.7, 0.4, 0.2]), np.array([1, 0.5, 5]) * mesh.diameter
    truth = make_pose(rotation, centre - rotation @ mesh.centre)
    depth = render_depth(mesh, truth, camera)
    pixels = 4 * np.argwhere(depth[::4, ::4])[:, ::-1]
    points = pixel_rays(pixels, camera) * depth[pixels[:, 1], pixels[:, 0], None]
    ones = np.ones(len(pixels))
    cells = Cells(pixels, points, ones * (4 * 5 / 300) ** 2, ones, np.zeros((len(ones), 64)), -ones)
    model = Model("part", mesh, Symmetry.none(), TrainSettings(), {}, surface_arrays(mesh))
    surface, erring = Surface.from_arrays(model.arrays), Erring(truth, mesh.centre)
    likeness = PoseMetric(mesh.vertices, mesh.diameter, model.symmetry)
    proposer = RegressionProposer(model, erring, surface, likeness)
    frame = Frame(np.zeros((240, 320, 3), np.uint8), camera, depth, Settings())

    np.testing.assert_allclose(next(proposer.regressed(frame, cells))[0], erring.far, atol=1e-9)
    best, stray = next(proposer.candidates(frame, cells))
    assert rotation_angle(best, truth) < 1e-6
    assert rotation_angle(stray, truth) == pytest.approx(3)
    assert np.linalg.norm(transform_points(best, mesh.centre) - centre) < 0.1 * mesh.diameter
