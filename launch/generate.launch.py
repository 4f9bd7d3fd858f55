"""A synthetic data set: ros2 launch synpo_ros generate.launch.py mesh:=PART.stl output:=DIR"""

from launch import LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

from synpo_ros.ros.launching import declare_arguments, given_parameters
from synpo_ros.synthesis.set_settings import SetSettings


def nodes(context):
    parameters = [given_parameters(context, SetSettings)]
    return [
        Node(
            package="synpo_ros", executable="generator_node", parameters=parameters, output="screen"
        )
    ]


def generate_launch_description():
    return LaunchDescription([*declare_arguments(SetSettings), OpaqueFunction(function=nodes)])
