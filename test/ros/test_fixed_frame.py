"""A moving camera. With the real tf2_ros where it is installed, and otherwise with a stand-in."""

import os
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np
from rclpy.time import Time
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from synpo_ros.geometry.transforms import invert, make_pose, rotation_from_vector
from synpo_ros.ros.messages import pose_messages, transform_message
from synpo_ros.sensors.image_messages import stamp_nanoseconds

# Where the first object is in the world; the camera's pose follows from it.
ANCHOR = make_pose(rotation_from_vector([0.4, 1.0, -0.3]), [1.0, -2.0, 0.5])


def test_still_parts_stay_still_and_no_transform_means_no_pose(rig, demo_file, table):
    paths = os.environ["PYTHONPATH"], str(Path(__file__).parent / "stand_ins")
    env = None if find_spec("tf2_ros") else {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    rig.start(model=demo_file, fixed_frame="world", env=env)
    driver, tf = rig.driver(), rig.node.create_publisher(TFMessage, "/tf", 100)
    world = table(0)._replace(
        poses=[ANCHOR @ invert(table(0).poses[0]) @ p for p in table(0).poses]
    )

    def broadcast(stamp, camera_pose):
        header = Header(stamp=Time(nanoseconds=stamp).to_msg(), frame_id="world")
        transform = transform_message(header, driver.frame, *pose_messages([camera_pose]))
        tf.publish(TFMessage(transforms=[transform]))

    def answer(shot, stamps):
        sent = set()

        def send():
            sent.add(stamp := driver.send(shot.fields(), next(stamps)))
            broadcast(stamp, ANCHOR @ invert(shot.poses[0]))
            broadcast(stamp + 10**6, np.eye(4))  # the latest transform is not the image's

        return rig.wait(
            lambda: next((a for a in rig.answers if stamp_nanoseconds(a) in sent), 0), send
        )

    stamps = count(1000 * 10**9, 10**8)
    first = answer(table(0), stamps)
    for number in (2, 5, 8, 11, 14):
        later = answer(table(number), stamps)
        assert later.header.frame_id == "world" and world.is_answered_by(later)
        assert {each.id for each in later.detections} == {each.id for each in first.detections}

    unplaced = []
    rig.wait(
        lambda: len(unplaced) > 5 and "no transform from 'optical' to 'world'" in rig.log,
        lambda: unplaced.append(driver.send(table(0).fields(), next(stamps))),
    )
    assert world.is_answered_by(answer(table(0), count(10**9, 10**8)))  # a bag starts over
    assert not set(unplaced) & set(map(stamp_nanoseconds, rig.answers))
