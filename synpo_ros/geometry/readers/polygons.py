"""Cuts polygons, strips and fans into triangles."""

import numpy as np

from synpo_ros.geometry.transforms import rotation_between


def look_up(values: np.ndarray, indices: np.ndarray, what: str = "vertex") -> np.ndarray:
    """`values[indices]`, where an index that is negative or too large means a damaged file."""
    check_indices(indices, len(values), what)
    return values[indices]


def check_indices(indices: np.ndarray, count: int, what: str = "vertex") -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= count):
        raise ValueError(f"a face names a {what} that does not exist")


def triangulate(vertices: np.ndarray, indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Triangles that cover the polygons exactly, whether they are convex or not.

    Args:
        indices: The vertex at each corner, polygon after polygon.
        counts: How many corners each polygon has. Those with under three have no surface.

    Returns:
        (T, 3) positions in `indices`, so that they also select other values given per corner.
    """
    if counts.sum() != len(indices):
        raise ValueError("its polygons have another number of corners than it declares")
    check_indices(indices, len(vertices))
    starts = np.cumsum(counts) - counts
    triangles = [starts[counts == 3, None] + np.arange(3)]
    for count in np.unique(counts[counts > 3]):
        corners = starts[counts == count, None] + np.arange(count)
        spokes = vertices[indices[corners[:, 1:]]] - vertices[indices[corners[:, :1]]]
        areas = np.cross(spokes[:, :-1], spokes[:, 1:])
        normals = areas.sum(1)
        # A fan from the first corner is right unless one of its triangles faces backwards.
        folded = (np.einsum("ptk,pk->pt", areas, normals) < 0).any(1)
        triangles.append(corners[~folded][:, fan(count)].reshape(-1, 3))
        for polygon, normal in zip(corners[folded], normals[folded], strict=True):
            triangles.append(polygon[clip_ears(vertices[indices[polygon]], normal, [count])])
    return np.concatenate(triangles)


def clip_ears(points: np.ndarray, normal: np.ndarray, ring_ends: list[int]) -> np.ndarray:
    """(T, 3) indices into `points`, which hold a polygon's outline and then each of its holes."""
    from mapbox_earcut import triangulate_float64

    plane = rotation_between(np.eye(3)[2], normal / np.linalg.norm(normal))[:, :2]
    flat = np.ascontiguousarray((points - points[0]) @ plane)
    return triangulate_float64(flat, np.array(ring_ends, np.uint32)).reshape(-1, 3).astype(int)


def fan(count: int) -> np.ndarray:
    return np.arange(count - 2)[:, None] * (0, 1, 1) + (0, 1, 2)


def strip(count: int) -> np.ndarray:
    """Every other triangle is wound backwards, which loading repairs."""
    return np.arange(count - 2)[:, None] + np.arange(3)
