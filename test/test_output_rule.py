"""What a command may replace: never a file that it reads, nor one of another kind."""

import json
import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from synpo_ros import files
from synpo_ros.cli.main import app
from synpo_ros.datasets.bop import Label
from synpo_ros.datasets.bop_writer import BopWriter
from synpo_ros.errors import SynpoError
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.networks.model_file import load_model, save_model
from synpo_ros.resources import shipped_file
from synpo_ros.sensors.image_files import read_colour, write_image
from synpo_ros.synthesis.frames import plain_camera

TETRAHEDRON = """mtllib part.mtl
v 0 0 0
v 40 0 0
v 0 30 0
v 0 0 20
vt 0 0
vt 1 0
vt 0 1
usemtl paint
f 1/1 3/2 2/3
f 1/1 2/2 4/3
f 1/1 4/2 3/3
f 2/1 3/2 4/3
"""
SCENE = "set/test/000000"
FRAME = f"--rgb {SCENE}/rgb --depth {SCENE}/depth --camera 60,60,32,24"
EVALUATE = "evaluate part.synpo --bop set"


@pytest.fixture(autouse=True)
def users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    Path("part.obj").write_text(TETRAHEDRON)
    Path("part.mtl").write_text("newmtl paint\nmap_Kd paint.png\n")
    write_image("paint.png", picture)
    Path("link.png").symlink_to("paint.png")
    write_image("other_depth.png", np.full((48, 64), 500, np.uint16))
    Path("other.stl").write_text("solid other\nendsolid other\n")
    Path("costs.csv").write_text("part,price\nbolt,3\n")
    model = load_model(shutil.copy(shipped_file("models/demo.synpo"), "part.synpo"))
    labels = [Label(1, make_pose(np.eye(3), (0, 0, 0.5)))]
    for split in "test", "train":
        with BopWriter("set", split) as writer:
            writer.write_objects({1: (model.name, model.mesh, model.symmetry)})
            writer.write_frame(0, picture, plain_camera(64, 48), np.full((48, 64), 0.5), labels)


def synpo(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inspect part.obj --units mm -o paint.png", "already an input"),
        ("inspect part.obj --units mm -o link.png", "already an input"),
        ("label part.obj --units mm --print paint.png", "already an input"),
        ("inspect part.synpo -o other_depth.png", "not a picture"),
        ("demo -o other_depth.png", "not a picture"),
        ("demo -o other.stl", "must end in .png"),
        ("train part.obj --units mm -o other.stl", "not a model"),
        ("train part.obj --units mm -o part.mtl", "not a model"),
        ("finetune part.synpo --bop set -o ./set/../part.synpo", "already an input"),
        ("finetune part.synpo --bop set -o set/models/obj_000001.ply", "not a model"),
        (f"{EVALUATE} --csv {SCENE}/scene_gt.json", "not a BOP results file"),
        (f"{EVALUATE} --csv costs.csv", "not a BOP results file"),
        (f"{EVALUATE} --report other.stl", "not an HTML report"),
        (f"{EVALUATE} --misses {SCENE}/rgb/000000.png", "already an input"),
        (f"{EVALUATE} --csv new.csv --report new.csv", "already an input or an output"),
        (f"estimate part.synpo {FRAME} -o {SCENE}/scene_gt.json", "not a file of poses"),
        (f"estimate part.synpo {FRAME} -o costs.csv", "not a file of poses"),
        (f"estimate part.synpo {FRAME} --overlay {SCENE}/rgb/000000.png", "already an input"),
        ("label part.synpo --rgb set/train/000000/rgb --camera 60,60,32,24 -o set", "lies where"),
        ("generate part.obj --units mm -o set", "holds other files"),
    ],
)
def test_a_harmful_output_is_refused_and_nothing_changes(line, cause):
    before = contents()
    with pytest.raises(SynpoError, match=cause):
        synpo(line)
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "earlier", "kind"),
    [
        ("poses.jsonl", json.dumps({"frame": "a", "detections": []}), files.POSES),
        ("poses.csv", "frame,stamp,name\n", files.POSES),
        ("set/results.txt", "scene_id,im_id,obj_id,score,R,t,time\n", files.RESULTS),
        ("report", "<!doctype html>\n", files.REPORT),
        ("damaged.synpo", "PK", files.MODEL),
        ("made-by-mktemp", "", files.MODEL),
    ],
)
def test_an_earlier_output_is_replaced(name, earlier, kind):
    Path(name).write_text(earlier)
    with files.guarded_run():
        files.check_outputs([(name, kind)], ["part.obj"])
        files.write_atomically(name, b"later")
    assert Path(name).read_bytes() == b"later"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(mode):
    os.chmod(shutil.copy("paint.png", "board.png"), mode)
    synpo("label part.obj --units mm --print board.png")
    assert len(read_colour("board.png")) > 1000
    assert stat.S_IMODE(os.stat("board.png").st_mode) == mode


def test_a_program_may_save_over_what_it_loaded_whatever_its_name():
    os.rename("part.synpo", "part.bin")
    for name in "first", "second":
        with files.guarded_run():
            files.check_outputs([("part.bin", files.MODEL)])
        save_model(replace(load_model("part.bin"), name=name), "part.bin")
    assert load_model("part.bin").name == "second"
