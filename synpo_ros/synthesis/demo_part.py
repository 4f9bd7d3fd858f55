"""The project's own test object: a machined V-block bracket, 10 cm across, with no symmetry.

The part is a plan view cut into cells, each a column between a floor and a flat or sloping roof.
That gives one closed surface without a solid modeller. Lengths here are millimetres.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from synpo_ros.geometry.mesh import Mesh

Point = tuple[float, float]
Corner = tuple[float, float, float]
_PLATE = 10


@dataclass(frozen=True)
class _Cell:
    outline: Sequence[Point]  # convex, anticlockwise
    roof: Callable[[float, float], float] = lambda x, y: _PLATE
    floor: float = 0

    def span(self, point: Point) -> tuple[float, float]:
        return self.floor, round(self.roof(*point), 6)


def demo_part() -> Mesh:
    """A closed mesh that stands on its -z side, with the origin in the middle of its box."""
    triangles = np.array(list(_surface(_plan())), float)
    vertices, faces = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
    vertices -= (vertices.min(0) + vertices.max(0)) / 2
    return Mesh(vertices / 1000, faces.reshape(-1, 3).astype(np.int32))


def _plan() -> list[_Cell]:
    boss, bore = _octagon(59, 33, 13), _octagon(59, 33, 6.5)
    around_boss = [(80, 42), (68, 54), (50, 54), (38, 54), (38, 17), (50, 17), (66, 17), (80, 17)]
    return [
        # The tower, with its V groove and one chamfered shoulder.
        _Cell(_box(0, 20, 0, 12), lambda x, y: 40),
        _Cell(_box(0, 20, 12, 24), lambda x, y: 52 - y),
        _Cell(_box(0, 20, 24, 36), lambda x, y: 4 + y),
        _Cell(_box(0, 20, 36, 42), lambda x, y: 40),
        _Cell(_box(0, 20, 42, 54), lambda x, y: 103 - 1.5 * y),
        # The rib, and the plate beside it; a keyway runs under both.
        _Cell(_box(20, 27, 0, 9), _rib),
        _Cell(_box(27, 38, 0, 9), _rib, floor=4),
        _Cell(_box(38, 50, 0, 9), _rib),
        _Cell(_box(20, 27, 9, 54)),
        _Cell(_box(27, 38, 9, 54), floor=4),
        _Cell(_box(38, 50, 9, 17)),
        # The bolt slot.
        _Cell(_box(50, 66, 0, 17)),
        _Cell(_box(66, 80, 0, 8)),
        # The bored boss.
        *(_Cell(quad) for quad in _ring(around_boss, boss)),
        *(_Cell(quad, lambda x, y: 21) for quad in _ring(boss, bore)),
    ]


def _rib(x: float, y: float) -> float:
    return _PLATE + 0.8 * (50 - x)


def _box(left: float, right: float, near: float, far: float) -> list[Point]:
    return [(left, near), (right, near), (right, far), (left, far)]


def _octagon(x: float, y: float, radius: float) -> list[Point]:
    angles = (np.arange(8) + 0.5) * np.pi / 4
    return [(x + radius * np.cos(angle), y + radius * np.sin(angle)) for angle in angles]


def _ring(outer: Sequence[Point], inner: Sequence[Point]) -> list[list[Point]]:
    return [[outer[i - 1], outer[i], inner[i], inner[i - 1]] for i in range(len(outer))]


def _sides(outline: Sequence[Point], points: set[Point]) -> Iterator[tuple[Point, Point]]:
    """The outline's sides, cut wherever another cell's corner lies on them."""
    for start, end in zip(outline, [*outline[1:], outline[0]], strict=True):
        length = np.hypot(*np.subtract(end, start))
        reach = {point: np.hypot(*np.subtract(point, start)) for point in points}
        stops = [p for p in points if reach[p] + np.hypot(*np.subtract(end, p)) < length + 1e-9]
        stops.sort(key=reach.__getitem__)
        yield from pairwise(stops)


def _surface(cells: list[_Cell]) -> Iterator[list[Corner]]:
    points = {point for cell in cells for point in cell.outline}
    owners = {side: cell for cell in cells for side in _sides(cell.outline, points)}
    levels: dict[Point, set[float]] = defaultdict(set)
    for (start, _), cell in owners.items():
        levels[start].update(cell.span(start))

    def wall(side: tuple[Point, Point], spans: list[tuple[float, float]]) -> Iterator[list[Corner]]:
        """Upright, with a vertex at every height where another wall or roof meets its ends."""
        left, right = (
            [(*point, z) for z in sorted(levels[point]) if low <= z <= high]
            for point, (low, high) in zip(side, spans, strict=True)
        )
        if left and right:
            yield from ([left[0], a, b] for a, b in pairwise(right))
            yield from ([a, right[-1], b] for a, b in pairwise(left))

    for (start, end), cell in owners.items():
        x, y = np.mean(cell.outline, 0)
        fan = [(x, y), start, end]
        yield [(*point, cell.span(point)[1]) for point in fan]
        yield [(*point, cell.floor) for point in fan[::-1]]
        own = [cell.span(start), cell.span(end)]
        neighbour = owners.get((end, start))
        if neighbour is None:
            yield from wall((start, end), own)
        else:
            pairs = list(zip(own, map(neighbour.span, (start, end)), strict=True))
            yield from wall((start, end), [(mine[0], theirs[0]) for mine, theirs in pairs])
            yield from wall((start, end), [(theirs[1], mine[1]) for mine, theirs in pairs])
