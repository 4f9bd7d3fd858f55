"""Ask the pose node for a fresh look, and print the best grasp: python3 look_then_pick.py MODEL"""

import sys
import time

import rclpy
from geometry_msgs.msg import PoseArray
from std_srvs.srv import Trigger

rclpy.init()
node = rclpy.create_node("picker")
grasps_by_stamp = {}


def remember(grasps):
    grasps_by_stamp[f"{grasps.header.stamp.sec}.{grasps.header.stamp.nanosec:09d}"] = grasps


def wait_for(condition, failure, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(failure)
        rclpy.spin_once(node, timeout_sec=0.1)


topic = f"synpo/{sys.argv[1] if len(sys.argv) > 1 else 'demo'}/grasps"
node.create_subscription(PoseArray, topic, remember, 10)
look = node.create_client(Trigger, "synpo/look")
wait_for(lambda: look.service_is_ready() and node.count_publishers(topic), f"there is no {topic}")

call = look.call_async(Trigger.Request())
wait_for(call.done, "the pose node does not reply", seconds=120)
if not call.result().success:
    sys.exit(call.result().message)

# The reply starts with the stamp of the frame that was searched. Older grasps are not to be used.
stamp = call.result().message.partition(":")[0]
wait_for(lambda: stamp in grasps_by_stamp, "the grasps did not arrive")
grasps = grasps_by_stamp[stamp]
if not grasps.poses:
    sys.exit("no pose is certain enough to grasp")
at = grasps.poses[0].position  # try them in this order, until the planner reaches one
print(f"grasp at {at.x:.4f} {at.y:.4f} {at.z:.4f} in {grasps.header.frame_id}")
