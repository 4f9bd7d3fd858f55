"""Meshes as CAD tools and scanners save them."""

import sys
import zipfile

import numpy as np
import pytest
import trimesh
from PIL import Image

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh_files import load_mesh
from synpo_ros.geometry.readers import three_mf
from synpo_ros.geometry.surface import has_real_colours, sample_surface
from synpo_ros.geometry.topology import area_vectors
from synpo_ros.synthesis.demo_part import demo_part

PART = demo_part()
QUAD = "v 0 0 0\nv 40 0 0\nv 40 30 0\nv 0 30 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
QUAD_FACE = "f 1/1 2/2 3/3 4/4\n"
TRIANGLE_PLY = (
    "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\n"
    "property float z\nelement face 1\nproperty list uchar int vertex_indices\nend_header\n"
    "0 0 0\n9 0 0\n0 9 0\n3 0 1 2\n"
)


def save(path, vertices=PART.vertices * 1000, faces=PART.faces, **details):
    trimesh.Trimesh(vertices, faces, process=False, **details).export(path)
    return path


def sides(mesh):
    return np.ptp(mesh.bounds, axis=0)


def volume(mesh):
    corners = mesh.vertices[mesh.faces[:, 0]] - mesh.centre
    return (corners * area_vectors(mesh.vertices, mesh.faces)).sum() / 3


def colours_of(mesh):
    points, _, colours = sample_surface(mesh, 400, np.random.default_rng(0))
    return points, colours


def refusal(path, units="mm"):
    with pytest.raises(SynpoError) as caught:
        load_mesh(path, units)
    assert "\n" not in str(caught.value)
    assert path.name in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("suffix", ["stl", "STL", "obj", "ply", "glb", "dae", "3mf"])
def test_every_format_gives_the_same_part(tmp_path, suffix):
    mesh = load_mesh(save(tmp_path / f"pièce 1.{suffix}"), "mm")
    np.testing.assert_allclose(mesh.bounds, PART.bounds, atol=1e-7)
    assert volume(mesh) == pytest.approx(volume(PART), rel=1e-5)
    assert not has_real_colours(mesh)


@pytest.mark.parametrize("side", [100, 0.1, 4])
def test_a_unit_is_never_guessed(tmp_path, side):
    trimesh.creation.box([side] * 3).export(tmp_path / "cube.stl")
    message = refusal(tmp_path / "cube.stl", None)
    for unit, metres in [("mm", 0.001), ("cm", 0.01), ("in", 0.0254), ("m", 1)]:
        assert f"{side * metres:.4g} m with --units {unit}" in message


@pytest.mark.parametrize(("suffix", "scale"), [("glb", 1), ("dae", 1), ("3mf", 1000)])
def test_a_stated_unit_is_used(tmp_path, suffix, scale):
    mesh = load_mesh(save(tmp_path / f"part.{suffix}", PART.vertices * scale))
    np.testing.assert_allclose(mesh.bounds, PART.bounds, atol=1e-7)


def test_an_absurd_size_is_refused_and_the_user_can_overrule_the_file(tmp_path, caplog):
    path = save(tmp_path / "in_mm.glb")
    assert "80 m long" in refusal(path, None)
    np.testing.assert_allclose(sides(load_mesh(path, "Millimetres")), sides(PART), atol=1e-7)
    assert "states a unit of 1 m" in caplog.text
    with pytest.raises(SynpoError, match="one of mm, cm"):
        load_mesh(path, "furlong")


def test_a_far_origin_is_kept(tmp_path):
    mesh = load_mesh(save(tmp_path / "far.stl", (PART.vertices + (0.3, 0, 0)) / 0.0254), "in")
    np.testing.assert_allclose(mesh.bounds, PART.bounds + (0.3, 0, 0), atol=1e-7)


@pytest.mark.parametrize("flipped_share", [0.5, 1.0])
def test_winding_and_repeats_are_repaired(tmp_path, flipped_share):
    flipped = np.random.default_rng(0).random((len(PART.faces), 1)) < flipped_share
    faces = np.where(flipped, PART.faces[:, ::-1], PART.faces)
    faces = np.vstack([faces, faces[:9], [[0, 0, 1]]])
    mesh = load_mesh(save(tmp_path / "messy.stl", faces=faces), "mm")
    assert (len(mesh.vertices), len(mesh.faces)) == (len(PART.vertices), len(PART.faces))
    assert volume(mesh) == pytest.approx(volume(PART), rel=1e-5)


