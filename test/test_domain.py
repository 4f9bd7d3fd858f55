import cv2
import numpy as np
import pytest

from synpo_ros.domain.channels import network_input
from synpo_ros.domain.pencil import pencil


@pytest.mark.parametrize(("radius", "offset"), [(1, 8), (2, 0), (3, 1)])
def test_pencil_is_its_formula(radius, offset):
    grey = np.random.default_rng(0).integers(1, 256, (300, 400), np.uint8)
    window = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    brightest = cv2.dilate(grey, window).astype(int)
    expected = 255 * (grey.astype(int) + offset) // (brightest + offset)
    assert np.array_equal(pencil(grey, radius, offset), expected)


@pytest.mark.parametrize("level", [0, 1, 255])
def test_flat_pictures_are_white(level):
    assert (pencil(np.full((8, 8, 3), level, np.uint8)) == 255).all()


def test_a_line_lies_on_the_darker_side_whatever_the_exposure():
    step = np.tile(np.repeat(np.uint8([20, 40]), 5), (9, 1))
    assert pencil(step)[4].tolist() == [255] * 3 + [127] * 2 + [255] * 5
    assert np.array_equal(pencil(step * 6), pencil(step))


def test_the_shape_of_depth_does_not_depend_on_distance():
    rng = np.random.default_rng(0)
    rgb = rng.integers(0, 256, (32, 32, 3), np.uint8)
    depth = (1 + 0.01 * rng.random((32, 32))).astype(np.float32)
    depth[5:9, 5:9] = 0
    near, far = network_input(rgb, depth, 500), network_input(rgb, 4 * depth, 500)
    assert np.isfinite(near).all()
    assert near[4:].std() > 0.1
    assert np.allclose(near, far, atol=1e-4)
