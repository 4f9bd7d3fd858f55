"""Compiled kernels are cached, but never stale, and need no folder to write to."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
SOURCES = {
    "constants": "FACTOR = 2\n",
    "helpers": """
from synpo_ros.jit import helper
from toy.constants import FACTOR

@helper
def scaled(x):
    return FACTOR * x
""",
    "kernels": """
from synpo_ros.jit import kernel
from toy.helpers import scaled

@kernel
def work(x):
    return scaled(x)
""",
}


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / "toy" / f"{name}.py").write_text(text)
    return tmp_path / "toy"


def run(toy, home):
    """In a new process: the kernel's result for 10, and whether its code came from the cache."""
    script = "from toy.kernels import work; print(work(10), len(work.stats.cache_hits))"
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY), "XDG_CACHE_HOME": str(home)}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-B", "-c", script]
    result, hits = subprocess.check_output(command, cwd=toy.parent, env=environment).split()
    return int(result), hits == b"1"


def test_a_change_in_another_file_recompiles_the_kernel(toy, tmp_path):
    assert [run(toy, tmp_path), run(toy, tmp_path)] == [(20, False), (20, True)]
    (toy / "constants.py").write_text("FACTOR = 3\n")
    assert run(toy, tmp_path) == (30, False)
    (toy / "helpers.py").write_text(SOURCES["helpers"].replace("*", "+"))
    assert run(toy, tmp_path) == (13, False)


def test_kernels_run_where_nothing_can_be_written(toy):
    (toy / "__pycache__").touch()  # a file in a folder's place stops root too
    assert run(toy, home=toy / "__pycache__") == (20, False)


def test_kernels_import_only_in_the_way_that_the_cache_follows():
    """That is `from synpo_ros.module import name`, at the top level."""
    package = REPOSITORY / "synpo_ros"
    waiting = [path for path in package.rglob("*.py") if "\n@kernel" in path.read_text("utf-8")]
    assert waiting
    for path in waiting:
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.Import):
                assert not any(name.name.startswith("synpo_ros") for name in node.names), path
            if isinstance(node, ast.ImportFrom) and (node.level or "synpo_ros" in node.module):
                source = (REPOSITORY / f"{node.module}".replace(".", "/")).with_suffix(".py")
                assert source.is_file(), (path, node.module)
                if source not in waiting:
                    waiting.append(source)
