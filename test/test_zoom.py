import cv2
import numpy as np
import pytest

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.common.cells import NO_CELLS, Cells
from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.detect.instance_masks import find_instance_masks
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.symmetry.group import Symmetry, turns_about
from synpo_ros.geometry.transforms import (
    make_pose,
    random_rotations,
    rotation_from_vector,
    transform_points,
)
from synpo_ros.geometry.zoom import FILL, Zoom, covering_zooms, pixel_rays
from synpo_ros.networks.pose_targets import turn_from
from synpo_ros.networks.synponet_coding import SIZES
from synpo_ros.rendering.raster import render_depth
from synpo_ros.sensors.image_files import write_image
from synpo_ros.settings import Settings
from synpo_ros.synthesis.backgrounds import Backgrounds, list_photos
from synpo_ros.synthesis.demo_part import demo_part

USUAL = Camera(intrinsic_matrix(570, 570, 319.5, 239.5), 640, 480)
WIDE = Camera(intrinsic_matrix(420, 460, 700, 330), 1280, 720)
LONG = Camera(intrinsic_matrix(2000, 2000, 200, 300), 1600, 1200)


@pytest.mark.parametrize("camera", [USUAL, WIDE, LONG])
def test_a_warped_frame_is_what_the_zoom_would_have_seen(camera):
    mesh, rotation = demo_part(), rotation_from_vector([0.7, 0.4, 0.2])
    ray = pixel_rays([[0.8 * camera.width, 0.3 * camera.height]], camera)[0]
    pose = make_pose(rotation, ray * 6 * mesh.diameter - rotation @ mesh.centre)
    zoom = Zoom.around(transform_points(pose, mesh.vertices), 80)
    warped = zoom.warp(255 * (render_depth(mesh, pose, camera) > 0).astype(np.uint8), camera) > 127
    direct = render_depth(mesh, zoom.from_optical(pose), zoom.camera) > 0
    assert (warped & direct).sum() / (warped | direct).sum() > 0.94
    x, y, width, height = cv2.boundingRect(direct.view(np.uint8))
    assert max(width, height) == pytest.approx(FILL * 80, abs=2)
    assert (x + width / 2, y + height / 2) == pytest.approx((40, 40), abs=1.5)
    np.testing.assert_allclose(zoom.to_optical(zoom.from_optical(pose)), pose, atol=1e-12)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (LONG.height, LONG.width // 2))
    zoom = Zoom.around(pixel_rays([[500, 400], [900, 800]], LONG), 80)
    assert zoom.warp(stripes, LONG).std() < 20


@pytest.mark.parametrize(("camera", "several"), [(USUAL, False), (LONG, False), (WIDE, True)])
def test_whole_frame_zooms_cover_any_camera(camera, several):
    zooms = covering_zooms(SIZES["paper"].frame_camera, camera)
    pixels = np.random.default_rng(0).uniform(0.05, 0.95, (300, 2)) * (camera.width, camera.height)
    seen = np.array([z.camera.project(pixel_rays(pixels, camera) @ z.rotation) for z in zooms])
    assert ((seen >= 0) & (seen < 448)).all(2).any(0).all()
    assert (len(zooms) > 1) == several


def test_poses_that_look_the_same_have_one_target():
    axis = np.array([0.0, 0.6, 0.8])
    fourfold = Symmetry(turns_about(axis, 4), np.ones(3))
    round_ = Symmetry(np.eye(3)[None], np.ones(3), axis[None])
    reference, *rotations = random_rotations(np.random.default_rng(0), 10)
    for symmetry in fourfold, round_:
        for rotation in rotations:
            twins = make_pose(rotation, 0) @ symmetry.transforms(7)
            turns = [turn_from(reference, twin, symmetry) for twin in twins]
            assert np.ptp(turns, axis=0).max() < 1e-6
            decoded = rotation_from_vector(turns[0]) @ reference
            np.testing.assert_allclose(decoded @ axis, rotation @ axis, atol=1e-6)


def patches(*corners, depths):
    """Cells on squares of 40 pixels, 4 pixels apart, of an object 0.1 m across."""
    grid = np.mgrid[2:40:4, 2:40:4].reshape(2, -1).T - 0.5
    pixels, z = np.vstack([grid + corner for corner in corners]), np.repeat(depths, len(grid))
    points, ones = pixel_rays(pixels, USUAL) * z[:, None], np.ones(len(z))
    return Cells(pixels, points, (4 * z / USUAL.fx / 0.1) ** 2, ones, np.zeros((len(z), 64)), -ones)


def sightings(cells, rgb=None):
    rgb = np.zeros((USUAL.height, USUAL.width, 3), np.uint8) if rgb is None else rgb
    frame = Frame(rgb, USUAL, np.ones(rgb.shape[:2], np.float32), Settings())
    return list(find_instance_masks(cells, frame, 0.1, 0.4))


def test_touching_parts_of_two_colours_are_also_sighted_apart():
    rgb = np.full((USUAL.height, USUAL.width, 3), 90, np.uint8)
    rgb[:, 140:] = 230, 190, 40
    found = sightings(patches((100, 100), (140, 100), depths=[1.0, 1.0]), rgb)
    boxes = [cv2.boundingRect(each.mask(USUAL)) for each in found]
    assert {(100, 41), (140, 41)} <= {(left, width) for left, _, width, _ in boxes}
    assert boxes[0][2] > 45


def test_sightings_part_instances_by_place_and_by_depth():
    cells = patches((100, 100), (140, 100), (400, 300), depths=[1.0, 1.1, 1.0])
    masks = [sighting.mask(USUAL) for sighting in sightings(cells)]
    boxes = sorted(map(cv2.boundingRect, masks))
    np.testing.assert_allclose(
        boxes, [(100, 100, 40, 40), (140, 100, 40, 40), (400, 300, 40, 40)], atol=1
    )
    assert not sightings(NO_CELLS)


def test_a_row_of_touching_copies_is_cut_to_the_size_of_one():
    cells = patches((100, 100), (140, 100), (180, 100), (220, 100), depths=[1.0] * 4)
    widths = [np.ptp(each.pixels[:, 0]) for each in sightings(cells)]
    assert len(widths) >= 3
    assert max(widths) < 1.25 * 0.1 * USUAL.fx


@pytest.mark.parametrize("side", [80, 448])
def test_backgrounds_come_from_the_users_photos(tmp_path, side):
    write_image(tmp_path / "a" / "red.PNG", np.full((30, 900, 3), (200, 0, 0), np.uint8))
    write_image(tmp_path / "blue.png", np.full((1200, 1000, 3), (0, 0, 200), np.uint8))
    (tmp_path / "._blue.png").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").write_text("not a photo")
    backgrounds, rng = Backgrounds(str(tmp_path), side, side), np.random.default_rng(0)
    pictures = np.array([backgrounds.pick(rng) for _ in range(8)])
    assert pictures.shape == (8, side, side, 3)
    assert set(map(tuple, pictures[:, ::9, ::9].reshape(-1, 3))) == {(200, 0, 0), (0, 0, 200)}


def test_bad_backgrounds_are_named(tmp_path):
    with pytest.raises(SynpoError, match="not a folder"):
        Backgrounds(str(tmp_path / "missing"), 80, 80)
    with pytest.raises(SynpoError, match="no PNG or JPEG"):
        Backgrounds(str(tmp_path), 80, 80)
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(SynpoError, match=r"cut\.jpg"):
        Backgrounds(str(tmp_path), 80, 80)


def test_hidden_files_and_folders_give_no_backgrounds(tmp_path):
    root = tmp_path / ".cache/photos"
    for name in "a.jpg", "._a.jpg", ".thumbnails/a.png", "more/b.png":
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert list_photos(str(root)) == [root / "a.jpg", root / "more/b.png"]
