from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from bop_cases import visible_mask
from typer.testing import CliRunner

from synpo_ros.cli.main import app
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.datasets.generation import SetGenerator
from synpo_ros.domain.pencil import pencil
from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh_files import write_ply
from synpo_ros.rendering.raster import render_depth
from synpo_ros.sensors.image_files import read_colour
from synpo_ros.synthesis.demo_part import demo_part
from synpo_ros.synthesis.set_settings import SetSettings


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Of a small set that the command has written."""
    folder = tmp_path_factory.mktemp("generate")
    mesh, output = str(folder / "part.ply"), str(folder / "set")
    write_ply(mesh, demo_part(), "mm")
    options = ["--units", "mm", "-o", output, "-n", "3", "--seed", "5", "--pencil", "--edges"]
    result = CliRunner().invoke(app, ["generate", mesh, *options], catch_exceptions=False)
    assert "Wrote 3 frames" in result.output
    return SetSettings(mesh, output, "mm", count=3, seed=5, pencil=True, edges=True)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_labels_masks_and_depth_agree(settings):
    dataset = BopDataset(settings.output)
    assert len(dataset.frames) == 3
    for frame in dataset.frames:
        rgb, camera, depth = frame.read()
        for index, label in enumerate(frame.labels):
            expected, seen = (
                render_depth(dataset.mesh(1), label.pose, camera),
                visible_mask(frame, index),
            )
            assert seen.sum() / max((expected > 0).sum(), 1) == pytest.approx(
                label.visibility, abs=0.01
            )
            if label.visibility > 0.5:
                assert np.median(np.abs(depth - expected)[seen & (depth > 0)]) < 0.01
        name = f"{frame.image_id:06d}.png"
        assert np.array_equal(read_colour(frame.folder / "pencil" / name)[..., 0], pencil(rgb))
        assert read_colour(frame.folder / "edges" / name).std() > 0
    assert max(label.visibility for frame in dataset.frames for label in frame.labels) > 0.5


def test_a_stopped_run_resumes_to_the_same_bytes(settings, tmp_path):
    again = replace(settings, output=str(tmp_path))
    with closing(SetGenerator(again).run()) as frames:
        next(frames)
    assert [progress.done for progress in SetGenerator(again).run()] == [2, 3]
    assert contents(tmp_path) == contents(BopDataset(settings.output).root)


def test_other_sets_and_other_files_are_left_alone(settings, tmp_path):
    before = contents(BopDataset(settings.output).root)
    for change, cause in (({"seed": 6}, r"\(seed\)"), ({"units": "cm"}, r"\(mesh\)")):
        with pytest.raises(SynpoError, match=cause):
            SetGenerator(replace(settings, **change))
    assert contents(BopDataset(settings.output).root) == before
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(SynpoError, match="holds other files"):
        SetGenerator(replace(settings, output=str(tmp_path)))
