"""Object poses from a camera: ros2 launch synpo_ros pose.launch.py model:=NAME.synpo"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from synpo_ros.resources import shipped_file
from synpo_ros.ros.launching import declare_arguments, given_parameters
from synpo_ros.ros.node_settings import InputSettings, NodeSettings
from synpo_ros.settings import Settings

SETTINGS = NodeSettings, InputSettings, Settings
# Each preset's root frame, from which RViz looks unless there is a fixed_frame.
CAMERAS = {
    "realsense": "camera_link",
    "orbbec": "camera_link",
    "zed": "zed_camera_link",
    "oak": "oak",
    "usb_cam": "default_cam",
}
SWITCH = {"default_value": "false", "choices": ["true", "false", "True", "False"]}


def nodes(context):
    given = context.launch_configurations
    files = [shipped_file(f"config/{given['camera']}.yaml")]
    if given["params_file"]:
        files.append(Path(given["params_file"]).expanduser().resolve(strict=True))
    clock = {"use_sim_time": given["use_sim_time"].lower() == "true"}
    shared = {"namespace": given["namespace"], "output": "screen"}
    parameters = [*files, given_parameters(context, *SETTINGS) | clock]
    actions = [
        Node(
            package="synpo_ros",
            executable="pose_node",
            name="synpo",
            parameters=parameters,
            **shared,
        )
    ]
    if given["rviz"].lower() == "true":
        frame = given["fixed_frame"] or CAMERAS[given["camera"]]
        layout = ["-d", str(shipped_file("config/synpo.rviz")), "-f", frame]
        actions.append(
            Node(
                package="rviz2", executable="rviz2", arguments=layout, parameters=[clock], **shared
            )
        )
    return actions


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("camera", default_value="realsense", choices=list(CAMERAS)),
            DeclareLaunchArgument("namespace", default_value=""),
            DeclareLaunchArgument("params_file", default_value="", description="Over the preset."),
            DeclareLaunchArgument("use_sim_time", **SWITCH),
            DeclareLaunchArgument("rviz", **SWITCH),
            *declare_arguments(*SETTINGS),
            OpaqueFunction(function=nodes),
        ]
    )
