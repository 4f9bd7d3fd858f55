"""A mesh's ridgelines, and the parts of them that a camera sees."""

import math
from collections import defaultdict

import numpy as np

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.mesh_edges import CREASE_ANGLE, find_edges
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.jit import kernel

_STRAIGHT = math.cos(math.radians(3))


def find_ridgelines(mesh: Mesh) -> np.ndarray:
    """(N, 2, 3) ends of the creases, with those that continue in one direction merged."""
    edges = find_edges(mesh)
    onward: dict[int, set[int]] = defaultdict(set)
    creases = [(a, b) for a, b in edges.ends[edges.bends > CREASE_ANGLE].tolist() if a != b]
    for a, b in creases:
        onward[a].add(b)
        onward[b].add(a)

    def direction(start: int, end: int) -> np.ndarray:
        step = mesh.vertices[end] - mesh.vertices[start]
        return step / math.hypot(*step)

    def follow(start: int, end: int) -> int:
        # Each piece is compared with the first, so that a finely cut arc does not become a chord.
        heading = direction(start, end)
        while ahead := [v for v in onward[end] if direction(end, v) @ heading > _STRAIGHT]:
            onward[end].remove(ahead[0])
            onward[ahead[0]].remove(end)
            end = ahead[0]
        return end

    lines = []
    for a, b in creases:
        if b in onward[a]:
            onward[a].remove(b)
            onward[b].remove(a)
            lines.append((follow(b, a), follow(a, b)))
    return mesh.vertices[np.array(lines, int).reshape(-1, 2)]


def visible_ridgelines(
    ridgelines: np.ndarray, pose: np.ndarray, camera: Camera, depth: np.ndarray
) -> np.ndarray:
    """(M, 2, 2) ends in pixels of the pieces that `depth`, a render at `pose`, does not hide."""
    placed = transform_points(pose, ridgelines)
    placed = placed[placed[..., 2].min(1) > 1e-4]
    pixels = placed[..., :2] / placed[..., 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    return _cut_hidden(pixels, 1 / placed[..., 2], depth, float(camera.fx))


@kernel
def _is_seen(depth: np.ndarray, x: float, y: float, z: float) -> bool:
    """A line lies on its own surface, so only what covers all four pixels around it hides it."""
    if not (0 <= x < depth.shape[1] - 1 and 0 <= y < depth.shape[0] - 1):
        return False
    for row in range(int(y), int(y) + 2):
        for column in range(int(x), int(x) + 2):
            if depth[row, column] == 0 or depth[row, column] > z:
                return True
    return False


@kernel
def _cut_hidden(
    pixels: np.ndarray, inverse_depth: np.ndarray, depth: np.ndarray, focal: float
) -> np.ndarray:
    pieces, count = np.empty((8 * len(pixels) + 64, 2, 2)), 0
    for line in range(len(pixels)):
        x, y = pixels[line, 0, 0], pixels[line, 0, 1]
        dx, dy = pixels[line, 1, 0] - x, pixels[line, 1, 1] - y
        steps, first = min(int(math.hypot(dx, dy)) + 1, 4096), -1
        for step in range(steps + 1):
            share = (step + 0.5) / steps
            z = 1 / ((1 - share) * inverse_depth[line, 0] + share * inverse_depth[line, 1])
            slack = 1.5 * z / focal  # in a hollow crease the pixels around are nearer than the line
            if step < steps and _is_seen(depth, x + share * dx, y + share * dy, z - slack):
                first = step if first < 0 else first
            elif first >= 0:
                # A hidden line shows for a pixel or two where it meets a visible corner.
                if step - first >= min(3, steps) and count < len(pieces):
                    for end, at in enumerate((first / steps, step / steps)):
                        pieces[count, end, 0], pieces[count, end, 1] = x + at * dx, y + at * dy
                    count += 1
                first = -1
    return pieces[:count].copy()
