from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from driver_messages import (
    compressed_depth_fields,
    compressed_fields,
    encode_colour,
    image_fields,
    info_fields,
)

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.camera import intrinsic_matrix
from synpo_ros.geometry.transforms import rotation_from_vector
from synpo_ros.sensors.camera_messages import camera_from_info, decode_frame
from synpo_ros.sensors.image_messages import decode_colour, decode_depth
from synpo_ros.sensors.pairing import Pairer

ROWS, COLUMNS = np.mgrid[:48, :64]
RGB = np.dstack([250 - COLUMNS, 60 + 2 * ROWS, 10 + COLUMNS]).astype(np.uint8)
MILLIMETRES = np.where((ROWS + COLUMNS // 5) % 7, 500 + 9 * ROWS - 3 * COLUMNS, 0).astype(np.uint16)
METRES = (MILLIMETRES / 1000).astype(np.float32)
K = intrinsic_matrix(60, 62, 31, 23)


def message(fields=None, frame="optical", seconds=0.0, **changes):
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    header = SimpleNamespace(frame_id=frame, stamp=SimpleNamespace(sec=sec, nanosec=nanosec))
    return SimpleNamespace(header=header, **{**(fields or {}), **changes})


def info(fields=None, roi=(0, 0, 0, 0), **changes):
    window = SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi)))
    whole = {**(fields or info_fields(K, 64, 48)), "roi": window, "binning_x": 0, "binning_y": 0}
    return message(whole, **changes)


@pytest.mark.parametrize("padding, big_endian", [(0, False), (3, True)])
@pytest.mark.parametrize(
    "encoding",
    [
        *(f"{layout}{bits}" for layout in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)),
        *(f"bayer_{pattern}8" for pattern in ("rggb", "bggr", "gbrg", "grbg")),
        *("bayer_grbg16", "yuv422", "yuv422_yuy2", "uyvy", "yuyv"),
    ],
)
def test_colour_encodings(encoding, padding, big_endian):
    fields = image_fields(encode_colour(RGB, encoding), encoding, padding, big_endian)
    rgb = decode_colour(message(fields))
    assert rgb.dtype == np.uint8 and rgb.flags.c_contiguous
    assert np.abs(rgb.astype(int) - RGB).max() <= 3


@pytest.mark.parametrize("shift", [0, 4, 8])
def test_grey_keeps_its_contrast_however_many_bits_are_used(shift):
    grey = RGB[..., 0]
    fields = image_fields(grey.astype(np.uint16) << shift, "mono16", big_endian=True)
    assert np.array_equal(decode_colour(message(fields)), np.dstack([grey] * 3))
    assert np.array_equal(decode_colour(message(image_fields(grey, "mono8")))[..., 1], grey)


@pytest.mark.parametrize("codec", ["jpeg", "png", "tiff"])
def test_compressed_colour_is_stored_as_bgr_whatever_its_format_starts_with(codec):
    for changes in ({}, {"format": ""}):
        rgb = decode_colour(message(compressed_fields(RGB, codec), **changes))
        assert np.abs(rgb.astype(int) - RGB).mean() < 2


def test_a_compressed_mosaic_gets_its_colours_back():
    data = cv2.imencode(".png", encode_colour(RGB, "bayer_rggb8"))[1]
    rgb = decode_colour(message(format="bayer_rggb8; png compressed ", data=data))
    assert np.abs(rgb.astype(int) - RGB).max() <= 3


@pytest.mark.parametrize(
    "fields",
    [
        image_fields(MILLIMETRES, "16UC1"),
        image_fields(MILLIMETRES, "mono16", 1, big_endian=True),
        image_fields(METRES, "32FC1", 6, big_endian=True),
        *(
            compressed_depth_fields(depth, codec)
            for depth in (MILLIMETRES, METRES)
            for codec in ("png", "rvl", "")
        ),
        {"format": "16UC1; png compressed ", "data": cv2.imencode(".png", MILLIMETRES)[1]},
    ],
)
def test_depth_encodings(fields):
    depth = decode_depth(message(fields))
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, METRES, atol=2e-4)


def test_depth_without_a_reading_is_zero():
    stored = np.array([[np.nan, np.inf, -np.inf, -1, 800]], np.float32)
    depth = decode_depth(message(image_fields(stored, "32FC1")), scale=0.001)
    np.testing.assert_allclose(depth, [[0, 0, 0, 0, 0.8]], rtol=1e-6)


@pytest.mark.parametrize(
    "decode, fields, changes, cause",
    [
        (decode_colour, image_fields(RGB, "rgb8"), {"data": b"abc"}, "3 bytes"),
        (decode_colour, image_fields(RGB, "rgb8"), {"encoding": "rgba8"}, "damaged"),
        (decode_colour, image_fields(RGB, "rgb8"), {"encoding": "nv12"}, "'nv12'"),
        (decode_colour, image_fields(RGB[:, 1:, :2], "yuyv"), {}, "odd"),
        (decode_colour, image_fields(RGB, "rgb8"), {"height": 0, "data": b""}, "64x0"),
        (decode_colour, compressed_fields(RGB), {"data": b""}, "damaged"),
        (decode_depth, image_fields(RGB, "rgb8"), {}, "colouriser"),
        (decode_depth, compressed_fields(RGB), {}, "use compressedDepth"),
        (decode_depth, compressed_depth_fields(METRES), {"data": b"abc"}, "3 bytes"),
        (decode_depth, compressed_depth_fields(METRES, "rvl"), {"data": b"\xff" * 40}, "size"),
    ],
)
def test_bad_images_name_their_fault(decode, fields, changes, cause):
    with pytest.raises(SynpoError, match=cause):
        decode(message(fields, **changes))


