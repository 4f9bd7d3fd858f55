"""BOP's files, errors and recalls. The expected figures are bop_toolkit's, at commit cea62d6."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from bop_cases import CAMERA, OBJECTS, imperfect_answer, visible_mask, write_dataset

from synpo_ros import SynpoError
from synpo_ros.datasets.bop import BopDataset
from synpo_ros.datasets.bop_writer import BopWriter
from synpo_ros.datasets.identify import identify, object_to_mesh
from synpo_ros.evaluation.pictures import sheet_of_misses
from synpo_ros.evaluation.report import html_report
from synpo_ros.evaluation.results import Answer, Estimate, read_results, write_results
from synpo_ros.evaluation.scoring import Scorer
from synpo_ros.geometry.transforms import make_pose

SHARES = "ADD(-S)", "ADD", "ADD-S", "VSD", "MSSD", "MSPD", "AR", "5cm5deg", "precision"
SCENE = "test/000000"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bop")
    write_dataset(folder)
    return BopDataset(folder)


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset.root, tmp_path / "copy")


def truth(frame):
    return Answer([Estimate(label.object_id, label.pose, 1.0) for label in frame.labels])


def score(dataset, answer, most_frames=None, **rules):
    scorer = Scorer(dataset, dataset.object_ids, **rules)
    for frame in scorer.frames[:most_frames]:
        scorer.add(frame, answer(frame), *frame.read()[1:])
    return scorer


def edit(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


@pytest.mark.parametrize(
    ("image", "index", "expected"),
    [  # ADD, ADD-S, MSSD, MSPD, and VSD at 0.05, 0.15 and 0.5
        (0, 0, [0.01185, 0.01185, 0.01705, 1.0735, 0.04965, 0.0461, 0.03546]),
        (0, 3, [0.07594, 0.05983, 0.10595, 9.78284, 0.59, 0.3875, 0.3175]),
        (0, 1, [0.58526, 0.03354, 0.03659, 3.58147, 0.20863, 0.09076, 0.09076]),
        (0, 2, [0.06335, 0.04629, 0.07229, 5.01154, 0.66844, 0.08574, 0.07663]),
        (0, 5, [0.60636, 0.14573, 0.22722, 11.29779, 0.81501, 0.47536, 0.21077]),
        (1, 3, [0.51874, 0.08746, 1.18482, 110.06622, 0.98396, 0.93048, 0.77139]),
    ],
)
def test_errors_are_the_toolkit_s(dataset, image, index, expected):
    frame = dataset.frames[image]
    label = frame.labels[index]
    found = next(x for x in imperfect_answer(frame).estimates if x.score == 0.9 - 0.1 * index)
    gauge = Scorer(dataset, [label.object_id]).gauges[label.object_id]
    errors = gauge.measure(found.pose, label.pose, *frame.read()[1:])
    measured = [errors.add, errors.adds, errors.mssd, errors.mspd, *np.take(errors.vsd, [0, 2, 9])]
    assert measured == pytest.approx(expected, abs=2e-5)


def test_recalls_are_the_toolkit_s(dataset):
    expected = {"VSD": 0.44208, "MSSD": 0.65, "MSPD": 0.67917, "ADD": 0.41667, "ADD-S": 0.70833}
    figures = score(dataset, imperfect_answer).total().figures()
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert figures["AR"] == pytest.approx((0.44208 + 0.65 + 0.67917) / 3, abs=1e-5)


def test_ground_truth_scores_exactly_100_percent(dataset):
    figures = score(dataset, truth).total().figures()
    assert [figures[name] for name in SHARES] == [1.0] * len(SHARES)


@pytest.mark.parametrize(("name", "instances"), [("lm", 19), ("ycbv", 26), ("lmo", 16)])
def test_real_ground_truth_scores_exactly_100_percent(real_data, name, instances):
    rules = {"most_frames": 2} if name == "lmo" else {"min_visibility": 0.5 if name == "lm" else 0}
    figures = score(BopDataset(real_data / name), truth, **rules).total().figures()
    assert figures["instances"] == instances
    unknown = ("VSD", "AR") if name == "lmo" else ()
    assert all(figures[key] == (None if key in unknown else 1.0) for key in SHARES)


def test_a_symmetric_twin_is_right_except_by_add(dataset):
    def twins(frame):
        turns = [dataset.objects[x.object_id].symmetries[-1] for x in frame.labels]
        return Answer([Estimate(x.object_id, x.pose @ s, 1) for x, s in zip(frame.labels, turns)])

    figures = score(dataset, twins).total().figures()
    assert [figures[name] for name in ("ADD(-S)", "MSSD", "MSPD", "5cm5deg")] == [1.0] * 4
    assert (
        figures["ADD"] == score(dataset, twins, symmetric=[]).total().figures()["ADD(-S)"] == 1 / 3
    )


def test_centimetres_are_centimetres(dataset):
    def shifted(frame):
        shift = make_pose(np.eye(3), (0.003, 0, 0.004))
        return Answer([replace(x, pose=shift @ x.pose) for x in truth(frame).estimates])

    assert score(dataset, shifted).tallies[1].figures()["cm"] == pytest.approx(0.5)


def test_guessing_more_often_gains_nothing(dataset):
    def repeats(frame):
        return Answer(
            [replace(x, score=2) for x in truth(frame).estimates[:3] * 2] + truth(frame).estimates
        )

    figures = score(dataset, repeats).total().figures()
    assert (figures["ADD(-S)"], figures["precision"]) == (0.5, 0.5)
    silent = score(dataset, lambda frame: Answer()).total().figures()
    assert (silent["AR"], silent["precision"], silent["cm"]) == (0, None, None)


def test_a_pose_of_a_hidden_instance_neither_counts_nor_displaces(dataset):
    def hidden_first(frame):
        return Answer([Estimate(x.object_id, x.pose, 1 - x.visibility) for x in frame.labels])

    visible = sum(x.visibility >= 0.7 for frame in dataset.frames for x in frame.labels)
    figures = score(dataset, hidden_first, min_visibility=0.7).total().figures()
    assert figures["found"] == figures["instances"] == visible < 24
    assert figures["precision"] == 1


def test_a_full_download_s_splits_targets_and_scoring_meshes_are_used(copy):
    shutil.copytree(copy / "test", copy / "train_pbr")
    (copy / "test").rename(copy / "test_primesense")
    shutil.copytree(copy / "models", copy / "models_eval")
    edit(copy / "models_eval/models_info.json", lambda x: x["2"].update(diameter=500))
    target = {"scene_id": 0, "im_id": 1, "obj_id": 2, "inst_count": 1}
    (copy / "test_targets_bop19.json").write_text(json.dumps([target]))
    full = BopDataset(copy)
    scorer = score(full, truth)
    assert (full.split, scorer.gauges[2].diameter) == ("test_primesense", 0.5)
    assert len(scorer.total().outcomes) == 1
    assert len(Scorer(full, [2], all_frames=True).frames) == 4
    for other in (BopDataset(copy, "train_pbr"), BopDataset(copy / "train_pbr/000000")):
        assert (other.targets, len(other.frames), len(other.objects)) == (None, 4, 3)
    with pytest.raises(SynpoError, match="test_primesense, train_pbr"):
        BopDataset(copy, "val")


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        (f"{SCENE}/scene_gt.json", lambda x: x["0"][0].pop("obj_id"), "lacks the entry 'obj_id'"),
        (f"{SCENE}/scene_gt.json", lambda x: x["0"][0].update(cam_R_m2c=[1] * 9), "not a rotation"),
        (f"{SCENE}/scene_gt.json", lambda x: x["0"][0].update(cam_t_m2c=[0, 0, None]), "NaN"),
        (f"{SCENE}/scene_gt.json", lambda x: x["0"][0].update(obj_id=9), "lacks object 9"),
        (f"{SCENE}/scene_gt_info.json", lambda x: x["0"].pop(), "not in the BOP format"),
        (f"{SCENE}/scene_camera.json", lambda x: x.pop("2"), "lacks the entry '2'"),
        ("models/models_info.json", lambda x: x["1"].update(diameter=0), "diameter"),
    ],
)
def test_damaged_data_sets_are_refused(copy, file, change, cause):
    edit(copy / file, change)
    with pytest.raises(SynpoError, match=cause):
        score(BopDataset(copy), truth)


def test_the_writer_resumes_and_keeps_what_is_there(dataset, copy):
    rgb, camera, depth = dataset.frames[0].read()
    with BopWriter(copy, "test") as writer:
        assert writer.written == {0, 1, 2, 3}
        writer.write_objects(OBJECTS)
        writer.write_frame(7, rgb, camera, depth * 10, dataset.frames[0].labels)
        with pytest.raises(SynpoError, match="other objects"):
            writer.write_objects({1: OBJECTS[2]})
    first, *_, last = frames = BopDataset(copy).frames
    assert [frame.image_id for frame in frames] == [0, 1, 2, 3, 7]
    assert (camera, visible_mask(last, 0)) == (CAMERA, None)
    assert visible_mask(first, 2).any()
    np.testing.assert_allclose(last.read()[2], depth * 10, atol=6e-4)


def test_the_results_file_round_trips(dataset, tmp_path):
    answer, path = imperfect_answer(dataset.frames[0]), tmp_path / "results.csv"
    write_results(path, {(0, 0): answer})
    assert path.read_text().startswith("scene_id,im_id,obj_id,score,R,t,time\n0,0,1,0.9,")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    read = read_results(path)[0, 0]
    assert read.seconds == 0.25
    np.testing.assert_allclose([x.pose for x in read.estimates], [x.pose for x in answer.estimates])
    path.write_text("0,0,1,0.9,1 0 0 0 1 0 0 0 1,0 0 9,-1\n0;0;1\n")
    with pytest.raises(SynpoError, match="line 2"):
        read_results(path)
    path.write_text(f"0,0,1,0.9,{'x' * 5000},0 0 9,-1\n")
    with pytest.raises(SynpoError, match=r"line 1: .{1,160}$"):
        read_results(path)


def test_models_are_matched_by_name_or_shape(dataset, caplog):
    box = OBJECTS[2][1]
    moved, large = (
        replace(box, vertices=box.vertices + 0.3),
        replace(box, vertices=box.vertices * 2),
    )
    cases = [("obj_000005", large), ("can", large), ("mine", box), ("mine", moved)]
    assert [identify(name, mesh, dataset) for name, mesh in cases] == [5, 5, 2, 2]
    with pytest.raises(SynpoError, match="ID=FILE"):
        identify("mine", large, dataset)
    np.testing.assert_allclose(object_to_mesh("mine", moved, dataset.objects[2])[:3, 3], 0.3)
    object_to_mesh("mine", large, dataset.objects[2])
    assert "differs in size" in caplog.text


def test_the_report_stands_alone_and_names_stay_text(dataset):
    scorer = score(dataset, imperfect_answer, most_frames=2)
    page = html_report(scorer, {1: "<script>alert(1)</script>"})
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count("<svg") == 4
    assert page.count("src=") == page.count('src="data:image/jpeg') == 12
    misses = sum(not outcome.is_found for outcome in scorer.total().outcomes)
    assert sheet_of_misses(scorer).shape == (260 * -(-misses // 6), 260 * min(misses, 6), 3)
