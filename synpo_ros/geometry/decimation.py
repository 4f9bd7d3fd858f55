"""Fewer triangles by Garland and Heckbert's quadric error, which spares creases and borders.

Written here because the small libraries that sweep with a rising threshold stall on the slivers
of CAD exports and then ruin round features, and Open3D is too large to require.
"""

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.topology import edge_keys
from synpo_ros.jit import kernel

_PULL = 1e-5  # towards an edge's middle, where the planes leave the new vertex free


def decimate(shape: Mesh, max_faces: int) -> Mesh:
    """Collapse the cheapest edges of a welded mesh, round by round. Winding is kept."""
    size = np.ptp(shape.bounds, axis=0).max()
    points, faces = (shape.vertices - shape.centre) / size, shape.faces.astype(np.int32)
    _, sides, uses = np.unique(edge_keys(faces), return_inverse=True, return_counts=True)
    quadrics = _quadrics(points, faces, (uses == 1)[sides].reshape(-1, 3))
    del sides, uses
    careful = True
    while len(faces) > max_faces:
        keys = np.sort(edge_keys(faces))
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        order = np.argsort(_costs(points, quadrics, keys))
        excess = len(faces) - max_faces
        # A vertex moves once a round, so only the cheapest edges are considered in each.
        considered = min(len(keys) // 3, excess + len(keys) // 100) + 1
        merged = _collapse(points, quadrics, faces, keys[order], considered, excess, careful)
        a, b, c = merged[faces].T
        left = (a != b) & (b != c) & (c != a)
        faces, careful = np.column_stack([a[left], b[left], c[left]]), not left.all()
    return Mesh(points * size + shape.centre, faces)


@kernel
def _normal(points: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float]:
    ux, uy, uz = (
        points[b, 0] - points[a, 0],
        points[b, 1] - points[a, 1],
        points[b, 2] - points[a, 2],
    )
    vx, vy, vz = (
        points[c, 0] - points[a, 0],
        points[c, 1] - points[a, 1],
        points[c, 2] - points[a, 2],
    )
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@kernel
def _add_plane(
    quadric: np.ndarray, point: np.ndarray, x: float, y: float, z: float, weight: float
) -> None:
    """A quadric is the upper triangle of the sum of p p', for planes p = (x, y, z, offset)."""
    plane = x, y, z, -(x * point[0] + y * point[1] + z * point[2])
    weight /= x * x + y * y + z * z + 1e-300
    entry = 0
    for row in range(4):
        for column in range(row, 4):
            quadric[entry] += weight * plane[row] * plane[column]
            entry += 1


@kernel
def _quadrics(points: np.ndarray, faces: np.ndarray, is_border: np.ndarray) -> np.ndarray:
    quadrics = np.zeros((len(points), 10))
    for face in range(len(faces)):
        x, y, z = _normal(points, faces[face, 0], faces[face, 1], faces[face, 2])
        area = np.sqrt(x * x + y * y + z * z)
        for side in range(3):
            a, b = faces[face, side], faces[face, (side + 1) % 3]
            _add_plane(quadrics[a], points[a], x, y, z, area)
            if is_border[face, side]:  # a perpendicular plane keeps the border in place
                u, v, w = (
                    points[b, 0] - points[a, 0],
                    points[b, 1] - points[a, 1],
                    points[b, 2] - points[a, 2],
                )
                wall = v * z - w * y, w * x - u * z, u * y - v * x, u * u + v * v + w * w
                _add_plane(quadrics[a], points[a], *wall)
                _add_plane(quadrics[b], points[a], *wall)
    return quadrics


@kernel
def _best_place(
    points: np.ndarray, quadrics: np.ndarray, a: int, b: int
) -> tuple[float, float, float, float]:
    """Where the two vertices should meet, and the error there."""
    p, q = quadrics[a], quadrics[b]
    xx, xy, xz, x1, yy = p[0] + q[0], p[1] + q[1], p[2] + q[2], p[3] + q[3], p[4] + q[4]
    yz, y1, zz, z1, error = p[5] + q[5], p[6] + q[6], p[7] + q[7], p[8] + q[8], p[9] + q[9]
    pull = _PULL * (xx + yy + zz) + 1e-30
    xx, yy, zz = xx + 2 * pull, yy + 2 * pull, zz + 2 * pull
    for end in (a, b):
        x, y, z = points[end, 0], points[end, 1], points[end, 2]
        x1, y1, z1 = x1 - pull * x, y1 - pull * y, z1 - pull * z
        error += pull * (x * x + y * y + z * z)
    # By an LDL' factorisation; the pull keeps its pivots positive.
    yy, yz, y2 = yy - xy * xy / xx, yz - xy * xz / xx, y1 - xy * x1 / xx
    z = -(z1 - xz * x1 / xx - yz * y2 / yy) / (zz - xz * xz / xx - yz * yz / yy)
    y = -(y2 + yz * z) / yy
    x = -(x1 + xy * y + xz * z) / xx
    return x, y, z, error + x * x1 + y * y1 + z * z1


@kernel
def _costs(points: np.ndarray, quadrics: np.ndarray, keys: np.ndarray) -> np.ndarray:
    costs = np.empty(len(keys), np.float32)
    for edge in range(len(keys)):
        costs[edge] = _best_place(points, quadrics, keys[edge] >> 31, keys[edge] & 2**31 - 1)[3]
    return costs


@kernel
def _collapse(
    points: np.ndarray,
    quadrics: np.ndarray,
    faces: np.ndarray,
    keys: np.ndarray,
    considered: int,
    excess: int,
    careful: bool,
) -> np.ndarray:
    """One round of collapses, in place. Returns the vertex that each was merged into.

    Args:
        careful: Pass over collapses that would fold a face over.
    """
    # Each vertex's corners, as linked lists.
    first, following = np.full(len(points), -1, np.int32), np.full(faces.size, -1, np.int32)
    for corner in range(faces.size):
        vertex = faces[corner // 3, corner % 3]
        first[vertex], following[corner] = corner, first[vertex]
    merged, moved = np.arange(len(points), dtype=np.int32), np.zeros(len(points), np.bool_)
    for key in keys:
        if considered <= 0 or excess <= 0:
            break
        a, b = key >> 31, key & 2**31 - 1
        if moved[a] or moved[b]:
            considered -= 1
            continue
        x, y, z, _ = _best_place(points, quadrics, a, b)
        removed, folds = 0, False
        for end, other in ((a, b), (b, a)):
            corner, was = first[end], (points[end, 0], points[end, 1], points[end, 2])
            while corner >= 0 and not folds:
                face, corner = corner, following[corner]
                left = merged[faces[face // 3, (face + 1) % 3]]
                right = merged[faces[face // 3, (face + 2) % 3]]
                if left == other or right == other:
                    removed += end == a and left != right
                elif careful:
                    i, j, k = _normal(points, end, left, right)
                    points[end, 0], points[end, 1], points[end, 2] = x, y, z
                    u, v, w = _normal(points, end, left, right)
                    points[end, 0], points[end, 1], points[end, 2] = was
                    sizes = np.sqrt((i * i + j * j + k * k) * (u * u + v * v + w * w))
                    folds = i * u + j * v + k * w < 0.2 * sizes
        if not folds:
            points[a, 0], points[a, 1], points[a, 2] = x, y, z
            for entry in range(10):
                quadrics[a, entry] += quadrics[b, entry]
            merged[b], moved[a], moved[b] = a, True, True
            considered, excess = considered - 1, excess - removed
    return merged