def test_an_open_surface_loads_and_a_stray_vertex_does_not_count(tmp_path):
    vertices = np.vstack([PART.vertices * 1000, [[9000, 0, 0]]])
    mesh = load_mesh(save(tmp_path / "open.ply", vertices, PART.faces[30:]), "mm")
    assert len(mesh.faces) == len(PART.faces) - 30
    np.testing.assert_allclose(mesh.bounds, PART.bounds, atol=1e-7)


@pytest.mark.parametrize("suffix", ["glb", "obj"])
def test_several_bodies_become_one_where_their_nodes_put_them(tmp_path, suffix):
    scene, moved = trimesh.Scene(), np.diag([2.0, 2, -2, 1])
    moved[0, 3] = 0.1
    scene.add_geometry(trimesh.creation.box([0.02] * 3))
    scene.add_geometry(trimesh.creation.box([0.02] * 3), transform=moved)
    scene.export(tmp_path / f"two.{suffix}")
    mesh = load_mesh(tmp_path / f"two.{suffix}", "m")
    np.testing.assert_allclose(mesh.bounds, [[-0.01, -0.02, -0.02], [0.12, 0.02, 0.02]], atol=1e-7)
    assert volume(mesh) == pytest.approx(0.02**3 + 0.04**3, rel=1e-4)


@pytest.fixture
def textured(tmp_path):
    """A rectangle that is red where y is high and blue where it is low."""
    texture = np.zeros((16, 16, 3), np.uint8)
    texture[:8, :, 0] = texture[8:, :, 2] = 255
    Image.fromarray(texture).save(tmp_path / "my texture.png")
    materials = "newmtl skin\nmap_Kd my texture.png\nnewmtl paint\nKd 0 1 0\n"
    (tmp_path / "quad.mtl").write_text(materials)
    (tmp_path / "quad.obj").write_text(f"mtllib quad.mtl\n{QUAD}usemtl skin\n{QUAD_FACE}")
    return tmp_path / "quad.obj"


def test_a_texture_with_a_space_in_its_name_is_the_right_way_up(textured):
    points, colours = colours_of(load_mesh(textured, "mm"))
    assert ((colours[:, 0] == 255) == (points[:, 1] > 0.015)).all()


def test_a_textured_and_a_painted_body_keep_their_looks(textured):
    second = "v 0 0 9\nv 40 0 9\nv 40 30 9\nusemtl paint\nf 5 6 7\n"
    textured.write_text(textured.read_text() + second)
    points, colours = colours_of(load_mesh(textured, "mm"))
    expected = np.where(points[:, 2] > 0.005, 1, np.where(points[:, 1] > 0.015, 0, 2))
    assert (colours.argmax(1) == expected).mean() > 0.99


@pytest.mark.parametrize("lost", ["quad.mtl", "my texture.png"])
def test_a_lost_material_loads_and_says_so(textured, lost, caplog):
    textured.with_name(lost).unlink()
    mesh = load_mesh(textured, "mm")
    assert mesh.texture is None
    assert not has_real_colours(mesh)
    assert lost in caplog.text


def test_a_windows_obj_loads_whole(textured):
    text = textured.read_text().replace("mtllib quad.mtl\n", "") + "# Größe\n"
    for data in (text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("cp1252")):
        textured.write_bytes(data)
        np.testing.assert_allclose(load_mesh(textured, "mm").bounds, [[0, 0, 0], [0.04, 0.03, 0]])


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        ("obj", b"\nf 1", b"\n  f\t1"),
        ("obj", b"\n", b"\r"),
        ("ply", b"\ncomment ", b"\ncomment \xe4"),
        ("stl", bytes(80), b"solid facet".ljust(80)),
    ],
)
def test_harmless_variations_lose_no_face(tmp_path, suffix, old, new):
    path = save(tmp_path / f"part.{suffix}")
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new) + b"\n" * (suffix == "stl"))
    assert len(load_mesh(path, "mm").faces) == len(PART.faces)


def test_scanned_colours_are_real_and_paint_is_not(tmp_path):
    rng = np.random.default_rng(0)
    scan = rng.integers(0, 256, (len(PART.vertices), 3), np.uint8)
    facets = rng.integers(0, 256, (len(PART.faces), 3), np.uint8)
    looks = [{"vertex_colors": scan}, {"vertex_colors": [255, 0, 255]}, {"face_colors": facets}]
    meshes = [load_mesh(save(tmp_path / "part.ply", **look), "mm") for look in looks]
    assert list(map(has_real_colours, meshes)) == [True, False, False]
    assert (meshes[1].colours == (255, 0, 255)).all()


