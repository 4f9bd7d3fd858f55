import os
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
