"""Diagnostics and the look service give the true cause when no poses come."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from moveit_msgs.msg import CollisionObject
from rig import PATIENCE
from std_srvs.srv import Trigger

STAND_INS = Path(__file__).parent / "stand_ins"


def test_warming_up_stalling_and_dying(rig, demo_file, table, tmp_path):
    (tmp_path / "warm_up").touch()
    parameters = {"model": demo_file, "collision_objects": True, "look_timeout": 1}
    command = sys.executable, STAND_INS / "held_node.py", *rig.ros_arguments(**parameters)
    node = rig.run(*command, env={**os.environ, "HOLD": str(tmp_path)})
    changes, driver = rig.listen(CollisionObject, "collision_object"), rig.driver()
    look = rig.node.create_client(Trigger, "synpo/look")

    def send():
        driver.send(table(0).fields())

    rig.wait(look.service_is_ready, send)
    reply = look.call_async(Trigger.Request())
    for _ in range(3):  # for longer than look_timeout
        assert rig.status("warming up", send).level == DiagnosticStatus.WARN
    assert "seeking" not in rig.log and not reply.done()
    (tmp_path / "warm_up").unlink()
    rig.wait(reply.done, send)
    assert reply.result().success and "seeking" in rig.log

    rig.wait(lambda: len(changes) >= 3, send)
    (tmp_path / "update").touch()
    assert rig.status("working on one frame", send).level == DiagnosticStatus.ERROR
    rig.wait(lambda: [each.operation for each in changes[-3:]] == [CollisionObject.REMOVE] * 3)
    assert "one frame" in rig.call(Trigger, "synpo/look", Trigger.Request(), send).message
    assert rig.set(min_score=0.6).successful
    (tmp_path / "update").unlink()
    assert rig.status("answering", send).level == DiagnosticStatus.OK

    (tmp_path / "crash").touch()
    assert node.wait(PATIENCE) == 1
    assert "MemoryError" in rig.log and "thread has died" in rig.log.splitlines()[-1]


def test_depth_without_readings(rig, demo_file, table):
    rig.start(model=demo_file, look_timeout=1)
    driver, blank = rig.driver(), table(0)._replace(millimetres=table(0).millimetres * 0)

    def send():
        driver.send(blank.fields())

    assert rig.status("no readings", send).level == DiagnosticStatus.WARN
    reply = rig.call(Trigger, "synpo/look", Trigger.Request(), send)
    assert not reply.success and "no readings" in reply.message
    assert rig.log.count("no readings") == 1


@pytest.mark.parametrize("model", ["demo_file", "rgb_driller_model"])
def test_no_kernel_is_left_to_compile_after_the_warm_up(request, model):
    """It runs in a new process, since earlier tests have loaded the kernels into this one."""
    command = sys.executable, STAND_INS / "cold_kernels.py", request.getfixturevalue(model)
    assert subprocess.check_output(command, text=True).split() == []
