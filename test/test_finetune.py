import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from labelled_renders import write_turning_part
from scenery import demo_model
from typer.testing import CliRunner

from synpo_ros.cli.main import app
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.errors import SynpoError
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.networks.export import restore_module
from synpo_ros.networks.model_file import load_model, save_model
from synpo_ros.synthesis.frames import plain_camera
from synpo_ros.training.finetune import finetune, measure, split_frames
from synpo_ros.training.finetune_tasks import continued_task
from synpo_ros.training.loop import fit
from synpo_ros.training.regions import method as regions_method
from synpo_ros.training.regions.recipes import RECIPES
from synpo_ros.training.regions.stored_tiles import StoredTiles, find_instances

CAMERA = plain_camera(320, 240)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Twenty frames of the demo part, turning on a table."""
    folder = tmp_path_factory.mktemp("labelled")
    write_turning_part(folder, CAMERA, 0.04 * np.arange(20))
    return folder


@pytest.fixture(scope="module")
def colour_only(labelled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("colour") / "set"
    return shutil.copytree(labelled, folder, ignore=shutil.ignore_patterns("depth"))


def instances_in(folder):
    return find_instances(BopDataset(folder), demo_model().name, demo_model().mesh)


def test_tiles_have_labels_that_agree_with_their_depth(labelled):
    instance, rng = instances_in(labelled)[0], np.random.default_rng(0)
    tiles = [
        StoredTiles(demo_model().mesh, [instance], RECIPES["regions"].framing)(rng)
        for _ in range(8)
    ]
    assert np.median([(tile.copies == 0).sum() for tile in tiles]) > 500
    for tile in (tile for tile in tiles if (tile.copies == 0).sum() > 500):
        expected = transform_points(instance.pose, tile.coordinates[tile.copies == 0])[:, 2]
        assert np.median(np.abs(tile.depth[tile.copies == 0] - expected)) < 0.001
        red, _, blue = np.median(tile.rgb[tile.copies == 0], axis=0)
        assert red > 3 * blue  # the part is orange


def test_a_part_beyond_the_usual_reach_is_measured(tmp_path):
    write_turning_part(
        tmp_path,
        Camera(CAMERA.K * [[12, 1, 1], [1, 12, 1], [1, 1, 1]], 320, 240),
        [0.3],
        distance=4.0,
    )
    assert measure(demo_model(), instances_in(tmp_path))["found"] == 1


def test_held_out_frames_come_in_runs_and_are_never_trained_on(labelled):
    first = instances_in(labelled)[0]
    frames = [replace(first.frame, image_id=number) for number in range(100)]
    instances = [first._replace(frame=frame) for frame in frames for _ in range(2)]
    training, held_out = ({x.frame.image_id for x in part} for part in split_frames(instances))
    assert held_out == {start + step for start in (10, 35, 60, 85) for step in range(5)}
    assert training == set(range(100)) - held_out
    with pytest.raises(SynpoError, match="needs 5 or more"):
        split_frames(instances[:8])


def test_the_command_writes_a_new_model_and_leaves_the_original(labelled, tmp_path):
    original, new = tmp_path / "old.synpo", tmp_path / "new.synpo"
    briefly = replace(demo_model().settings, samples=64)  # which shortens the closing self-test
    save_model(replace(demo_model(), settings=briefly), original)
    contents = original.read_bytes()
    words = ["finetune", str(original), "--bop", str(labelled), "--samples", "330", "-o"]
    with pytest.raises(SynpoError, match="choose another name"):
        CliRunner().invoke(app, [*words, str(original)], catch_exceptions=False)
    result = CliRunner().invoke(app, [*words, str(new)], catch_exceptions=False)
    assert "4 held-out instances" in result.output
    assert original.read_bytes() == contents
    tuned = load_model(new)
    assert tuned.info["finetuning"]["after"]["found"] == 4
    old, now = (restore_module(m.networks["regions"]).head.weight for m in (demo_model(), tuned))
    assert 0 < (now - old).norm() < 0.2 * old.norm()


def test_unsuitable_sets_are_refused(labelled, colour_only):
    with pytest.raises(SynpoError, match="no depth images"):
        finetune(demo_model(), BopDataset(colour_only), samples=33)
    with pytest.raises(SynpoError, match="half of object 7"):
        finetune(demo_model(), BopDataset(labelled), samples=33, object_id=7)


def test_both_networks_of_a_colour_model_learn_from_photos(colour_only):
    settings = replace(demo_model().settings, sensor="rgb", samples=80, device="cpu")
    model = replace(demo_model(), settings=settings, networks={})
    model = model.with_parts(regions_method.train_networks(model, lambda name: None))
    for name in "finder", "close_up":
        task = continued_task(name, model, instances_in(colour_only), 800, 0)
        # One batch differs from the next by more than so short a training gains.
        unseen = {key: torch.as_tensor(x) for key, x in task.batch(1000).items()}
        before = task.loss(task.network.train(), unseen).item()
        fit(task, quiet=True)
        assert task.loss(task.network.train(), unseen).item() < 0.9 * before
