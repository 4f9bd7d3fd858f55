"""The features of each mesh format: a file loads whole, or says what is left out."""

import base64
import json
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh_files import load_mesh
from synpo_ros.geometry.surface import sample_surface
from synpo_ros.geometry.topology import area_vectors

MESHES = Path(__file__).parent / "meshes"
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
SQUARE = np.array([[0, 0, 0], [10, 0, 0], [10, 10, 0], [0, 10, 0]], np.float32)
# A U of 700 square units, which no fan from its first corner covers.
U_SHAPE = [(0, 0), (30, 0), (30, 30), (20, 30), (20, 10), (10, 10), (10, 30), (0, 30)]


def sides_mm(mesh):
    return 1000 * np.ptp(mesh.bounds, axis=0)


def area_mm2(mesh):
    return 1e6 * np.linalg.norm(area_vectors(mesh.vertices, mesh.faces), axis=1).sum()


def colours_of(mesh, where=lambda points: np.ones(len(points), bool)):
    """The set of colours on the part of the surface that `where` picks, given millimetres."""
    points, _, colours = sample_surface(mesh, 500, np.random.default_rng(0))
    return set(map(tuple, colours[where(1000 * points)].tolist()))


def load(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_mesh(path, "mm")


def spaced(values):
    return " ".join(map(str, np.ravel(values)))


@pytest.fixture
def folder(tmp_path):
    """It holds halves.png, which is red on the left and blue on the right."""
    pixels = np.array([[RED] * 32 + [BLUE] * 32] * 4, np.uint8)
    Image.fromarray(pixels).save(tmp_path / "halves.png")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "sides"),
    [
        ("relative_indices.obj", (100, 60, 50)),
        ("bad_material.dae", (80, 50, 20)),
        ("mixed_faces.ply", (80, 60, 30)),
    ],
)
def test_no_body_is_lost(name, sides, caplog):
    assert sides_mm(load_mesh(MESHES / name, "mm")) == pytest.approx(sides)
    assert ("texture" in caplog.text) == name.endswith("dae")


def test_a_channel_gets_no_roof():
    assert area_mm2(load_mesh(MESHES / "concave_channel.obj", "mm")) == pytest.approx(10000)


@pytest.mark.parametrize(
    ("name", "channel"),
    [
        ("a_transform_makes_it_blue.glb", 2),
        ("c_other_material_name.obj", 0),
        ("e_map_options.obj", 0),
    ],
)
def test_a_texture_gives_the_right_colour(name, channel):
    mesh = load_mesh(MESHES / name, "m" if name.endswith("glb") else "mm")
    assert {np.argmax(colour) for colour in colours_of(mesh) if np.ptp(colour) > 100} == {channel}


def test_obj_vertex_colours_may_run_to_255():
    assert colours_of(load_mesh(MESHES / "d_vertex_colours_0_255.obj", "mm")) == {(200, 40, 40)}


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("draco_block.glb", "compression turned off"), ("linked_assembly.step", "as one STEP file")],
)
def test_what_cannot_be_read_whole_says_how_to_export_it(name, remedy):
    if name.endswith("step"):
        pytest.importorskip("cascadio")
    with pytest.raises(SynpoError, match=remedy):
        load_mesh(MESHES / name)


def test_a_step_face_keeps_its_colour(caplog):
    pytest.importorskip("cascadio")
    mesh = load_mesh(MESHES / "block_with_one_red_face.step")
    assert sides_mm(mesh) == pytest.approx((80, 50, 20))
    assert sum(r > 2 * g for r, g, _ in mesh.colours[mesh.faces[:, 0]].tolist()) == 2
    assert not caplog.text


def test_a_lost_step_face_is_a_warning_and_nothing_reaches_stdout(tmp_path):
    pytest.importorskip("cascadio")
    text = (MESHES / "block_with_one_red_face.step").read_text()
    (tmp_path / "a.step").write_text(re.sub(r"= PLANE\(", "= PLANE(,", text, count=1))
    script = "from synpo_ros.geometry.mesh_files import *; print(len(load_mesh('a.step').faces))"
    script = script.replace("'a.step'", repr(str(tmp_path / "a.step")))
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "10\n"
    assert "6 faces, of which OpenCASCADE could mesh only 5" in done.stderr


