"""The table of methods, and what reads it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scenery import demo_model

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.methods import METHODS, load
from synpo_ros.settings import TrainSettings
from synpo_ros.training import train as training
from synpo_ros.training.finetune_tasks import continued_task

LAZY_IMPORTS = """
import sys
from synpo_ros.cli.main import app
from synpo_ros.methods import METHODS, load
assert not {"numba", "torch"} & sys.modules.keys()
from synpo_ros import Tracker
for method in METHODS.values():
    load(method.proposer)
assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_each_function_of_a_method_exists(method):
    assert all(callable(load(x)) for x in (method.proposer, method.trainer, method.finetuner))


def test_the_command_loads_no_numba_and_estimation_no_torch():
    result = subprocess.run([sys.executable, "-c", LAZY_IMPORTS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_only_the_published_synponet_goes_without_a_detector():
    every = [TrainSettings(method=name, size=s) for name, x in METHODS.items() for s in x.sizes]
    assert [(x.method, x.size) for x in every if not x.needs_detector] == [("synponet", "paper")]


def test_an_unknown_network_is_refused():
    with pytest.raises(SynpoError, match="network named 'novel'"):
        continued_task("novel", demo_model(), [], 1, 0)


def test_a_checkpoint_belongs_to_one_mesh_in_one_colour(tmp_path, monkeypatch):
    def stop_at_checkpoint(model, checkpoint_of):
        raise InterruptedError(checkpoint_of("regions").identity)

    def identity(colour):
        painted = replace(tetrahedron, colours=np.full((4, 3), colour, np.uint8))
        with pytest.raises(InterruptedError) as stopped:
            training.train(painted, tmp_path / "part.synpo", settings)
        return str(stopped.value)

    faces = np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]], np.int32)
    tetrahedron = Mesh(np.vstack([np.zeros(3), np.diag([0.05, 0.07, 0.1])]), faces)
    settings = TrainSettings(colours="trust", symmetry="none", device="cpu")
    monkeypatch.setattr(training, "load", lambda name: stop_at_checkpoint)
    monkeypatch.setattr(training, "surface_arrays", lambda mesh: {})
    assert identity((200, 0, 0)) == identity((200, 0, 0)) != identity((0, 0, 200))
