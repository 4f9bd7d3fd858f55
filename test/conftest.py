import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def real_data():
    """The folder of real frames and meshes, whose licences keep it out of the repository."""
    folder = Path(os.environ.get("SYNPO_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"needs real frames, and {folder} is missing (SYNPO_TEST_DATA moves it)")
    return folder


@pytest.fixture(scope="session")
def driller_model(real_data):
    """LINEMOD's driller, trained with the defaults. SYNPO_TEST_MODEL names one to use instead."""
    return Path(os.environ.get("SYNPO_TEST_MODEL") or _train_driller(real_data, "rgbd"))


@pytest.fixture(scope="session")
def rgb_driller_model(real_data):
    """For a camera without depth, on fewer samples to save time; or SYNPO_TEST_RGB_MODEL."""
    given = os.environ.get("SYNPO_TEST_RGB_MODEL")
    return Path(given or _train_driller(real_data, "rgb", "--upright", "z", "--samples", "110000"))


def _train_driller(real_data, sensor, *options):
    """Once for each state of the code, so that `make test` and `make test-ros` share the model."""
    mesh, cache = real_data / "lm/models/obj_000008.ply", REPOSITORY / ".model_cache" / sensor
    sources = [path for path in REPOSITORY.glob("synpo_ros/**/*.py") if path.parent.name != "ros"]
    sources += [mesh, *REPOSITORY.glob("models/*.onnx")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources)))
    model = cache / digest.hexdigest()[:16] / "driller.synpo"
    if not model.exists():
        shutil.rmtree(cache, ignore_errors=True)
        # The environment of the ROS tests has no torch, and its paths would mislead one that has.
        python = os.environ.get("SYNPO_TRAINING_PYTHON", sys.executable)
        paths = ("PYTHONPATH", "LD_LIBRARY_PATH") if python != sys.executable else ()
        clean = {name: value for name, value in os.environ.items() if name not in paths}
        command = [python, "-m", "synpo_ros.cli.main", "train", mesh, "--units", "mm", "-o", model]
        subprocess.run(
            [*command, "--sensor", sensor, *options], cwd=REPOSITORY, env=clean, check=True
        )
    return model
