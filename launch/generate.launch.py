"""A synthetic data set: ros2 launch synpo_ros generate.launch.py mesh:=PART.stl output:=DIR"""

from synpo_ros.ros.launch_settings import given_parameters
from synpo_ros.ros.launching import declare_arguments, describe_launch, own_node
from synpo_ros.synthesis.set_settings import SetSettings


def actions(arguments):
    parameters = [given_parameters(arguments, SetSettings)]
    return [own_node(arguments, "generator_node", finishes=True, parameters=parameters)]


def generate_launch_description():
    return describe_launch(declare_arguments(SetSettings), actions)
