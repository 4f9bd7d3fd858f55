import re
from dataclasses import fields, replace
from pathlib import Path

from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import DescribeParameters, GetParameters

from synpo_ros.networks.model_file import load_model, save_model
from synpo_ros.ros.node_settings import InputSettings, NodeSettings
from synpo_ros.settings import Settings

NAMES = [each.name for kind in (Settings, InputSettings, NodeSettings) for each in fields(kind)]


def ids(answer):
    return {detection.id for detection in answer.detections}


def test_bad_values_leave_the_old_ones_running(rig, demo_file, table, tmp_path):
    rig.start(model=demo_file, max_distance=2)
    shot, driver = table(0), rig.driver()
    before = rig.answer(driver, shot.fields())
    (tmp_path / "cut.synpo").write_bytes(Path(demo_file).read_bytes()[:5000])
    for name, value, cause in [
        ("min_score", 1.5, "from 0 to 1"),
        ("min_score", "high", "'high'"),
        ("max_instances", 2.5, "whole number"),
        ("max_skew", float("nan"), "max_skew"),
        ("continuous", "no", "true or false"),
        ("workspace", [1.0, 2.0], "six numbers"),
        ("workspace", "[1, 2", "workspace"),
        ("model", str(tmp_path / "cut.synpo"), "cut.synpo"),
        ("grasp_file", "missing.yaml", "missing.yaml"),
        ("rgb_topic", "other", "read-only"),
    ]:
        result = rig.set(**{name: value})
        assert not result.successful and cause in result.reason
    request = GetParameters.Request(names=["min_score"])
    assert rig.call(GetParameters, "synpo/get_parameters", request).values[0].double_value == 0.5
    assert rig.set(min_score=0.4).successful
    after = rig.answer(driver, shot.fields())
    assert shot.is_answered_by(after) and ids(after) == ids(before)

    request = DescribeParameters.Request(names=NAMES)
    described = rig.call(DescribeParameters, "synpo/describe_parameters", request).descriptors
    assert [each.name for each in described if each.description] == NAMES


def test_thresholds_and_models_change_without_a_restart(rig, demo_file, table, tmp_path):
    rig.start(model=f"[{demo_file}]")
    shot, driver = table(0), rig.driver()
    assert shot.is_answered_by(rig.answer(driver, shot.fields()))
    assert rig.set(workspace=[-1, -1, 2, 1, 1, 3]).successful
    assert not rig.answer(driver, shot.fields()).detections
    # `ros2 param set` sends a list as text if it mixes whole numbers with others.
    assert rig.set(workspace="[-1, -1, 0, 1, 1, 1.5]").successful
    assert rig.answer(driver, shot.fields(), shot.is_answered_by)

    save_model(replace(load_model(demo_file), name="2nd part"), tmp_path / "second.synpo")
    poses = rig.listen(PoseStamped, "synpo/model_2nd_part/pose")
    assert rig.set(model=str(tmp_path / "second.synpo"), workspace="").successful
    answer = rig.answer(driver, shot.fields(), lambda _: poses)
    assert shot.is_answered_by(answer) and shot.shows(poses[-1].pose)
    assert answer.detections[0].results[0].hypothesis.class_id == "2nd part"
    rig.wait(lambda: not rig.node.count_publishers(f"/{rig.namespace}/synpo/demo/pose"))


def test_the_manual_lists_every_parameter():
    manual = (Path(__file__).parents[2] / "docs" / "ros.md").read_text("utf-8")
    assert set(NAMES) <= set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE))
