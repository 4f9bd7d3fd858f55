"""What MoveIt is sent after each frame, on a clock that the tests turn."""

import numpy as np
import pytest
from moveit_msgs.msg import CollisionObject
from std_msgs.msg import Header

from synpo_ros import Detection
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.ros.publishing.instances import Instance
from synpo_ros.ros.publishing.planning_scene import PlanningScene

ADD, MOVE, REMOVE = CollisionObject.ADD, CollisionObject.MOVE, CollisionObject.REMOVE


class Recorder:
    """Stands in for the node and its publisher."""

    def __init__(self):
        self.now, self.listeners, self.sent = 0.0, 1, []
        self.scene = PlanningScene(self, lambda: self.now)
        self.scene.set_models({"part": Mesh(0.1 * np.eye(3), np.array([[0, 1, 2]]))}, {})

    def create_publisher(self, *_):
        return self

    def get_subscription_count(self):
        return self.listeners

    def publish(self, message):
        self.sent.append(message.operation)

    def frame(self, x=None, track=0, after=1 / 30, **options):
        """Return the operations that follow from a frame with the part at `x`, or without it."""
        self.now, self.sent = self.now + after, []
        pose = make_pose(np.eye(3), (x or 0, 0, 1))
        found = Instance(Detection("part", pose, 1.0, np.eye(6), 1.0, track), "part_0", pose)
        self.warning = self.scene.update(Header(), [] if x is None else [found], **options)
        return self.sent


@pytest.fixture
def moveit():
    recorder = Recorder()
    assert recorder.frame(0.0) == [ADD]
    return recorder


def test_only_a_noticeable_move_is_sent(moveit):
    assert [moveit.frame(x) for x in (0.001, 0.003, 0.004)] == [[], [MOVE], []]


@pytest.mark.parametrize("period, removed_at", [(0.03, 17), (2.0, 3)])
def test_blank_frames_remove_an_object_only_if_they_go_on(moveit, period, removed_at):
    assert [moveit.frame(x, after=period) for x in (None, None, 0.0) * 3] == [[]] * 9
    changes = [moveit.frame(after=period) for _ in range(removed_at + 1)]
    assert changes == [[]] * (removed_at - 1) + [[REMOVE], []]


def test_a_new_subscriber_gets_an_object_only_when_it_is_seen_again(moveit):
    moveit.listeners += 1
    assert [moveit.frame(x) for x in (None, 0.0, 0.0)] == [[], [ADD], []]


def test_a_look_replaces_the_scene_since_the_robot_may_have_taken_parts_from_it(moveit):
    assert moveit.frame(0.0, is_look=True) == [ADD]
    assert moveit.frame(is_look=True) == [REMOVE]


def test_another_part_under_the_same_name_is_added(moveit):
    assert moveit.frame(0.0, track=1) == [ADD]


def test_a_late_pose_in_a_moving_frame_is_held_back(moveit):
    assert moveit.frame(0.1, age=3.0) == [] and "fixed_frame" in moveit.warning
    assert moveit.frame(0.1, age=0.05) == [MOVE] and moveit.warning is None


def test_a_pose_is_held_back_while_the_camera_moves_far_within_its_age(moveit):
    assert moveit.frame(0.01, age=0.03) == [MOVE]
    assert moveit.frame(0.02, age=0.2) == [] and "fixed_frame" in moveit.warning
    assert moveit.frame(0.02, age=0.2) == [MOVE]
