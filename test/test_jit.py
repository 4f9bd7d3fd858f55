"""Compiled kernels are cached, but never stale, and need no folder to write to."""

import ast
import os
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from synpo_ros import jit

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


def source_of(module):
    return REPOSITORY / f"{module.replace('.', '/')}.py"


@cache
def imports_of(module):
    """The package's modules that a module imports at its top level, in whatever way."""
    names = []
    for node in ast.parse(source_of(module).read_text("utf-8")).body:
        if isinstance(node, ast.Import):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, module
            names += [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
    return [name for name in names if source_of(name).is_file()]


def reached(module, imports):
    found = [module]
    for name in found:
        found += set(imports(name)) - set(found)
    return set(found)


def test_the_cache_watches_every_file_that_a_kernel_imports():
    """It follows only imports of the form `from synpo_ros.module import name`."""
    paths = [p for p in REPOSITORY.glob("synpo_ros/**/*.py") if b"\n@kernel" in p.read_bytes()]
    assert paths
    for path in paths:
        module = ".".join(path.relative_to(REPOSITORY).with_suffix("").parts)
        import_module(module)
        watched = reached(module, lambda name: jit._source(name)[1])
        assert reached(module, imports_of) <= watched, module
