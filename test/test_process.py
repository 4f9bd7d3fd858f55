"""The command and the library among other processes: signals, pipes and forks."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from scenery import demo_model

from synpo_ros.networks.model_file import save_model

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
SLOW_COMMAND = """
import sys, time
from synpo_ros.cli.main import app, main
from synpo_ros.files import replacing

@app.command()
def slow():
    with replacing("poses.csv") as temporary:
        temporary.write_text("half")
        print("writing", flush=True)
        time.sleep(60)

main()
"""
FORKING_PROGRAM = """
import gc, os, signal, sys
from scenery import CAMERA, demo_model, photo, standing
from synpo_ros import Estimator

estimator, mesh = Estimator(demo_model(), threads=2), demo_model().mesh
rgb, depth = photo([(mesh, standing(mesh))])
(expected,) = estimator.estimate(rgb, CAMERA, depth)
for action in "drop", "use", "keep":
    if os.fork() == 0:
        signal.alarm(30)  # a hang must not outlive the test
        if action == "use":
            (found,) = estimator.estimate(rgb, CAMERA, depth)
            assert (found.pose == expected.pose).all()
        if action != "keep":
            del estimator
            gc.collect()
        sys.exit()
    print(action, os.wait()[1], flush=True)
"""


def start(*arguments, cwd, stdout=subprocess.PIPE, **variables):
    command, environment = [sys.executable, *arguments], ENVIRONMENT | variables
    return subprocess.Popen(
        command, cwd=cwd, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
    )


def test_sigterm_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (tmp_path / "poses.csv").write_text("earlier")
    process = start("-c", SLOW_COMMAND, "slow", cwd=tmp_path)
    assert process.stdout.readline() == "writing\n"
    process.terminate()
    assert process.communicate() == ("", "")
    assert process.returncode == 128 + signal.SIGTERM
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("argument", ["slow", "--version", "--help"])
def test_a_full_stdout_gets_one_line(tmp_path, argument):
    with open("/dev/full", "w") as full:
        process = start("-c", SLOW_COMMAND, argument, cwd=tmp_path, stdout=full)
    _, errors = process.communicate()
    assert errors == "error: cannot write to standard output: No space left on device\n"
    assert process.returncode == 1
    assert not list(tmp_path.iterdir())


def test_a_closed_pipe_ends_the_command_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("-c", SLOW_COMMAND, "slow", cwd=tmp_path, stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 1)


def test_an_ascii_stdout_gets_escapes(tmp_path):
    save_model(replace(demo_model(), name="pièce"), tmp_path / "a.synpo")
    command = "-m", "synpo_ros.cli.main", "inspect", "a.synpo"
    printed, errors = start(*command, cwd=tmp_path, PYTHONIOENCODING="ascii").communicate()
    assert errors == ""
    assert r"pi\xe8ce" in printed


def test_a_forked_child_can_use_or_drop_an_estimator():
    printed, errors = start("-c", FORKING_PROGRAM, cwd=Path(__file__).parent).communicate()
    assert printed.splitlines() == ["drop 0", "use 0", "keep 0"], errors
