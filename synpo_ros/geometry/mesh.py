"""A triangle mesh in metres."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles in the mesh file's own frame. Nothing relies on their winding or on closedness.

    Attributes:
        vertices: (V, 3) float64, metres.
        faces: (F, 3) int32.
        colours: (V, 3) uint8 RGB, or None.
        uv: (V, 2) float32 texture coordinates, with v upwards, or None.
        texture: (H, W, 3) uint8 RGB, given exactly when `uv` is.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None
    uv: np.ndarray | None = None
    texture: np.ndarray | None = None

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and the highest corner of the bounding box."""
        return np.array([self.vertices.min(0), self.vertices.max(0)])

    @cached_property
    def centre(self) -> np.ndarray:
        """The middle of the bounding box. The file's origin may be far from it."""
        return self.bounds.mean(0)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the shape, colours and texture. Stopped runs are resumed by it."""
        digest = hashlib.sha256()
        for array in (self.vertices, self.faces, self.colours, self.uv, self.texture):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()

    @cached_property
    def diameter(self) -> float:
        """The largest distance between two vertices: never more, and at most 0.1% less."""
        points = self.vertices - self.centre
        reach = np.linalg.norm(points, axis=1)
        longest = np.linalg.norm(points - points[reach.argmax()], axis=1).max()
        points = points[reach >= longest - reach.max() * (1 + 1e-9)]
        if len(points) > 4096:
            points = _extreme_points(points)
        return float(np.sqrt(_largest_square_distance(points)))


def _extreme_points(points: np.ndarray) -> np.ndarray:
    """The outermost points along directions that leave no gap of 2.5 degrees.

    The longest chord is that close to one of them, whose two outermost points are therefore at
    least cos(2.5 degrees) as far apart.
    """
    directions = sphere_directions(6000)[:3000].astype(np.float32)
    columns = np.ascontiguousarray(points.T, np.float32)
    ends: set[int] = set()
    for block in np.array_split(directions, min(1 + len(points) // 500, len(directions))):
        heights = block @ columns
        ends |= {*heights.argmin(1), *heights.argmax(1)}
    return points[sorted(ends)]


def _largest_square_distance(points: np.ndarray) -> float:
    squares = (points**2).sum(1)
    return max(
        (squares[block, None] + squares - 2 * points[block] @ points.T).max()
        for block in np.array_split(np.arange(len(points)), 1 + len(points) // 256)
    )


def sphere_directions(count: int) -> np.ndarray:
    """(count, 3) unit vectors spread evenly (a Fibonacci lattice), from +z down to -z."""
    index = np.arange(count)
    z = 1 - (2 * index + 1) / count
    turn, radius = index * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - z**2)
    return np.column_stack([radius * np.cos(turn), radius * np.sin(turn), z])