def obj_square(height, material, u=(0.1, 0.4)):
    vertices = "".join(f"v {x} {y} {height}\n" for x, y, _ in SQUARE)
    uv = f"vt {u[0]} 0.5\nvt {u[1]} 0.5\n"
    return f"{vertices}{uv}usemtl {material}\nf -4/-2 -3/-1 -2/-1 -1/-2\n"


def test_each_obj_body_keeps_its_look_among_many(folder):
    paints = "".join(f"newmtl {i}\nKd 0 {i / 255} 0\n" for i in range(3, 40))
    maps = "newmtl 1\nmap_Kd C:\\mine\\HALVES.png\nnewmtl 2\nmap_Kd -o 0.5 0 0 halves.png\n"
    (folder / "a.mtl").write_text(maps + paints)
    squares = obj_square(1, 1, (20.1, 20.4)) + "".join(obj_square(i, i) for i in range(2, 40))
    mesh = load(folder / "a.obj", "mtllib a.mtl\n" + squares)
    for i, colour in enumerate([RED, BLUE, *((0, i, 0) for i in range(3, 40))], 1):
        assert colours_of(mesh, lambda points, i=i: np.isclose(points[:, 2], i)) == {colour}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("v 1,5 2 3", "line 2"),
        ("v 1 2", "line 2"),
        ("v,1,2,3", "line 2"),
        ("surf 0 1", "free-form"),
    ],
)
def test_an_obj_line_that_would_shift_the_shape_is_refused(tmp_path, line, cause):
    with pytest.raises(SynpoError, match=cause):
        load(tmp_path / "a.obj", f"# a square\n{line}\n{obj_square(0, 'none')}")


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_polygons_of_mixed_sizes_keep_their_areas_and_colours(tmp_path, form):
    points = [(x, y, 0) for x, y in U_SHAPE] + [(0, 0, 5), (10, 0, 5), (0, 10, 5)]
    rows = [("3f", point) for point in points]
    rows += [("B3i3B", (3, 8, 9, 10, *GREEN)), ("B8i3B", (8, *range(8), *RED))]
    header = (
        f"ply\nformat {form} 1.0\nelement vertex 11\nproperty float x\nproperty float y\n"
        "property float z\nelement face 2\nproperty list uchar int vertex_indices\n"
        "property uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"
    )
    order = ">" if "big" in form else "<"
    packed = [struct.pack(order + code, *row) for code, row in rows]
    written = [f"{spaced(row)}\n".encode() for _, row in rows]
    mesh = load(
        tmp_path / "a.ply", header.encode() + b"".join(written if form == "ascii" else packed)
    )
    assert area_mm2(mesh) == pytest.approx(750)
    assert colours_of(mesh, lambda points: points[:, 2] > 1) == {GREEN}
    assert colours_of(mesh, lambda points: points[:, 2] < 1) == {RED}


def gltf(primitive=None, node=None, u=(0.1, 0.4), **entries):
    """A square as a triangle fan, in JSON with embedded data."""
    uv = np.array([[u[0], 0.5], [u[1], 0.5], [u[1], 0.5], [u[0], 0.5]], np.float32)
    data = SQUARE.tobytes() + uv.tobytes() + struct.pack("<I3f", 2, 10, 30, 0)
    floats = {"bufferView": 0, "componentType": 5126, "count": 4}
    moved = {
        "count": 1,
        "indices": {"bufferView": 0, "byteOffset": 80, "componentType": 5125},
        "values": {"bufferView": 0, "byteOffset": 84},
    }
    fan = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "mode": 6}
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": "data:;base64," + base64.b64encode(data).decode()}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "accessors": [
            floats | {"type": "VEC3"},
            floats | {"type": "VEC2", "byteOffset": 48},
            floats | {"type": "VEC3", "sparse": moved},
        ],
        "images": [{"uri": "halves.png"}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "meshes": [{"primitives": [fan | (primitive or {})]}],
        "nodes": [{"mesh": 0} | (node or {})],
    }
    return json.dumps(document | entries)