@pytest.mark.parametrize("suffix", ["stl", "ply", "glb", "dae", "3mf"])
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    path = save(tmp_path / f"part.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert "damaged" in refusal(path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("empty.stl", "", "is empty"),
        ("words.obj", "not a mesh\n", "damaged"),
        ("part.sldprt", "x", "export it as"),
        ("short.ply", TRIANGLE_PLY.replace("face 1", "face 2"), "cut short"),
        ("huge.ply", TRIANGLE_PLY.replace("face 1", "face 6000000"), "limit is 5,000,000"),
        ("index.ply", TRIANGLE_PLY.replace("3 0 1 2", "3 0 1 7"), "does not exist"),
        ("nan.ply", TRIANGLE_PLY.replace("9 0 0", "nan 0 0"), "NaN"),
        ("line.ply", TRIANGLE_PLY.replace("0 9 0", "5 0 0"), "no surface"),
        ("few.xyz", "0 0 0\n9 0 0\n0 9 0\n0 0 9\n", "too few"),
        ("comma.xyz", "0,5 0,5 0,5\n9,5 0,5 0,5\n", "damaged"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal(tmp_path / name)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "none.stl")
    assert "not a file" in refusal(tmp_path)


def test_a_zip_bomb_is_refused_unopened(tmp_path, monkeypatch):
    monkeypatch.setattr(three_mf, "MAX_MESH_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "bomb.3mf", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("3D/3dmodel.model", bytes(2**21))
    assert "unpacks to more" in refusal(tmp_path / "bomb.3mf")


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cascadio", None)
    (tmp_path / "part.step").write_text("ISO-10303-21;")
    with pytest.raises(SynpoError, match=r'pip install ".\[step\]"'):
        load_mesh(tmp_path / "part.step")


def test_a_point_cloud_becomes_a_surface_in_its_own_frame(tmp_path):
    pytest.importorskip("open3d")
    points = np.random.default_rng(0).normal(size=(1500, 3))
    points = 40 * points / np.linalg.norm(points, axis=1, keepdims=True) + (5e6, 0, 0)
    np.savetxt(
        tmp_path / "ball.xyz", np.c_[points, np.tile([9, 200, 30], (1500, 1))], delimiter=","
    )
    mesh = load_mesh(tmp_path / "ball.xyz", "mm")
    assert volume(mesh) == pytest.approx(4 / 3 * np.pi * 0.04**3, rel=0.05)
    np.testing.assert_allclose(mesh.centre, (5000, 0, 0), atol=1e-3)
    assert (mesh.colours == (9, 200, 30)).all()


@pytest.mark.parametrize(
    ("name", "units", "longest_mm", "has_texture"),
    [
        ("20mm-xyz-cube.stl", "mm", 20, False),
        ("ADIS16480.STL", "m", 47, False),
        ("Duck.glb", None, 1655, True),
        ("angle_block.STL", "in", 34.3, False),
        ("bunny.ply", "m", 155.5, False),
        ("duck.dae", None, 1655, False),
        ("featuretype.3MF", None, 127, False),
        ("featuretype.STEP", None, 127, False),
        ("featuretype.STEP", "in", 127, False),
        ("featuretype.STL", "in", 127, False),
        ("fuze/fuze.obj", "m", 215.1, True),
        ("hope_soup/AlphabetSoup.ply", "mm", 83.6, True),
        ("morobot-s_Achse-1A_yellow.obj", "mm", 101, False),
        ("octagonal_pocket.stl", "m", 228.6, False),
        ("plate_holes.STL", "mm", 304.8, False),
        ("round.stl", "mm", 61, False),
        ("sileane_gear.stl", "mm", 114.4, False),
        ("tless_obj_05_cad.ply", "mm", 95, False),
        ("tless_obj_05_cloud.pcd", "mm", 86, False),
    ],
)
def test_real_meshes_have_their_size(real_data, name, units, longest_mm, has_texture):
    if extra := {"STEP": "cascadio", "pcd": "open3d"}.get(name.rpartition(".")[2]):
        pytest.importorskip(extra)
    mesh = load_mesh(real_data / "meshes" / name, units)
    assert 1000 * sides(mesh).max() == pytest.approx(longest_mm, rel=0.01)
    assert has_real_colours(mesh) == has_texture


def test_a_real_cloud_too_sparse_to_mesh_says_so(real_data):
    assert "too few" in refusal(real_data / "meshes" / "points_cloudcompare.xyz")
