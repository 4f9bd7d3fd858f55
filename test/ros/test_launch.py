"""The launch files, where `ros2 launch` is installed, and the nodes that they start."""

import shutil
import subprocess
from pathlib import Path

import pytest
from ament_index_python import get_package_prefix
from geometry_msgs.msg import PoseArray
from rig import PATIENCE
from sensor_msgs.msg import Image
from std_msgs.msg import Float32

from synpo_ros.datasets.bop import BopDataset
from synpo_ros.geometry.mesh_files import write_ply
from synpo_ros.synthesis.demo_part import demo_part

needs_launch = pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")


@pytest.fixture
def mesh_file(tmp_path):
    write_ply(tmp_path / "part.ply", demo_part(), "mm")
    return tmp_path / "part.ply"


def launch(rig, name, **arguments):
    return rig.run(
        "ros2", "launch", "synpo_ros", name, *(f"{k}:={v}" for k, v in arguments.items())
    )


@needs_launch
def test_pose_launch(rig, demo_file, table, tmp_path):
    (tmp_path / "mine.yaml").write_text("/**:\n  ros__parameters:\n    rgb_topic: left/image\n")
    process = launch(
        rig,
        "pose.launch.py",
        model=demo_file,
        camera="orbbec",
        namespace=rig.namespace,
        params_file=tmp_path / "mine.yaml",
        workspace="-1,-1,0,1,1,1.5",
        depth_scale="1e-3",
        max_instances=2,
        use_sim_time="true",
    )
    driver = rig.driver("left/image", "left/camera_info", "camera/depth/image_raw")
    answer = rig.answer(driver, table(0).fields())
    assert [table(0).shows(each.results[0].pose.pose) for each in answer.detections] == [True] * 2
    rig.interrupt(process)
    assert "finished cleanly" in rig.log


@needs_launch
def test_demo_launch(rig):
    process = launch(rig, "demo.launch.py", namespace=rig.namespace)
    grasps = rig.listen(PoseArray, "synpo/demo/grasps")
    rig.wait(lambda: any(len(each.poses) == 6 for each in grasps))
    rig.interrupt(process)
    assert rig.log.count("finished cleanly") == 2


@needs_launch
def test_generate_launch(rig, mesh_file, tmp_path):
    process = launch(
        rig, "generate.launch.py", mesh=mesh_file, units="mm", output=tmp_path / "set", count=2
    )
    assert process.wait(PATIENCE) == 0
    assert len(BopDataset(tmp_path / "set").frames) == 2


def test_the_generator_shows_its_work_and_keeps_it_when_stopped(rig, mesh_file, tmp_path):
    progress = rig.listen(Float32, "synpo_generator/progress")
    previews = rig.listen(Image, "synpo_generator/preview")
    settings = {"mesh": mesh_file, "units": "mm", "output": tmp_path / "set"}
    node = rig.start("generator_node", count=1000, **settings)
    rig.wait(lambda: len(progress) > 1 and previews)
    rig.interrupt(node)
    done = len(BopDataset(tmp_path / "set").frames)
    assert 0 < progress[0].data < progress[1].data <= done / 1000 + 1e-6
    assert (previews[0].width, previews[0].encoding) == (640, "rgb8")
    assert rig.start("generator_node", count=done + 1, **settings).wait(PATIENCE) == 0
    assert len(BopDataset(tmp_path / "set").frames) == done + 1


def test_the_soak_benchmark_finds_the_objects_across_a_camera_restart():
    command = Path(get_package_prefix("synpo_ros")) / "lib" / "synpo_ros" / "soak"
    report = subprocess.check_output([command, "--seconds", "4"], text=True, timeout=PATIENCE)
    lines = dict(line.split(maxsplit=1) for line in report.splitlines())
    assert lines["frames"] == "120 sent at 30 Hz, 1 camera restarts"
    right, _, present = lines["poses"].split()[:3]
    assert int(right) > 0.9 * int(present) and lines["poses"].endswith(" 0 wrong")
