import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def outside_folder(variable, default, contents):
    folder = Path(os.environ.get(variable, default))
    if not folder.is_dir():
        pytest.skip(f"needs {contents}, and {folder} is missing ({variable} moves it)")
    return folder


@pytest.fixture(scope="session")
def real_data():
    """The folder of real frames and meshes, whose licences keep it out of the repository."""
    return outside_folder("SYNPO_TEST_DATA", SHARED / "data", "real frames")


@pytest.fixture(scope="session")
def released_models():
    """The folder of models that version 0.1.0 trained on those meshes."""
    return outside_folder("SYNPO_TEST_RELEASED", SHARED / "released/format-1", "released models")


def given_or_released(request, variable, name):
    return Path(os.environ.get(variable) or request.getfixturevalue("released_models") / name)


@pytest.fixture(scope="session")
def driller_model(request):
    """LINEMOD's driller, trained with the defaults. SYNPO_TEST_MODEL names one to use instead."""
    return given_or_released(request, "SYNPO_TEST_MODEL", "driller.synpo")


@pytest.fixture(scope="session")
def rgb_driller_model(request):
    """The driller with `--sensor rgb --upright z`. SYNPO_TEST_RGB_MODEL names another."""
    return given_or_released(request, "SYNPO_TEST_RGB_MODEL", "driller_rgb.synpo")
