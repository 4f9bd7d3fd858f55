"""A calibrated camera."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral

import cv2
import numpy as np
from numpy.typing import ArrayLike

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike
from synpo_ros.geometry.camera_files import read_calibration
from synpo_ros.geometry.camera_keys import Calibration

MAX_IMAGE_SIDE = 8192
_INTRINSICS = np.array([0, 4, 2, 5])  # in K, row by row

# OpenCV tells its pinhole models apart by the number of coefficients alone.
_COEFFICIENT_COUNTS = {
    "plumb_bob": (4, 5, 8, 12, 14),
    "rational_polynomial": (4, 5, 8, 12, 14),
    "equidistant": (4,),
}

# The usual image sizes of webcams and of RealSense, Kinect, Orbbec, OAK, ZED and Zivid cameras.
_USUAL_SIZES = (
    *((320, 180), (320, 240), (424, 240), (480, 270), (512, 424), (612, 512), (640, 360)),
    *((640, 400), (640, 480), (640, 576), (672, 376), (800, 600), (848, 480), (960, 540)),
    *((972, 600), (1024, 768), (1224, 1024), (1280, 720), (1280, 800), (1280, 960), (1280, 1024)),
    *((1600, 1200), (1920, 1080), (1920, 1200), (1944, 1200), (2048, 1536), (2208, 1242)),
    *((2448, 2048), (2560, 1440), (3840, 2160), (4096, 3072)),
)
# How far the principal point lies from the middle, as a share of the image's side. The first is
# beyond real lenses, and the second is usual.
_TOO_FAR_OFF_CENTRE, _NEAR_CENTRE = 0.11, 0.04


@dataclass(frozen=True, eq=False, init=False)
class Camera:
    """Intrinsics for one image size, as OpenCV and ROS define them. Cameras compare by value.

    Attributes:
        K: 3x3. Pixel centres are at integer coordinates.
        distortion: The lens coefficients, or None if there are none or all are zero.
        model: plumb_bob, rational_polynomial or equidistant (fisheye).
    """

    K: np.ndarray
    width: int
    height: int
    distortion: np.ndarray | None
    model: str

    def __init__(
        self,
        K: ArrayLike,
        width: int,
        height: int,
        distortion: ArrayLike | None = None,
        model: str = "plumb_bob",
    ) -> None:
        matrix = _checked_matrix(K)
        check_image_size(width, height)
        coefficients = _checked_distortion(distortion, model)
        object.__setattr__(self, "K", matrix)
        object.__setattr__(self, "width", int(width))
        object.__setattr__(self, "height", int(height))
        object.__setattr__(self, "distortion", coefficients)
        object.__setattr__(self, "model", "plumb_bob" if coefficients is None else model)

    @staticmethod
    def from_file(path: PathLike, size: tuple[int, int] | None = None) -> "Camera":
        """Read a calibration file. If it has no image size, give `size` (width, height)."""
        return calibrated_camera(read_calibration(path), size)

    @property
    def fx(self) -> float:
        return float(self.K[0, 0])

    @property
    def fy(self) -> float:
        return float(self.K[1, 1])

    @property
    def cx(self) -> float:
        return float(self.K[0, 2])

    @property
    def cy(self) -> float:
        return float(self.K[1, 2])

    @property
    def intrinsics(self) -> np.ndarray:
        """fx, fy, cx, cy."""
        return self.K.take(_INTRINSICS)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) of points (..., 3) in the optical frame, distortion included."""
        points = np.asarray(points, np.float64)
        if self.distortion is None or points.size == 0:
            return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        lens = cv2.fisheye if self.model == "equidistant" else cv2
        row, still = np.ascontiguousarray(points.reshape(1, -1, 3)), np.zeros(3)
        pixels = lens.projectPoints(row, still, still, self.K, self.distortion)[0]
        return pixels.reshape(*points.shape[:-1], 2)

    def resized(self, width: int, height: int) -> "Camera":
        """The camera that fits the images after `cv2.resize` to this size."""
        across, down = width / self.width, height / self.height
        stretch = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        return Camera(stretch @ self.K, width, height, self.distortion, self.model)

    def cropped(self, x: float, y: float, width: int, height: int) -> "Camera":
        """The camera of the window whose first pixel is (x, y). It may reach beyond the image."""
        shift = np.array([[0, 0, x], [0, 0, y], [0, 0, 0]])
        return Camera(self.K - shift, width, height, self.distortion, self.model)

    def check_size(self, width: int, height: int) -> None:
        if (width, height) != (self.width, self.height):
            raise SynpoError(
                f"the camera is calibrated for {self.width}x{self.height} but the image is "
                f"{width}x{height}: use the calibration of that resolution"
            )

    def undistort(
        self, rgb: np.ndarray, depth: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None, "Camera"]:
        """Remove the lens distortion. Returns both images and their pinhole camera, with this K."""
        if self.distortion is None:
            return rgb, depth, self
        smooth, nearest, pinhole = _undistortion(self)
        rgb = cv2.remap(rgb, *smooth, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        if depth is not None:  # blending depths would invent surfaces between near and far
            depth = cv2.remap(depth, nearest, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]
        return rgb, depth, pinhole

    def _values(self) -> tuple[object, ...]:
        lens = () if self.distortion is None else self.distortion.tolist()
        return (*self.intrinsics.tolist(), self.width, self.height, self.model, *lens)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())


