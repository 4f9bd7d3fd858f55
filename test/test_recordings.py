"""Folders of frames: how their files pair, and what a bad frame costs."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from synpo_ros import SynpoError
from synpo_ros.cli.main import app
from synpo_ros.datasets.board_sheet import draw_sheet, place_on_board
from synpo_ros.datasets.boards import Board
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.estimation.estimator import Estimator
from synpo_ros.geometry.camera_files import find_calibration
from synpo_ros.networks.model_file import load_model
from synpo_ros.sensors.file_pairing import find_images
from synpo_ros.sensors.image_files import write_image
from synpo_ros.sensors.recordings import image_frames

DEMO = Path(__file__).parents[1] / "models" / "demo.synpo"
CAMERA = "40,40,15.5,11.5"


def pairs(tmp_path, colours, depths, **options):
    """The stem of the depth file that each colour file gets."""
    for folder, stems in (("rgb", colours), ("depth", depths)):
        (tmp_path / folder).mkdir()
        for stem in stems:
            (tmp_path / folder / f"{stem}.png").touch()
    found = find_images(tmp_path / "rgb", tmp_path / "depth", **options)
    return [depth and depth.stem for _, depth in found]


@pytest.fixture
def folder(tmp_path):
    """Frames 0 to 5, of which 1 to 4 are bad. A frame's depth is its number plus one, in dm."""
    rgb = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    for number in range(6):
        write_image(tmp_path / f"rgb/{number}.jpg", rgb)
        depth = np.full((12, 16) if number == 4 else (24, 32), 100 * number + 100, np.uint16)
        write_image(tmp_path / f"depth/{number}.png", depth)
    for cut in (tmp_path / "rgb/1.jpg", tmp_path / "depth/2.png"):
        cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (tmp_path / "depth/3.png").unlink()
    return tmp_path


def test_frames_are_paired_by_number_in_natural_order(tmp_path):
    for number in (10, 9, 100):
        (tmp_path / f"{number}-color.jpg").touch()
        (tmp_path / f"{number:04d}-depth.png").touch()
    found = find_images(tmp_path / "*-color.jpg", tmp_path / "*-depth.png")
    assert [(rgb.name, depth.name) for rgb, depth in found] == [
        (f"{number}-color.jpg", f"{number:04d}-depth.png") for number in (9, 10, 100)
    ]
    with pytest.raises(SynpoError, match="the same files"):
        find_images(tmp_path, tmp_path)


def test_a_missing_image_never_takes_the_neighbouring_number(tmp_path, caplog):
    assert pairs(tmp_path, ["c1", "c2", "c4"], ["d1", "d3", "d4"]) == ["d1", None, "d4"]
    assert "1 depth images have no colour image" in caplog.text


@pytest.mark.parametrize(
    "pattern",
    ["1700000000.{}000", "1700000000{}", "1700000000{}000000", "f_1700000000_{}000", "7.{}"],
)
def test_own_stamps_pair_by_the_nearest(tmp_path, pattern):
    colours = [pattern.format(ms) for ms in (100, 133, 167, 200, 233)]
    depths = [pattern.format(ms) for ms in (104, 130, 183, 233)]
    assert pairs(tmp_path, colours, depths) == [*depths[:3], None, depths[3]]


def test_stamps_too_far_apart_are_refused_unless_max_skew_allows_them(tmp_path):
    with pytest.raises(SynpoError, match=r"time stamp within 0\.02 s"):
        pairs(tmp_path, ["1.00", "2.00"], ["1.05", "2.05"])
    found = find_images(tmp_path / "rgb", tmp_path / "depth", max_skew=0.1)
    assert [depth.stem for _, depth in found] == ["1.05", "2.05"]


def test_bad_frames_are_skipped_and_the_others_keep_their_depth_and_time(folder, caplog):
    paths = find_images(folder / "rgb", folder / "depth")
    frames = list(image_frames(paths, find_calibration(CAMERA), fps=10))
    assert [(frame.name, frame.stamp) for frame in frames] == [("0.jpg", 0), ("5.jpg", 0.5)]
    assert [frame.depth.mean() for frame in frames] == pytest.approx([0.1, 0.6])
    assert "left out 4 of 6 frames, such as frame 1.jpg" in caplog.text
    assert "(also 2.jpg, 3.jpg, 4.jpg)" in caplog.text


def test_it_is_an_error_if_every_frame_is_bad(folder):
    paths = find_images(folder / "rgb", folder / "depth")
    with pytest.raises(SynpoError, match=r"frame 0\.jpg.*calibrated for 64x48"):
        list(image_frames(paths, find_calibration("80,80,32,24,64,48")))


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_estimate_writes_the_good_frames(folder, monkeypatch):
    monkeypatch.setattr(Estimator, "estimate", lambda *_: [])  # The search is tested elsewhere.
    images = "--rgb", folder / "rgb", "--depth", folder / "depth", "--camera", CAMERA
    run("estimate", DEMO, *images, "-o", folder / "poses.jsonl")
    lines = (folder / "poses.jsonl").read_text().splitlines()
    assert [json.loads(line)["frame"] for line in lines] == ["0.jpg", "5.jpg"]


def test_label_goes_on_after_a_cut_off_photo(tmp_path, caplog):
    part = load_model(DEMO).mesh
    sheet, _ = draw_sheet(Board(), part, place_on_board(part, "z"))
    facing = cv2.resize(sheet, None, fx=440 / len(sheet), fy=440 / len(sheet), interpolation=3)
    photo = np.full((480, 640), 255, np.uint8)
    photo[20:460, 150 : 150 + facing.shape[1]] = facing
    write_image(tmp_path / "rgb/1.png", photo)
    (tmp_path / "rgb/0.png").write_bytes((tmp_path / "rgb/1.png").read_bytes()[:900])
    images = "--rgb", tmp_path / "rgb", "--camera", "600,600,319.5,239.5"
    run("label", DEMO, *images, "-o", tmp_path / "set")
    assert len(BopDataset(tmp_path / "set").frames) == 1
    assert "left out 1 of 2 frames, such as frame 0.png" in caplog.text
