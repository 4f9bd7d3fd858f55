"""Models that version 0.1.0 wrote still open and find their objects."""

from pathlib import Path

import numpy as np
import pytest
from scenery import CAMERA, photo, standing, viewpoint

from synpo_ros import Camera, Estimator
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.evaluation.metrics import add_error
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.rendering.raster import render_depth
from synpo_ros.sensors.image_files import read_colour, read_depth

DEMO = Path(__file__).parent / "data" / "format_1_demo.synpo"
# How many of the ten frames each must get right. Without depth, the labels are near the limit.
DRILLERS = {"driller": 10, "driller_synponet": 9, "driller_rgb": 8}


def open_model(path):
    estimator = Estimator(path, device="cpu")
    (model,) = estimator.models.values()
    return estimator, model


def test_the_demo_model_finds_its_part_in_a_render():
    estimator, model = open_model(DEMO)
    rgb, depth = photo([(model.mesh, standing(model.mesh))], noise=0)
    (found,) = estimator.estimate(rgb, CAMERA, depth)
    metres, radians = pose_error(model, found.pose, viewpoint() @ standing(model.mesh))
    assert metres < 0.002
    assert np.degrees(radians) < 2


def test_no_released_model_is_left_untested(released_models):
    names = {path.stem for path in released_models.iterdir()}
    assert names == {"demo", "bracket_edges", *DRILLERS}
    assert (released_models / "demo.synpo").read_bytes() == DEMO.read_bytes()


@pytest.mark.parametrize(("name", "least"), DRILLERS.items())
def test_each_driller_model_finds_the_real_driller(released_models, real_data, name, least):
    estimator, model = open_model(released_models / f"{name}.synpo")
    errors = [
        add_error(model.mesh.vertices, found.pose, frame.labels[0].pose) / model.mesh.diameter
        for frame in BopDataset(real_data / "lm/test/000008").frames
        for found in estimator.estimate(*frame.read())
    ]
    assert least <= sum(error < 0.1 for error in errors) <= 10
    assert max(errors) < 0.3


def test_the_edges_model_finds_real_brackets(released_models, real_data):
    """It finds eight of the ten copies. They have no labels, so the depth checks each pose."""
    estimator, model = open_model(released_models / "bracket_edges.synpo")
    folder, gaps = real_data / "bins/brackets", []
    camera = Camera.from_file(folder / "camera_intrinsic.json", (640, 480))
    for path in sorted(folder.glob("rgb/*.png")):
        depth = read_depth(folder / "depth" / path.name, 0.001)
        for found in estimator.estimate(read_colour(path), camera, depth):
            drawn = render_depth(model.mesh, found.pose, camera)
            gaps.append(np.median(np.abs(drawn - depth)[(drawn > 0) & (depth > 0)]))
    assert 8 <= len(gaps) <= 10
    assert max(gaps) < 0.003