@pytest.mark.parametrize(
    ("primitive", "node", "sides", "area"),
    [
        ({}, {}, (10, 10, 0), 100),
        ({"attributes": {"POSITION": 2}}, {}, (10, 30, 0), 200),
        ({"targets": [{"POSITION": 0}]}, {"weights": [1]}, (20, 20, 0), 400),
        ({}, {"rotation": [0.5**0.5, 0, 0, 0.5**0.5], "scale": [1, 2, 1]}, (10, 0, 20), 200),
    ],
)
def test_gltf_fans_sparse_values_morphs_and_transforms(tmp_path, primitive, node, sides, area):
    mesh = load(tmp_path / "a.gltf", gltf(primitive, node))
    assert sides_mm(mesh) == pytest.approx(sides, abs=1e-6)
    assert area_mm2(mesh) == pytest.approx(area)


@pytest.mark.parametrize(("wrap", "colour"), [(10497, RED), (33648, BLUE), (33071, BLUE)])
def test_a_gltf_texture_repeats_mirrors_or_clamps(folder, wrap, colour):
    sampled = {"textures": [{"source": 0, "sampler": 0}], "samplers": [{"wrapS": wrap}]}
    mesh = load(folder / "a.gltf", gltf({"material": 0}, u=(1.1, 1.4), **sampled))
    assert colours_of(mesh) == {colour}


def test_a_gltf_colour_is_linear_light(tmp_path):
    paint = [{"pbrMetallicRoughness": {"baseColorFactor": [1, 0.2159, 0, 1]}}]
    mesh = load(tmp_path / "a.gltf", gltf({"material": 0}, materials=paint))
    assert colours_of(mesh) == {(255, 128, 0)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            gltf(node={"children": [0]}, scenes=[{"nodes": [0]}], meshes=[{"primitives": []}]),
            "loop",
        ),
        (gltf(node={"extensions": {"EXT_mesh_gpu_instancing": {}}}), "instancing"),
        (gltf(extensionsRequired=["EXT_meshopt_compression"]), "compression turned off"),
        (gltf(buffers=[{"uri": "../elsewhere.bin"}]), "not beside it"),
    ],
    ids=["loop", "instancing", "meshopt", "outside"],
)
def test_a_gltf_that_would_load_in_part_is_refused(tmp_path, text, cause):
    (tmp_path / "elsewhere.bin").write_bytes(bytes(96))
    (tmp_path / "mesh").mkdir()
    with pytest.raises(SynpoError, match=cause):
        load(tmp_path / "mesh" / "a.gltf", text)


def collada(tag, rows, nodes='<node><instance_geometry url="#g"/></node>'):
    """Points 0 to 7 are the U, and 8 to 11 a square of 25 within it."""
    points = [(x, y, 0) for x, y in [*U_SHAPE, (2, 2), (7, 2), (7, 7), (2, 7)]]
    return f"""<COLLADA><library_images><image id="i"><init_from>halves.png</init_from></image>
    </library_images><effect id="e"><newparam sid="s"><surface><init_from>i</init_from></surface>
    </newparam><newparam sid="t"><sampler2D><source>s</source></sampler2D></newparam>
    <diffuse><texture texture="t"/></diffuse></effect>
    <material id="m"><instance_effect url="#e"/></material><geometry id="g"><mesh>
    <source id="p"><float_array>{spaced(points)}</float_array><accessor stride="3"/></source>
    <source id="uv"><float_array>{"0,75 0,5 " * 12}</float_array><accessor stride="2"/></source>
    <vertices><input semantic="POSITION" source="#p"/></vertices>
    <{tag} material="skin"><input semantic="VERTEX" offset="0"/>
    <input semantic="TEXCOORD" source="#uv" offset="0"/>{rows}</{tag}></mesh></geometry>
    <visual_scene>{nodes}</visual_scene></COLLADA>"""


