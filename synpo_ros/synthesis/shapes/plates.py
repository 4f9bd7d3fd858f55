"""Parts made from a flat outline: drilled plates, bent sheet metal and extruded profiles."""

import math

import cv2
import numpy as np
from scipy.spatial import Delaunay

from synpo_ros.geometry.mesh import Mesh

# Outlines are about 2 long. Points this close make Delaunay's triangles follow them.
_SPACING = 0.22


def _circle(count: int) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _outline(rng: np.random.Generator) -> np.ndarray:
    """(N, 2) corners of a rectangle, an L, a U, a T, a link with round ends or any polygon."""
    a, b = rng.uniform(-0.7, 0.5), rng.uniform(0.2, 0.8)
    corners: list[tuple[float, float]] | np.ndarray
    match rng.choice(6, p=[0.3, 0.15, 0.1, 0.1, 0.15, 0.2]):
        case 0:
            corners = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        case 1:
            corners = [(-1, -1), (1, -1), (1, a), (b - 0.7, a), (b - 0.7, 1), (-1, 1)]
        case 2:
            corners = [(-1, -1), (1, -1), (1, 1), (b, 1), (b, a), (-b, a), (-b, 1), (-1, 1)]
        case 3:
            b /= 2
            corners = [(-1, -1), (1, -1), (1, a), (b, a), (b, 1), (-b, 1), (-b, a), (-1, a)]
        case 4:
            ends = [_circle(16) * radius * 0.6 + (x, 0) for x, radius in ((-0.6, b), (0.6, 0.6))]
            return cv2.convexHull(np.vstack(ends).astype(np.float32))[:, 0].astype(float)
        case _:
            count = int(rng.integers(3, 9))
            corners = _circle(count) * rng.uniform(0.5, 1.2, (count, 1))
    return np.array(corners) * (1, math.exp(rng.uniform(-1.4, 0)))


def _depth_inside(outline: np.ndarray, point: np.ndarray) -> float:
    """The distance from a point to an outline, below 0 outside it."""
    return cv2.pointPolygonTest(outline.astype(np.float32), point.tolist(), True)


def _holes(rng: np.random.Generator, outline: np.ndarray, count: int) -> list[np.ndarray]:
    """Up to `count` round holes and slots, the largest first."""
    holes: list[np.ndarray] = []
    for _ in range(8 * count):
        middle = rng.uniform(outline.min(0), outline.max(0))
        room = min([_depth_inside(outline, middle), *(-_depth_inside(h, middle) for h in holes)])
        if room > 0.09 and len(holes) < count:
            squeeze = rng.permutation([1, 0.45]) if rng.random() < 0.2 else 1
            holes.append(middle + _circle(12) * squeeze * min(room, 0.4) * rng.uniform(0.4, 0.75))
    return sorted(holes, key=lambda hole: -np.ptp(hole, axis=0).prod())


def _extruded(outline: np.ndarray, holes: list[np.ndarray], folds: np.ndarray) -> Mesh:
    """From z = -0.5 to 0.5, with a row of vertices across it at each x of `folds`."""

    def is_solid(point: np.ndarray) -> bool:
        return _depth_inside(outline, point) > 0 and all(_depth_inside(h, point) < 0 for h in holes)

    points = []
    for ring in outline, *holes:
        for start, end in zip(ring, np.roll(ring, -1, axis=0)):
            count = math.ceil(np.linalg.norm(end - start) / _SPACING - 1e-6)
            crossings = (folds - start[0]) / (end[0] - start[0] + 1e-12)
            shares = [*np.arange(count) / count, *crossings[(crossings > 0) & (crossings < 1)]]
            points += [start + share * (end - start) for share in shares]
    across = np.array([(x, y) for x in folds for y in np.arange(-1, 1, _SPACING / 2)])
    flat = np.array([*points, *filter(is_solid, across)])
    triangles = Delaunay(flat).simplices
    triangles = triangles[[is_solid(middle) for middle in flat[triangles].mean(1)]]
    sides = {(a, b) for a, b in triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()}
    a, b = np.array(sorted(side for side in sides if side[::-1] not in sides)).T
    n = len(flat)
    walls = [np.column_stack([a, b, b + n]), np.column_stack([a, b + n, a + n])]
    vertices = np.column_stack([np.tile(flat, (2, 1)), np.repeat([-0.5, 0.5], n)])
    return Mesh(vertices, np.vstack([triangles[:, ::-1], triangles + n, *walls]).astype(np.int32))


def _bent(vertices: np.ndarray, start: float, end: float, angle: float) -> np.ndarray:
    """All beyond x = `start` turned about y, along an arc that ends at x = `end`."""
    x, y, z = vertices.T
    radius, beyond = (end - start) / angle, np.maximum(x - end, 0)
    turned = angle * np.clip((x - start) / (end - start), 0, 1)
    along = np.minimum(x, start) + (radius - z) * np.sin(turned) + beyond * np.cos(turned)
    up = radius - (radius - z) * np.cos(turned) + beyond * np.sin(turned)
    return np.column_stack([along, y, up])


def plate_part(rng: np.random.Generator, undrilled: bool = False) -> Mesh:
    """A plate, a bent sheet or a long profile. `undrilled` leaves out its largest hole."""
    outline = _outline(rng)
    kind = str(rng.choice(["plate", "sheet", "profile"], p=[0.45, 0.38, 0.17]))
    holes = _holes(rng, outline, int(rng.integers(2 if kind == "profile" else 6)))[undrilled:]
    ranges = {"plate": (0.05, 1.0), "sheet": (0.025, 0.09), "profile": (1.5, 12)}
    thickness = math.exp(rng.uniform(*np.log(ranges[kind])))
    starts = [rng.uniform(0, 0.5), rng.uniform(-0.7, -0.3)][
        : rng.integers(1, 3) * (kind == "sheet")
    ]
    mesh = _extruded(outline, holes, np.add.outer(starts, [0, 0.06, 0.12]).ravel())
    vertices = mesh.vertices * (1, 1, thickness)
    for start in starts:
        # A later bend carries an earlier one along, whose vertices all lie beyond its arc.
        angle = float(rng.choice([math.pi / 2, -math.pi / 2, rng.uniform(0.4, 1.5)]))
        vertices = _bent(vertices, start, start + 0.12, angle)
    return Mesh(vertices, mesh.faces)
