import os
from itertools import count

import numpy as np
import pytest
import rclpy
from rig import Rig, Shot

from synpo_ros.datasets.bop import BopDataset
from synpo_ros.networks.model_file import load_model
from synpo_ros.resources import shipped_file
from synpo_ros.ros.launch_settings import image_profile_environment
from synpo_ros.synthesis.table_clip import TableClip

_NUMBERS = count()


@pytest.fixture(scope="session", autouse=True)
def ros():
    os.environ.update(image_profile_environment())
    rclpy.init()
    yield
    rclpy.try_shutdown()


@pytest.fixture
def rig(tmp_path):
    made = Rig(f"test_{os.getpid()}_{next(_NUMBERS)}", tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def demo_file():
    return str(shipped_file("models/demo.synpo"))


@pytest.fixture(scope="session")
def table(demo_file):
    """A function from the number of a frame of the demo's clip to a Shot."""
    mesh = load_model(demo_file).mesh
    clip = TableClip([mesh])
    return lambda n: Shot(*clip.images(n), clip.camera.K, list(clip.poses(n).values()), mesh)


@pytest.fixture(scope="session")
def drillers(real_data):
    """The ten real frames of LINEMOD's driller."""
    dataset, shots = BopDataset(real_data / "lm" / "test" / "000008"), []
    mesh = dataset.scoring_mesh(8)
    for frame in dataset.frames:
        rgb, camera, depth = frame.read()
        millimetres = np.rint(depth * 1000).astype(np.uint16)
        shots.append(Shot(rgb, millimetres, camera.K, [frame.labels[0].pose], mesh))
    return shots
