"""Colour and depth images on disk."""

import io
import math
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, check_writable, one_line, read_bytes, write_atomically
from synpo_ros.geometry.camera import check_image_size
from synpo_ros.sensors.pixel_values import to_eight_bits, to_metres

MAX_IMAGE_BYTES = 512 * 2**20
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP")


def read_colour(path: PathLike) -> np.ndarray:
    """(H, W, 3) uint8 RGB. EXIF rotation is ignored, since the calibration is the sensor's."""
    image = _decode(path, "image")
    if image.mode == "F":
        raise SynpoError(f"the colour image {path} holds floating-point values: is it depth?")
    if not image.mode.startswith("I"):
        return np.array(image.convert("RGB"))
    return cv2.cvtColor(to_eight_bits(np.array(image)), cv2.COLOR_GRAY2RGB)


def read_depth(
    path: PathLike, scale: float | None = None, integer_scale: float | None = None
) -> np.ndarray:
    """(H, W) float32 metres, 0 where there is no reading, from 16-bit PNG, TIFF or NPY.

    Args:
        scale: Metres per stored unit. By default whole numbers are millimetres and
            floating-point ones metres, as in ROS.
        integer_scale: Another default for whole numbers, such as a camera file gives.
    """
    check_depth_scale(scale)
    if Path(path).suffix.lower() == ".npy":
        values = _read_npy(path)
    else:
        values = np.array(_decode(path, "depth image"))
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.itemsize < 2:
        raise SynpoError(
            f"the depth image {path} is {values.dtype} of shape {values.shape}, but must have one "
            "channel of 16 bits or more: save the raw depth, not a picture of it"
        )
    return to_metres(values, scale or (None if values.dtype.kind == "f" else integer_scale))


def check_depth_scale(scale: float | None) -> None:
    if scale is not None and not (math.isfinite(scale) and scale > 0):
        raise SynpoError(f"depth_scale is {scale}, but must be above 0: metres per stored unit")


def check_image_path(path: PathLike) -> None:
    """Refuse, before the work is done, a path that `write_image` would refuse."""
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES:
        raise SynpoError(f"cannot write the picture {path}: its name must end in .png or .jpg")
    check_writable(path)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """The file's bytes for an RGB image, or for one channel of 8 or 16 bits."""
    stored = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    try:
        encoded, data = cv2.imencode(suffix.lower(), stored)
    except cv2.error:
        encoded = False
    if not encoded:
        raise SynpoError(f"this picture cannot be saved as {suffix}: use .png")
    return data.tobytes()


def write_image(path: PathLike, image: np.ndarray) -> None:
    check_image_path(path)
    write_atomically(path, encode_image(image, Path(path).suffix))


def _decode(path: PathLike, what: str) -> Image.Image:
    # Pillow, unlike OpenCV, gives the size before decoding and refuses a JPEG that is cut short.
    data = read_bytes(path, what, MAX_IMAGE_BYTES)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            check_image_size(*image.size)
            image.load()
    except Image.UnidentifiedImageError as error:
        raise SynpoError(f"the {what} {path} is damaged, or not {', '.join(_FORMATS)}") from error
    except Exception as error:  # the decoders raise whatever they happen to trip over
        raise SynpoError(f"cannot read the {what} {path}: {one_line(error)}") from error
    return image


def _read_npy(path: PathLike) -> np.ndarray:
    data = io.BytesIO(read_bytes(path, "depth image", MAX_IMAGE_BYTES))
    try:
        values = np.lib.format.read_array(data, allow_pickle=False)
    except Exception as error:
        raise SynpoError(f"cannot read the depth image {path}: {one_line(error)}") from error
    if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):
        values = values[..., 0] if values.shape[2] == 1 else values[0]
    if values.ndim == 2:
        check_image_size(values.shape[1], values.shape[0])
    return values
