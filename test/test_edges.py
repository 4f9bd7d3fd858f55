from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from synpo_ros.domain.edge_images import CONDITIONS, EdgeView, detect_segments, draw_edge_image
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry, turns_about
from synpo_ros.geometry.transforms import (
    make_pose,
    rotation_angle,
    rotation_from_vector,
    transform_points,
)
from synpo_ros.networks.edges_coding import PAPER_CAMERA, SIZES
from synpo_ros.networks.export import store_network
from synpo_ros.networks.pose_interpreter import PoseInterpreter
from synpo_ros.networks.runtime import make_runner
from synpo_ros.rendering.ridgelines import find_ridgelines
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.demo_part import demo_part
from synpo_ros.synthesis.edge_views import (
    CadEdges,
    LabelledView,
    drop_edges,
    paper_pose,
    roughen_mask,
)
from synpo_ros.training.edges.method import RenderedViews
from synpo_ros.training.edges.task import SCHEDULES, EdgesTask, l4_loss
from synpo_ros.training.loop import fit

POSE = make_pose(rotation_from_vector([0.6, 0.5, 0.2]), [0.02, -0.01, 0.4])
EXACT = {"dropout": False, "rough_masks": 0}


def as_mesh(solid):
    return Mesh(np.array(solid.vertices), np.array(solid.faces, np.int32))


def cube():
    return as_mesh(trimesh.creation.box([0.1] * 3).subdivide().subdivide())


def lengths(segments):
    return np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1)


def cad_views(mesh):
    cad = CadEdges(mesh)

    def draw(rng):
        pose = paper_pose(rng, mesh, PAPER_CAMERA, 0.6)
        return LabelledView(cad.view(pose, PAPER_CAMERA), pose)

    return draw


def test_ridgelines_are_merged_along_straight_edges_but_not_around_arcs():
    assert lengths(find_ridgelines(cube())) == pytest.approx([0.1] * 12)
    rims = find_ridgelines(as_mesh(trimesh.creation.cylinder(1, 1, sections=720)))
    assert len(rims) < 400
    assert np.linalg.norm(rims.mean(1)[:, :2], axis=1).min() > 0.998
    assert len(find_ridgelines(as_mesh(trimesh.creation.icosphere(2)))) == 0


def test_hidden_lines_are_removed():
    seen = CadEdges(cube()).view(POSE, PAPER_CAMERA).segments
    corners = transform_points(POSE, cube().vertices[:8])
    farthest = PAPER_CAMERA.project(corners[corners[:, 2].argmax()])
    assert (lengths(seen) > 8).sum() == 9
    assert np.linalg.norm(seen - farthest, axis=2).min() > 10


def test_a_line_that_passes_behind_something_is_cut_there():
    bar = trimesh.creation.box([0.2, 0.01, 0.01])
    post = trimesh.creation.box([0.04, 0.1, 0.002]).apply_translation([0, 0, -0.03])
    view = CadEdges(as_mesh(bar + post)).view(make_pose(np.eye(3), [0, 0, 0.5]), PAPER_CAMERA)
    along_bar = view.segments[(np.abs(view.segments[..., 1] - PAPER_CAMERA.cy) < 5).all(1)]
    nearest = np.abs(along_bar[..., 0] - PAPER_CAMERA.cx).min()
    assert nearest == pytest.approx(PAPER_CAMERA.fx * 0.02 / 0.47, abs=1.5)


def test_detected_segments_lie_on_the_edges():
    rgb = np.zeros((100, 100, 3), np.uint8)
    assert detect_segments(rgb).shape == (0, 2, 2)
    rgb[:, 42:] = 200
    assert detect_segments(rgb)[..., 0] == pytest.approx(41.5, abs=0.1)


def test_the_conditions_are_those_of_the_papers_table():
    assert [c.mask for c in CONDITIONS.values()] == [True] + [False] * 6 + [True] * 6
    assert [c.line_width for c in CONDITIONS.values()] == [0] + [1, 1, 1, 2, 2, 2] * 2
    assert [c.averaging for c in CONDITIONS.values()] == [1] + [1, 3, 5] * 4
    mask = np.zeros((240, 320), np.uint8)
    mask[50:150, 50:150] = 255
    view = EdgeView(PAPER_CAMERA, np.array([[[60, 100.0], [140, 100]]]), mask)
    for condition in CONDITIONS.values():
        image = draw_edge_image(view, condition)
        across = 255 - image[80:120, 100].astype(int)
        assert across.sum() / 255 == pytest.approx(condition.line_width, abs=0.05)
        assert np.count_nonzero(across) >= condition.averaging * (condition.line_width > 0)
        assert image[10, 10] == (0 if condition.mask else 255)


def test_a_view_through_a_zoom_is_what_that_camera_would_draw():
    cad, variant = CadEdges(demo_part()), SIZES["default"]
    view = cad.view(POSE, PAPER_CAMERA.resized(960, 720))
    zoom = variant.zoom_in(view, roll=1.0)
    direct = variant.network_input(cad.view(zoom.from_optical(POSE), zoom.camera))
    assert np.abs(variant.network_input(view.through(zoom)) - direct).mean() < 0.01