@pytest.mark.parametrize(
    ("tag", "rows", "area"),
    [
        ("polylist", "<vcount>8</vcount><p>0 1 2 3 4 5 6 7</p>", 700),
        ("polygons", "<p>0 1 2 3 4 5 6 7</p>", 700),
        ("polygons", "<ph><p>0 1 2 3 4 5 6 7</p><h>8 9 10 11</h></ph>", 675),
        ("tristrips", "<p>8 9 11 10</p>", 25),
        ("trifans", "<p>8 9 10 11</p>", 25),
    ],
)
def test_every_kind_of_dae_polygon_has_its_area(tmp_path, tag, rows, area):
    assert area_mm2(load(tmp_path / "a.dae", collada(tag, rows))) == pytest.approx(area)


def test_dae_instances_are_placed_and_a_missing_one_is_refused(folder):
    nodes = """<node id="n"><instance_geometry url="#g">
    <instance_material symbol="skin" target="#m"/></instance_geometry></node>
    <node><translate>0 0 9</translate><rotate>0 0 1 90</rotate><instance_node url="#n"/></node>"""
    text = collada("trifans", "<p>8 9 10 11</p>", nodes)
    mesh = load(folder / "a.dae", text)
    np.testing.assert_allclose(1000 * mesh.bounds, [[-7, 2, 0], [7, 7, 9]], atol=1e-9)
    assert colours_of(mesh) == {BLUE}
    with pytest.raises(SynpoError, match=r"other\.dae#n"):
        load(folder / "a.dae", text.replace("#n", "other.dae#n"))


def test_3mf_parts_components_and_colours(tmp_path):
    production = "http://schemas.microsoft.com/3dmanufacturing/production/2015/06"
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="0"/>' for x, y, _ in SQUARE)
    main = f"""<model unit="centimeter" xmlns:p="{production}"><resources><object id="1">
    <components><component objectid="1" p:path="/3D/b.model" transform="1 0 0 0 1 0 0 0 1 0 0 2"/>
    </components></object></resources><build><item objectid="1"/>
    <item objectid="1" p:path="/3D/b.model"/></build></model>"""
    part = f"""<model><resources><colorgroup id="5"><color color="#FF0000"/><color color="#00FF00"/>
    </colorgroup><object id="1" pid="5" pindex="0"><mesh><vertices>{vertices}</vertices><triangles>
    <triangle v1="0" v2="1" v3="2"/><triangle v1="0" v2="2" v3="3" p1="1"/></triangles></mesh>
    </object></resources></model>"""
    with zipfile.ZipFile(tmp_path / "a.3mf", "w") as archive:
        archive.writestr("_rels/.rels", "<Relationships/>")
        archive.writestr("3D/3dmodel.model", main)
        archive.writestr("3D/b.model", part)
    mesh = load_mesh(tmp_path / "a.3mf")
    assert sides_mm(mesh) == pytest.approx((100, 100, 20))
    assert area_mm2(mesh) == pytest.approx(20000)
    assert colours_of(mesh, lambda points: points[:, 0] > points[:, 1]) == {RED}
    assert colours_of(mesh, lambda points: points[:, 0] < points[:, 1]) == {GREEN}


def test_a_text_stl_loads_every_solid_and_refuses_a_broken_facet(tmp_path):
    solid = (
        "solid a\nfacet normal 0 0 1\nouter loop\nvertex 0 0 {0}\nvertex 10 0 {0}\n"
        "vertex 0 10 {0}\nendloop\nendfacet\nendsolid a\n"
    )
    text = solid.format(0) + solid.format(5).upper()
    assert area_mm2(load(tmp_path / "a.stl", text)) == pytest.approx(100)
    for damaged in (text.replace("vertex 10 0 0\n", ""), text[:-30]):
        with pytest.raises(SynpoError, match="damaged"):
            load(tmp_path / "a.stl", damaged)
