"""One ament_python package that both `colcon build` and `pip install` accept."""

from glob import glob

from setuptools import find_packages, setup

SHARE = "share/synpo_ros"

setup(
    name="synpo_ros",
    version="0.2.0",
    description="6DoF object poses from a CAD file and a camera, live in ROS 2",
    maintainer="The synpo_ros project",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["synpo_ros", "synpo_ros.*"]),
    package_data={"synpo_ros": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/synpo_ros"]),
        (SHARE, ["package.xml"]),
        *((f"{SHARE}/{name}", glob(f"{name}/*.*")) for name in ("config", "launch", "models")),
    ],
    # Low lower bounds and hardly any upper ones, so that a robot can keep its own NumPy.
    # `make test-oldest` installs and tests exactly these versions.
    install_requires=[
        "mapbox-earcut>=1.0.2",
        "numba>=0.57,!=0.58.0",  # which installs beside NumPy 1.21, and then refuses it
        "numpy>=1.21.5",
        "onnxruntime>=1.12.1",
        "opencv-python-headless>=4.7.0.72,!=5.0.0.93",  # which lacks the hand-eye solvers
        "pillow>=9.0.1",
        "pyyaml>=6.0",
        "rich>=12.3",
        "scipy>=1.8",
        "trimesh>=4.8.3",
        "trimesh>=4.8.3,<5;python_version=='3.10'",  # version 5 cannot be imported with NumPy 1.21
        "typer>=0.16",
    ],
    extras_require={
        "train": ["onnx>=1.14", "torch>=2.4"],
        "open3d": ["open3d"],
        "step": ["cascadio>=0.0.13"],
        "bags": ["rosbags>=0.11"],
        "picking": ["manifold3d", "open3d", "pybullet"],  # for experiments/picking.py
        # With lxml and pycollada, trimesh writes the tests' 3MF and COLLADA files.
        "dev": ["hypothesis", "lxml", "mypy", "pycollada", "pytest", "ruff", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [
            "synpo = synpo_ros.cli.main:main",
            "pose_node = synpo_ros.ros.pose_node:main",
            "player_node = synpo_ros.ros.player_node:main",
            "generator_node = synpo_ros.ros.generator_node:main",
            "collector_node = synpo_ros.ros.hand_eye.collector_node:main",
            "hand_eye_node = synpo_ros.ros.hand_eye.publisher_node:main",
            "soak = synpo_ros.ros.soak:main",
        ]
    },
)
