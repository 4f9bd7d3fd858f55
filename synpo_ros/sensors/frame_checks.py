"""Refusing frames that would give a wrong pose, or an empty result with no reason."""

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.camera import Camera

# Metres. Depth in millimetres reads above the one, and metres scaled again below the other.
_NEVER_FARTHER, _NEVER_NEARER = 20.0, 0.03
# Close-range sensors count in 0.1 or 0.125 mm. Taken for millimetres, a table top reads this far.
_OUT_OF_REACH = 3.0
_FEWEST_READINGS = 20


def check_frame(rgb: object, camera: object, depth: object, max_distance: float) -> None:
    """Raise unless the colour image, the camera and the depth (or None) belong together."""
    if not isinstance(camera, Camera):
        raise SynpoError(f"camera must be a Camera, not {_describe(camera)}")
    if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,)):
        raise SynpoError(f"rgb must be a uint8 array of shape (H, W, 3), not {_describe(rgb)}")
    camera.check_size(rgb.shape[1], rgb.shape[0])
    if depth is None:
        return
    if not (isinstance(depth, np.ndarray) and depth.dtype.kind == "f" and depth.ndim == 2):
        raise SynpoError(
            f"depth must be a float array of shape (H, W) in metres, not {_describe(depth)}: "
            "for millimetres, pass depth * 0.001"
        )
    if depth.shape != rgb.shape[:2]:
        raise SynpoError(
            f"the depth image is {depth.shape[1]}x{depth.shape[0]} but the colour image is "
            f"{camera.width}x{camera.height}: align depth to colour in the driver "
            "(RealSense: align_depth.enable:=true; Orbbec, OpenNI: depth_registration:=true)"
        )
    check_depth_unit(depth, max_distance)


def check_depth_unit(depth: np.ndarray, max_distance: float) -> None:
    """Raise if depth is evidently not in metres. It looks at about a thousand pixels."""
    step = max(1, int(np.sqrt(depth.size / 1000)))
    readings = depth[::step, ::step]
    readings = np.sort(readings[np.isfinite(readings) & (readings > 0)])
    if len(readings) < _FEWEST_READINGS:
        return
    nearest, middle, farthest = (float(readings[len(readings) * n // 100]) for n in (1, 50, 99))
    if nearest > max(_NEVER_FARTHER, max_distance):
        cause = "it seems to be in millimetres: multiply depth_scale (or the array) by 0.001"
    elif farthest < _NEVER_NEARER:
        cause = "it seems to be scaled twice: multiply depth_scale (or the array) by 1000"
    elif nearest > max(_OUT_OF_REACH, max_distance) and not _has_nearer(depth, max_distance):
        cause = (
            f"nothing is within max_distance ({max_distance:g} m): if the sensor counts in 0.1 or "
            "0.125 mm, set depth_scale to 0.0001 or 0.000125; otherwise raise max_distance"
        )
    else:
        return
    raise SynpoError(f"the depth image reads about {middle:.4g} m; {cause}")


def _has_nearer(depth: np.ndarray, distance: float) -> bool:
    """Whether an object that the sparse look missed could be in reach, before a far wall."""
    return int(np.count_nonzero((depth > 0) & (depth <= distance))) >= 10 * _FEWEST_READINGS


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    return type(value).__name__
