import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.networks import archive, model_file
from synpo_ros.networks.export import restore_module, store_network
from synpo_ros.networks.model import Model
from synpo_ros.networks.model_file import load_model, save_model
from synpo_ros.networks.quantisation import with_quantised_copy
from synpo_ros.networks.regions import RegionsNet
from synpo_ros.networks.runtime import make_runner, torch_runner
from synpo_ros.settings import TrainSettings

CORNERS = np.vstack([np.zeros(3), np.eye(3)]) * 0.1
FACES = np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]], np.int32)
PLAIN = Model("pièce", Mesh(CORNERS, FACES), Symmetry.none(), TrainSettings(seed=3, upright="z"))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    module = RegionsNet()
    module(torch.randn(4, 8, 32, 32))  # moves the normalisation's statistics off their start
    return module.eval()


@pytest.fixture(scope="module")
def stored(network):
    return store_network(network, torch.zeros(1, 8, 32, 32))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


def test_a_model_comes_back_whole_and_small(stored, network, tmp_path):
    uv, texture = np.eye(4, 2, dtype=np.float32), np.full((2, 5, 3), 9, np.uint8)
    mesh = Mesh(CORNERS, FACES, uv=uv, texture=texture)
    info = {"error": np.float32(0.5), "sizes": [1, 2]}
    save_model(replace(PLAIN, mesh=mesh, networks={"regions": stored}, info=info), tmp_path / "m")
    model = load_model(tmp_path / "m")
    assert (model.name, model.settings, model.info) == (PLAIN.name, PLAIN.settings, info)
    assert model.mesh.colours is None
    for part in ("vertices", "faces", "uv", "texture"):
        np.testing.assert_array_equal(getattr(model.mesh, part), getattr(mesh, part))
    assert model.networks["regions"].onnx == stored.onnx
    weights = sum(weight.numel() for weight in network.parameters())
    assert (tmp_path / "m").stat().st_size < 2.1 * weights


@seeded
@given(
    st_numpy.arrays(
        st_numpy.floating_dtypes() | st_numpy.integer_dtypes() | st_numpy.boolean_dtypes(),
        st_numpy.array_shapes(min_dims=0, min_side=0),
    )
)
def test_any_numeric_array_comes_back(folder, array):
    save_model(replace(PLAIN, arrays={"table": array.T}), folder / "array")
    loaded = load_model(folder / "array").arrays["table"]
    assert (loaded.shape, loaded.dtype.name) == (array.T.shape, array.dtype.name)
    np.testing.assert_array_equal(loaded, array.T)


@seeded
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_changes_nothing(folder, where, change):
    save_model(PLAIN, folder / "good")
    data = bytearray((folder / "good").read_bytes())
    data[int(where * len(data))] ^= change
    (folder / "changed").write_bytes(data)
    try:
        model = load_model(folder / "changed")
    except SynpoError as error:
        assert "\n" not in str(error)
        return
    save_model(model, folder / "again")
    assert (folder / "again").read_bytes() == (folder / "good").read_bytes()


@pytest.mark.parametrize("kept", [2, 100, -70, -1])
def test_a_file_cut_short_is_refused(tmp_path, kept):
    save_model(PLAIN, tmp_path / "m")
    (tmp_path / "m").write_bytes((tmp_path / "m").read_bytes()[:kept])
    with pytest.raises(SynpoError, match="cut short or altered"):
        load_model(tmp_path / "m")


def repacked(folder, name, edit):
    """A valid zip of the plain model, with one member edited."""
    save_model(PLAIN, folder / "good")
    with zipfile.ZipFile(folder / "good") as old, zipfile.ZipFile(folder / "new", "w") as new:
        new.comment = old.comment
        for member in old.namelist():
            data = old.read(member)
            new.writestr(member, edit(data) if member == name else data, zipfile.ZIP_DEFLATED)
    return folder / "new"