@pytest.mark.parametrize("codec", ["jpeg", "png"])
def test_a_file_that_is_cut_short_is_refused_without_noise(codec, capfd):
    fields = compressed_fields(RGB, codec)
    assert decode_colour(message(fields, data=fields["data"] + bytes(99))).shape == RGB.shape
    with pytest.raises(SynpoError, match="damaged"):
        decode_colour(message(fields, data=fields["data"][:-60]))
    assert capfd.readouterr().err == ""


def test_a_damaged_rvl_stream_stays_within_its_buffers():
    fields, rng, refused = compressed_depth_fields(MILLIMETRES, "rvl"), np.random.default_rng(0), 0
    for _ in range(300):
        data = np.frombuffer(fields["data"], np.uint8).copy()
        data[rng.integers(20, len(data), 5)] = rng.integers(256, size=5)
        try:
            assert decode_depth(message(fields, data=data)).shape == METRES.shape
        except SynpoError:
            refused += 1
    assert refused > 100


def test_raw_images_use_k_and_d_and_rectified_ones_p_and_r():
    lens, P = (0.1, -0.05, 0, 0, 0, 0.02, 0, 0), intrinsic_matrix(55, 55, 30, 24)
    turn = rotation_from_vector([0, 0.02, 0])
    sent = info(info_fields(K, 64, 48, lens, P=P), r=turn.ravel())
    raw = decode_frame(message(image_fields(RGB, "rgb8")), sent)
    assert np.array_equal(raw.camera.K, K) and tuple(raw.camera.distortion) == lens
    assert np.array_equal(raw.camera_to_header, np.eye(4))
    rectified = decode_frame(message(image_fields(RGB, "rgb8")), sent, rectified=True)
    assert np.array_equal(rectified.camera.K, P) and rectified.camera.distortion is None
    np.testing.assert_allclose(rectified.camera_to_header[:3, :3] @ turn, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("model, count", [("rational_polynomial", 8), ("equidistant", 4)])
def test_distortion_models(model, count):
    fields = info_fields(K, 64, 48, [0.01] * count, model)
    assert camera_from_info(info(fields)).model == model


def test_the_principal_point_of_another_mode_is_refused_unless_a_roi_is_set():
    fields = info_fields(intrinsic_matrix(600, 600, 319.5, 239.5), 848, 480)
    with pytest.raises(SynpoError, match=r"principal point.*not 848x480"):
        camera_from_info(info(fields))
    assert camera_from_info(info(fields, roi=(0, 0, 848, 480))).cx == 319.5


def test_binning_and_roi():
    camera = camera_from_info(info(roi=(8, 4, 40, 32), binning_x=2, binning_y=4))
    assert (camera.width, camera.height) == (20, 8)
    np.testing.assert_allclose(camera.intrinsics, [30, 15.5, 11.5, 4.75])


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"info": info(k=np.zeros(9))}, "not calibrated"),
        ({"info": info(width=128, height=96)}, "128x96.*64x48"),
        ({"depth": message(image_fields(METRES[::2, ::2], "32FC1"))}, "32x24.*align_depth.enable"),
        ({"depth": message(image_fields(METRES, "32FC1"), "ir")}, "'ir'.*depth_registration"),
        ({"depth_info": info(info_fields(K * [[0.9], [0.9], [1]], 64, 48))}, "intrinsics"),
        ({"rectified": True, "info": info(p=np.c_[K, [-3, 0, 0]].ravel())}, "second camera"),
        ({"rectified": True, "info": info(r=np.ones(9))}, "not a rotation"),
    ],
)
def test_messages_that_do_not_belong_together(changes, cause):
    colour, depth = message(image_fields(RGB, "rgb8")), message(image_fields(METRES, "32FC1"))
    good = {"colour": colour, "info": info(), "depth": depth, "depth_info": info()}
    assert np.array_equal(decode_frame(**good).depth, METRES)
    with pytest.raises(SynpoError, match=cause):
        decode_frame(**{**good, **changes})


def paired(arrivals):
    """Feeds ("c" or "d", stamp in ms) in that order, and returns the pairs' stamps."""
    pairer = Pairer()
    add = {"c": pairer.add_colour, "d": pairer.add_depth}
    pairs = [add[stream](message(seconds=ms / 1000, ms=ms)) for stream, ms in arrivals]
    return [(colour.ms, depth.ms) for colour, depth in filter(None, pairs)]


def test_late_depth_meets_the_colour_of_its_own_moment():
    arrivals = [("c", 0), ("c", 33), ("c", 66), ("d", 2), ("c", 99), ("d", 35), ("d", 101)]
    assert paired(arrivals) == [(0, 2), (33, 35), (99, 101)]


def test_a_lost_image_does_not_shift_the_pairs_of_a_fast_camera():
    arrivals = [("c", 0), ("d", 0), ("d", 11), ("c", 22), ("d", 22), ("c", 33), ("d", 33)]
    assert paired(arrivals) == [(0, 0), (22, 22), (33, 33)]


def test_pairing_goes_on_when_a_bag_loops():
    arrivals = [("c", 10_000), ("d", 10_000), ("c", 11_000), ("c", 1000), ("d", 11_000)]
    assert paired([*arrivals, ("d", 1000)]) == [(10_000, 10_000), (1000, 1000)]


def test_images_from_different_moments_are_not_paired():
    assert paired([("c", 0), ("d", 50), ("c", 100), ("d", 150)]) == []