def test_dropout_and_rough_masks_damage_a_view_without_moving_it():
    view, rng = CadEdges(demo_part()).view(POSE, PAPER_CAMERA), np.random.default_rng(0)
    kept = [lengths(drop_edges(rng, view).segments).sum() for _ in range(30)]
    assert 0.7 < np.mean(kept) / lengths(view.segments).sum() < 0.92
    masks = [roughen_mask(rng, view).mask for _ in range(30)]
    overlaps = [(mask & view.mask).sum() / (mask | view.mask).sum() for mask in masks]
    assert 0.7 < np.mean(overlaps) < 0.95


def test_l4_is_the_mean_over_homogeneous_points_plus_the_penalty():
    rng = np.random.default_rng(0)
    points, shift = rng.normal(size=(1000, 3)), np.array([0.1, -0.2, 0.3])
    found, true = np.array([-0.6, 0, 0.8, 0]), np.array([0.5, 0.5, -0.5, 0.5])
    first, second = (Rotation.from_quat(np.roll(q, -1)).apply(points) for q in (found, true))
    expected = np.abs(first + shift - second).sum() / 4000 + 0.6
    loss = l4_loss(*map(torch.tensor, (points, shift, found, true, np.eye(4)[0])))
    assert loss.item() == pytest.approx(expected)


def test_the_papers_size_is_resnet_18_with_a_flat_layer_of_256():
    with torch.device("meta"):
        network = PoseInterpreter()
    # ResNet-18 has 11,689,512 weights, less its classifier and two of three input channels.
    assert sum(p.numel() for p in network.features.parameters()) == 11_689_512 - 513_000 - 6272
    assert network.shared.weight.shape == (256, 512 * 8 * 10)
    assert [head.out_features for head in network.heads] == [3, 4]


def test_the_papers_size_overfits_a_small_batch():
    mesh, settings = demo_part(), TrainSettings(method="edges", size="paper")
    schedule = replace(SCHEDULES["paper"], samples=2 * 40, batch=2, rate=1e-4, **EXACT)
    views = RenderedViews(mesh, settings)
    task = EdgesTask(mesh, Symmetry.none(), views, SIZES["paper"], schedule, 0)
    batch = task.batch(0)
    assert batch["images"].shape == (2, 1, 240, 320)
    task.batch, task.rate = lambda step: batch, lambda step: 1 - step / task.steps
    losses = fit(task, "cpu", workers=0, quiet=True)
    one_answer_for_both = 0.75 * np.abs(batch["positions"] - batch["positions"].mean(0)).mean()
    assert losses[-1] < one_answer_for_both / 3


@pytest.mark.parametrize("size", ["default", "paper"])
def test_targets_decode_to_the_true_pose_up_to_symmetry(size):
    mesh = Mesh(cube().vertices * (1, 0.5, 0.5) + (0.3, 0, 0), cube().faces)
    symmetry = Symmetry(turns_about(np.eye(3)[0], 4), mesh.centre)
    example = cad_views(mesh)(np.random.default_rng(1))
    schedule, variant = replace(SCHEDULES[size], batch=8, **EXACT), replace(SIZES[size], channels=4)
    task = EdgesTask(mesh, symmetry, lambda rng: example, variant, schedule, 0)
    _, zoom, pose = task._picture(np.random.default_rng(2), example)
    targets = task._orientation_targets(np.random.default_rng(3), pose[None, :3, :3])
    quaternions = np.tile(targets["quaternions"][0, 0], variant.guesses)
    logits = np.log(targets["chances"][0] + 1e-30)[: variant.guesses * (variant.guesses > 1)]
    output = np.concatenate([task.coder.encode_position(pose, zoom), quaternions, logits])
    found = task.coder.decode(output[None], [zoom])[0]
    np.testing.assert_allclose(symmetry.nearest(found, example.pose), example.pose, atol=1e-5)


def test_batches_depend_only_on_the_seed_and_the_step():
    mesh = demo_part()
    views, schedule = RenderedViews(mesh, TrainSettings(method="edges")), SCHEDULES["default"]
    first, second = (
        EdgesTask(mesh, Symmetry.none(), views, SIZES["default"], replace(schedule, batch=8), 0)
        for _ in range(2)
    )
    first.batch(0)
    for name, array in first.batch(24).items():
        np.testing.assert_array_equal(array, second.batch(24)[name])


def test_the_default_network_learns_unseen_poses_and_exports():
    mesh, variant = demo_part(), replace(SIZES["default"], side=48, channels=8)
    schedule = replace(SCHEDULES["default"], samples=6400, batch=32, **EXACT)
    task = EdgesTask(mesh, Symmetry.none(), cad_views(mesh), variant, schedule, 0)
    fit(task, "cpu", workers=0, quiet=True)
    run = make_runner(store_network(task.network, task.batch(0)["images"][:1]), "cpu", 1)
    rng, draw, angles = np.random.default_rng(7), cad_views(mesh), []
    for view, pose in (draw(rng) for _ in range(40)):
        zooms = [variant.zoom_in(view, roll) for roll in (0, 2, 4)]
        outputs = run(np.stack([variant.network_input(view.through(zoom)) for zoom in zooms]))
        angles.append(np.degrees(rotation_angle(task.coder.decode(outputs, zooms)[0], pose)))
    assert np.median(angles) < 40  # a guess is 130 degrees off