@pytest.mark.parametrize(
    ("member", "edit", "message"),
    [
        ("mesh/vertices", lambda data: data[::-1], "mesh/vertices fails its checksum"),
        ("manifest.json", lambda data: data.replace(b'"z"', b'"x"'), "manifest fails"),
        ("manifest.json", lambda _: json.dumps({"format": 99}), "newer format 99.*upgrade"),
        ("manifest.json", lambda _: "[" * 10**5, "altered"),
        ("mesh/faces", lambda _: bytes(3 * 2**20), "3 MB unpacked, over the limit of 1 MB"),
    ],
)
def test_an_edited_file_is_refused(tmp_path, monkeypatch, member, edit, message):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 2**20)
    with pytest.raises(SynpoError, match=message):
        load_model(repacked(tmp_path, member, edit))


def test_other_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("solid part")
    torch.save({"weight": torch.zeros(1)}, tmp_path / "pickle")
    archive.write_archive(tmp_path / "checkpoint", "checkpoint", {}, {}, 2**20)
    for name in ("text", "pickle", "checkpoint"):
        with pytest.raises(SynpoError, match="not a model"):
            load_model(tmp_path / name)


def test_a_face_out_of_range_never_reaches_the_kernels(tmp_path):
    save_model(PLAIN, tmp_path / "m")
    contents, arrays = archive.read_archive(tmp_path / "m", "model", 2**20)
    arrays["mesh/faces"] += 1
    archive.write_archive(tmp_path / "m", "model", contents, arrays, 2**20)
    with pytest.raises(SynpoError, match="vertex that does not exist"):
        load_model(tmp_path / "m")


def test_a_refused_save_keeps_the_earlier_file(tmp_path):
    save_model(PLAIN, tmp_path / "m")
    with pytest.raises(SynpoError, match="only numbers"):
        save_model(replace(PLAIN, name="other", arrays={"a": np.array([{}])}), tmp_path / "m")
    assert load_model(tmp_path / "m").name == PLAIN.name


@pytest.mark.parametrize("shape", [(1, 8, 32, 32), (3, 8, 48, 80)])
def test_both_runtimes_agree_at_any_size(network, stored, shape):
    batch = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    output = make_runner(stored, "cpu", 1)(batch)
    np.testing.assert_allclose(output, torch_runner(stored, "cpu")(batch), atol=2e-5)
    np.testing.assert_allclose(output, network(torch.from_numpy(batch)).detach(), atol=5e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"architecture": "os.system"},
        {"architecture": "model.Model"},
        {"config": {"unknown": 1}},
        {"onnx": b"not onnx"},
    ],
)
def test_only_known_networks_are_rebuilt(stored, change):
    with pytest.raises(SynpoError, match="train the model again"):
        restore_module(replace(stored, **change))


def test_the_8_bit_copy_agrees_and_asks_only_for_the_operators_that_it_uses(
    stored, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    batch = np.random.default_rng(0).normal(size=(2, 8, 32, 32)).astype(np.float32)
    small = with_quantised_copy(stored, batch)
    assert not list(tmp_path.iterdir())
    opsets = onnx.load_from_string(small.quantised).opset_import
    assert [(opset.domain, opset.version) for opset in opsets] == [("", 17)]
    exact = make_runner(stored, "cpu", 1)(batch)
    assert 0 < np.abs(make_runner(small, "cpu", 1)(batch) - exact).mean() < 0.1 * exact.std()


def test_a_copy_that_lists_an_unused_newer_operator_set_runs(stored):
    graph, batch = onnx.load_from_string(stored.onnx), np.ones((1, 8, 32, 32), np.float32)
    graph.opset_import.add(domain="ai.onnx.ml", version=99)
    listing = replace(stored, quantised=graph.SerializeToString())
    assert np.array_equal(
        make_runner(listing, "cpu", 1)(batch), make_runner(stored, "cpu", 1)(batch)
    )


def test_running_on_a_cpu_imports_no_torch(stored, tmp_path):
    save_model(replace(PLAIN, networks={"regions": stored}), tmp_path / "m")
    script = (
        "import sys; from synpo_ros.networks import model_file, runtime;"
        "runtime.make_runner(model_file.load_model(sys.argv[1]).networks['regions'], 'cpu');"
        "print(sorted({'torch', 'onnx', 'trimesh'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"]).strip() == b"[]"