def calibrated_camera(calibration: Calibration, size: tuple[int, int] | None = None) -> Camera:
    """The camera that a file describes, checked against images of this width and height."""
    source, known = calibration.source, calibration.size or size
    if known is None:
        raise SynpoError(
            f"{source} gives no image size: add its width and height, or pass size=(width, height)"
        )
    try:
        camera = Camera(calibration.K, *known, calibration.distortion, calibration.model)
        camera.check_size(*(size or known))
        if (focal := min(camera.fx, camera.fy)) < 0.08 * min(known):
            raise SynpoError(
                f"the focal length is {focal:g}, but must be in pixels, "
                "not in millimetres or image widths"
            )
        if not calibration.cropped:
            remedy = "add `cropped: true` to a camera file with their width and height"
            check_principal_point(camera, calibration.size is not None, remedy)
    except SynpoError as error:
        raise SynpoError(f"{source}: {error}") from error
    return camera


def check_principal_point(camera: Camera, size_is_stated: bool, if_cropped: str) -> None:
    """Raise if K seems to belong to another resolution, which would shift every pose.

    Cropping also moves the principal point off the middle. So a calibration that states its size
    is refused only if that size is a usual one, and the point is in the middle of another.

    Args:
        if_cropped: What the message tells the user to do if the images really are cropped.
    """

    def off_centre(size: tuple[int, int]) -> float:
        return max(abs(camera.cx / size[0] - 0.5), abs(camera.cy / size[1] - 0.5))

    size = camera.width, camera.height
    if off_centre(size) <= _TOO_FAR_OFF_CENTRE:
        return
    fits_another = min(map(off_centre, _USUAL_SIZES)) < _NEAR_CENTRE
    if not size_is_stated or (size in _USUAL_SIZES and fits_another):
        raise SynpoError(
            f"the principal point ({camera.cx:g}, {camera.cy:g}) suits images of about "
            f"{2 * camera.cx:.0f}x{2 * camera.cy:.0f}, not {camera.width}x{camera.height}: use the "
            f"calibration of this resolution or, if the images are cropped, {if_cropped}"
        )


def intrinsic_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)


def check_image_size(width: int, height: int) -> None:
    if not all(isinstance(n, Integral) and 1 <= n <= MAX_IMAGE_SIDE for n in (width, height)):
        raise SynpoError(
            f"the image size is {width}x{height}, but each side must be a whole number "
            f"from 1 to {MAX_IMAGE_SIDE} pixels"
        )


def _finite_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        numbers = np.array(values, np.float64).ravel()
    except (TypeError, ValueError, OverflowError) as error:
        raise SynpoError(f"the camera's {name} must hold numbers only") from error
    if not np.isfinite(numbers).all():
        raise SynpoError(f"the camera's {name} holds NaN or infinity")
    numbers.flags.writeable = False
    return numbers


def _checked_matrix(K: ArrayLike) -> np.ndarray:
    numbers = _finite_numbers(K, "K")
    if numbers.size != 9:
        raise SynpoError(f"the camera's K has {numbers.size} numbers, not the 9 of a 3x3 matrix")
    fx, skew, _, below, fy, _, *last_row = numbers.tolist()
    if fx == 0 or fy == 0:
        raise SynpoError("the camera is not calibrated: the focal length in its K is zero")
    in_range = min(fx, fy) > 1e-3 and np.abs(numbers).max() < 1e9
    if not in_range or below != 0 or last_row != [0, 0, 1] or abs(skew) > 0.002 * fx:
        raise SynpoError(
            f"the camera's K is {numbers.tolist()}, but must be [fx, 0, cx, 0, fy, cy, 0, 0, 1] "
            "in pixels, with positive focal lengths"
        )
    return numbers.reshape(3, 3)


def _checked_distortion(distortion: ArrayLike | None, model: str) -> np.ndarray | None:
    coefficients = _finite_numbers(() if distortion is None else distortion, "distortion")
    # A fisheye lens bends lines even when all its coefficients are zero.
    if not coefficients.any() and model != "equidistant":
        return None
    if model not in _COEFFICIENT_COUNTS:
        known = ", ".join(_COEFFICIENT_COUNTS)
        raise SynpoError(f"the distortion model {model!r:.40} is not one of {known}")
    if coefficients.size not in _COEFFICIENT_COUNTS[model]:
        counts = " or ".join(map(str, _COEFFICIENT_COUNTS[model]))
        raise SynpoError(f"{model} takes {counts} distortion coefficients, not {coefficients.size}")
    return coefficients


@lru_cache(maxsize=4)
def _undistortion(camera: Camera) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, Camera]:
    assert camera.distortion is not None
    lens = cv2.fisheye if camera.model == "equidistant" else cv2
    size = camera.width, camera.height
    x, y = lens.initUndistortRectifyMap(
        camera.K, camera.distortion, np.eye(3), camera.K, size, cv2.CV_32FC1
    )
    nearest = cv2.convertMaps(x, y, cv2.CV_16SC2, nninterpolation=True)[0]
    return cv2.convertMaps(x, y, cv2.CV_16SC2), nearest, Camera(camera.K, *size)
