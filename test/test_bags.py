"""Frames from rosbag2 recordings."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from bag_writing import DEPTH, INFO, frame_messages, write_bag

from synpo_ros import SynpoError
from synpo_ros.sensors.bags import BagSettings, bag_frames
from synpo_ros.synthesis.frames import plain_camera

pytest.importorskip("rosbags")

CAMERA = plain_camera(32, 24)
PICTURE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


def recording(stamps=(10, 11, 1), **details):
    """Each frame's depth, in metres, is its stamp."""
    frames = [frame_messages(t, PICTURE, CAMERA, np.full((24, 32), t), **details) for t in stamps]
    return [message for frame in frames for message in frame]


def read(path, **settings):
    return list(bag_frames(path, BagSettings(**settings)))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_looping_bag_is_read_from_its_folder_or_its_file(tmp_path, storage, compressed):
    bag = write_bag(tmp_path / "bag", recording(compressed=compressed), storage)
    for path in (bag, next(bag.glob("bag*"))):
        frames = read(path)
        assert [frame.stamp for frame in frames] == [10, 11, 1]
        for frame in frames:
            assert frame.camera == CAMERA
            assert (frame.rgb == PICTURE).all()
            np.testing.assert_allclose(frame.depth, frame.stamp, rtol=1e-6)


def test_a_bag_without_message_definitions_as_humble_writes_is_read(tmp_path):
    bag = write_bag(tmp_path / "bag", recording(), "SQLITE3")
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    assert len(read(bag)) == 3


def test_the_colour_and_aligned_depth_are_picked_from_a_driver_s_topics(tmp_path):
    others = [(topic, *recording()[1][1:]) for topic in ("/cam/depth/raw", "/cam/infra1/raw")]
    bag = write_bag(tmp_path / "bag", recording() + recording(compressed=True) + others)
    assert len(read(bag)) == 3
    assert [frame.depth for frame in read(bag, depth_topic="none")] == [None] * 3


def test_two_cameras_need_a_choice(tmp_path):
    second = [(topic.replace("/cam/", "/wrist/"), *rest) for topic, *rest in recording([5])]
    bag = write_bag(tmp_path / "bag", recording() + second)
    with pytest.raises(SynpoError, match=r"--rgb-topic.*/wrist/color/image_raw"):
        read(bag)
    chosen = read(bag, rgb_topic="wrist/color/image_raw", depth_topic=DEPTH.replace("cam", "wrist"))
    assert [frame.stamp for frame in chosen] == [5]


def test_what_a_bag_lacks_is_named(tmp_path):
    with pytest.raises(SynpoError, match="CameraInfo"):
        read(write_bag(tmp_path / "blind", [each for each in recording() if each[0] != INFO]))
    skewed = write_bag(tmp_path / "skewed", recording(skew=0.1))
    with pytest.raises(SynpoError, match="--max-skew"):
        read(skewed)
    assert len(read(skewed, max_skew=0.2)) == 3


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_missing_or_damaged_bag_is_refused(tmp_path, storage):
    file = next(write_bag(tmp_path / "bag", recording(), storage).glob("bag*"))
    file.write_bytes(file.read_bytes()[:6000])
    for path in (file, file.parent, tmp_path, tmp_path / "none"):
        with pytest.raises(SynpoError, match="cannot read the bag"):
            read(path)
