"""The pose node on a played camera. It also takes every argument of pose.launch.py."""

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from synpo_ros.resources import shipped_file
from synpo_ros.ros.dds import image_profile_environment
from synpo_ros.ros.launching import declare_arguments, given_parameters
from synpo_ros.ros.node_settings import InputSettings, PlayerSettings


def nodes(context):
    given = context.launch_configurations
    arguments = {"rgb_topic": InputSettings.rgb_topic}
    if not given.get("depth_topic"):
        arguments["depth_topic"] = InputSettings.depth_topic
    player = Node(
        package="synpo_ros",
        executable="player_node",
        namespace=given["namespace"],
        parameters=[given_parameters(context, PlayerSettings)],
        output="screen",
        on_exit=Shutdown(),
    )
    if not given["model"]:
        arguments["model"] = str(shipped_file("models/demo.synpo"))
        arguments["grasp_file"] = given.get("grasp_file") or str(
            shipped_file("config/demo_grasps.yaml")
        )
    pose = PythonLaunchDescriptionSource(str(shipped_file("launch/pose.launch.py")))
    return [player, IncludeLaunchDescription(pose, launch_arguments=arguments.items())]


def generate_launch_description():
    return LaunchDescription(
        [
            *(SetEnvironmentVariable(*pair) for pair in image_profile_environment().items()),
            DeclareLaunchArgument("namespace", default_value=""),
            *declare_arguments(PlayerSettings),
            OpaqueFunction(function=nodes),
        ]
    )
