"""A triangle mesh in metres."""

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
    def diameter(self) -> float:
        """The largest distance between two vertices."""
        reach = np.linalg.norm(self.vertices - self.centre, axis=1)
        longest = 0.0
        # Farthest from the centre first: once twice the reach is no longer, no pair can be.
        for index in np.argsort(-reach)[:256]:
            if 2 * reach[index] <= longest:
                break
            others = self.vertices[reach >= longest - reach[index]]
            longest = max(longest, np.linalg.norm(others - self.vertices[index], axis=1).max())
        return float(longest)
