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
    """LINEMOD's driller, trained from its mesh with the defaults, once for each state of the code.

    SYNPO_TEST_MODEL names a driller.synpo to use instead.
    """
    if "SYNPO_TEST_MODEL" in os.environ:
        return Path(os.environ["SYNPO_TEST_MODEL"])
    mesh, cache = real_data / "lm" / "models" / "obj_000008.ply", REPOSITORY / ".model_cache"
    sources = [path for path in REPOSITORY.glob("synpo_ros/**/*.py") if path.parent.name != "ros"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [mesh, *sorted(sources)]))
    model = cache / digest.hexdigest()[:16] / "driller.synpo"
    if not model.exists():
        shutil.rmtree(cache, ignore_errors=True)
        # The environment of the ROS tests has no torch, and its paths would mislead one that has.
        python = os.environ.get("SYNPO_TRAINING_PYTHON", sys.executable)
        paths = ("PYTHONPATH", "LD_LIBRARY_PATH") if python != sys.executable else ()
        clean = {name: value for name, value in os.environ.items() if name not in paths}
        command = ["-m", "synpo_ros.cli.main", "train", mesh, "--units", "mm", "-o", model]
        subprocess.run([python, *command], cwd=REPOSITORY, env=clean, check=True)
    return model
