"""Point-to-plane ICP: what the depth image asks of a pose."""

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays, depth_at, project
from synpo_ros.estimation.common.least_squares import add_residual
from synpo_ros.geometry.vectors import Triple, move, turn
from synpo_ros.jit import kernel

# Neighbouring readings err together, so all of them tell as much as this many independent ones.
_INDEPENDENT = 40.0


@kernel
def add_depth_term(
    system: np.ndarray,
    pictures: FrameArrays,
    points: np.ndarray,
    pose: np.ndarray,
    centre: Triple,
    reach: float,
    window: int,
) -> None:
    """Pull each visible point's tangent plane to the nearest reading within `reach` metres.

    Readings are sought on a grid of `window` steps each way; 0 takes the one on the point's ray.
    """
    depth, per_x, per_y = pictures.depth, 1 / pictures.fx, 1 / pictures.fy
    spacing = 0.6 * reach * pictures.fx / centre[2] / max(window, 1)
    pairs, count, spread = np.empty((len(points), 7)), 0, 0.0
    for i in range(len(points)):
        x, y, z = move(pose, points[i, 0], points[i, 1], points[i, 2])
        column, row = project(pictures, (x, y, z))
        nearest, offset = reach * reach, (0.0, 0.0, 0.0)
        for down in range(-window, window + 1):
            v = np.rint(row + down * spacing)
            for across in range(-window, window + 1):
                u = np.rint(column + across * spacing)
                reading = depth_at(depth, u, v)
                dx = (u - pictures.cx) * per_x * reading - x
                dy = (v - pictures.cy) * per_y * reading - y
                gap = dx * dx + dy * dy + (reading - z) ** 2
                if gap < nearest:
                    nearest, offset = gap, (dx, dy, reading - z)
        if nearest < reach * reach:
            nx, ny, nz = turn(pose, points[i, 3], points[i, 4], points[i, 5])
            error = nx * offset[0] + ny * offset[1] + nz * offset[2]
            for k, value in enumerate(
                (x - centre[0], y - centre[1], z - centre[2], nx, ny, nz, error)
            ):
                pairs[count, k] = value
            count += 1
            spread += abs(error)
    # The spread of the errors is the noise once the pose is right, and wider until then.
    noise = max(spread / max(count, 1), 0.3 * centre[2] * per_x, 0.1 * reach * (window > 0))
    for i in range(count):
        error = pairs[i, 6]
        weight = _INDEPENDENT / len(points) / noise**2 / (1 + (error / (2 * noise)) ** 2) ** 2
        arm, normal = (
            (pairs[i, 0], pairs[i, 1], pairs[i, 2]),
            (pairs[i, 3], pairs[i, 4], pairs[i, 5]),
        )
        add_residual(system, arm, normal, error, weight)
