"""The depth term of refinement: point-to-plane ICP with projective data association."""

import numpy as np

from synpo_ros.estimation.common.frame_arrays import FrameArrays, back_project, depth_at, project
from synpo_ros.estimation.common.least_squares import NormalEquations, add_residual, geman_mcclure
from synpo_ros.estimation.common.view import View
from synpo_ros.geometry.vectors import Triple, dot, minus, move, row, turn
from synpo_ros.jit import kernel

# Neighbouring readings err together, so all of them tell as much as this many independent ones.
_INDEPENDENT = 40.0
# The search grid spans this share of the reach each way, which keeps its corners within reach.
_GRID_EXTENT = 0.6
# Floors under the noise, lest the robust weights discard nearly every point: in pixel widths, and
# as a share of the reach while readings are sought on a coarse grid.
_MIN_NOISE_PIXELS, _MIN_NOISE_ON_GRID = 0.3, 0.1


@kernel
def add_depth_term(
    equations: NormalEquations,
    arrays: FrameArrays,
    view: View,
    pose: np.ndarray,
    centre: Triple,
    reach: float,
    window: int,
) -> None:
    """Pull each visible point's tangent plane to the nearest reading within `reach` metres.

    Readings are sought on a grid of `window` steps each way; 0 takes the one on the point's ray.
    """
    depth, intrinsics = arrays.depth, (arrays.fx, arrays.fy, arrays.cx, arrays.cy)
    points, own_normals, total = view.points, view.normals, len(view.points)
    spacing = _GRID_EXTENT * reach * arrays.fx / centre[2] / max(window, 1)
    arms, normals, residuals = np.empty((total, 3)), np.empty((total, 3)), np.empty(total)
    count, spread = 0, 0.0
    for i in range(total):
        point = move(pose, *row(points, i))
        x, y = project(arrays, point)
        nearest, offset = reach * reach, (0.0, 0.0, 0.0)
        for down in range(-window, window + 1):
            v = np.rint(y + down * spacing)
            for across in range(-window, window + 1):
                u = np.rint(x + across * spacing)
                gap = minus(back_project(intrinsics, u, v, depth_at(depth, u, v)), point)
                if dot(gap, gap) < nearest:
                    nearest, offset = dot(gap, gap), gap
        if nearest < reach * reach:
            normal = turn(pose, *row(own_normals, i))
            arms[count, 0], arms[count, 1], arms[count, 2] = minus(point, centre)
            normals[count, 0], normals[count, 1], normals[count, 2] = normal
            residuals[count] = dot(normal, offset)
            spread += abs(residuals[count])
            count += 1
    # The spread of the residuals is the noise once the pose is right, and wider until then.
    floor = max(
        _MIN_NOISE_PIXELS * centre[2] / arrays.fx, _MIN_NOISE_ON_GRID * reach * (window > 0)
    )
    noise = max(spread / max(count, 1), floor)
    for i in range(count):
        weight = _INDEPENDENT / total / noise**2 * geman_mcclure(residuals[i], noise)
        add_residual(equations, row(arms, i), row(normals, i), residuals[i], weight)
