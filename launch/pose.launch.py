"""Object poses from a camera: ros2 launch synpo_ros pose.launch.py model:=NAME.synpo"""

from synpo_ros.ros.launching import declare_pose_arguments, describe_launch, pose_actions


def generate_launch_description():
    return describe_launch(declare_pose_arguments(), pose_actions)
