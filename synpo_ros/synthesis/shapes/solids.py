"""Procedural solids: the clutter in synthetic scenes."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import random_rotations


def loft(rings: np.ndarray, capped: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces of a closed skin over (count, sides, 3) star-shaped rings.

    Without caps, the last ring joins the first, as around a bore.
    """
    count, sides = rings.shape[:2]
    here = np.arange(count * sides).reshape(count, sides)
    beside = np.roll(here, -1, axis=1)
    bottom, top = np.full(sides, here.size), np.full(sides, here.size + 1)
    lower = np.arange(count - capped)
    upper, vertices = (lower + 1) % count, rings.reshape(-1, 3)
    triangles = [
        (here[lower], beside[lower], beside[upper]),
        (here[lower], beside[upper], here[upper]),
    ]
    if capped:
        triangles += [(bottom, beside[0], here[0]), (top, here[-1], beside[-1])]
        vertices = np.vstack([vertices, rings[0].mean(0), rings[-1].mean(0)])
    return vertices, np.concatenate([np.stack(corners, -1).reshape(-1, 3) for corners in triangles])


def merged(meshes: Iterable[Mesh]) -> Mesh:
    """One mesh of several, which may overlap."""
    vertices, faces = np.zeros((0, 3)), np.zeros((0, 3), np.int32)
    for mesh in meshes:
        faces = np.vstack([faces, mesh.faces + len(vertices)])
        vertices = np.vstack([vertices, mesh.vertices])
    return Mesh(vertices, faces.astype(np.int32))


def cuboid(low: ArrayLike, high: ArrayLike) -> Mesh:
    """The box between two opposite corners."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    quads = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    faces = np.array(quads, np.int32)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return Mesh(np.where(corners, high, low).astype(float), faces)


def _outline(rng: np.random.Generator) -> np.ndarray:
    """(sides, 2): a square, a circle, a rounded square or an irregular polygon."""
    kind = rng.integers(4)
    sides = (4, 16, 16, rng.integers(3, 10))[kind]
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    if kind == 2:
        return np.sign(points) * np.abs(points) ** 0.5
    return points * rng.uniform(0.45, 1, (sides, 1)) if kind == 3 else points


def _profile(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Radii and heights: a prism, a cone, a ball, a vase or a cup."""
    kind = rng.choice(5, p=[0.4, 0.1, 0.2, 0.17, 0.13])
    if kind <= 1:
        return np.array([1, rng.uniform(0.1, 0.9) if kind else 1]), np.array([-1.0, 1])
    if kind == 2:
        angles = np.linspace(0.2, np.pi - 0.2, 8)
        return np.sin(angles), -np.cos(angles)
    if kind == 3:
        return np.convolve(rng.uniform(0.15, 1, 7), [0.5, 0.5], "valid"), np.linspace(-1, 1, 6)
    foot, wall = rng.uniform(0.5, 1), rng.uniform(0.6, 0.95)
    return np.array([foot, 1, wall, foot * wall]), np.array([-1, 1, 1, rng.uniform(-0.9, 0.5)])


def _primitive(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    outline, (radii, heights) = _outline(rng), _profile(rng)
    rings = np.empty((len(radii), len(outline), 3))
    rings[..., :2], rings[..., 2] = radii[:, None, None] * outline, heights[:, None]
    vertices, faces = loft(rings)
    stretch = np.exp(rng.uniform(-1.6, 0, 3))
    if rng.random() < 0.5:
        stretch[1] = stretch[0]
    return vertices * stretch / stretch.max(), faces


def random_solid(rng: np.random.Generator, parts: int = 1) -> Mesh:
    """Overlapping boxes, prisms, balls, vases and cups, centred, with a diameter of 1."""
    vertices, faces = _primitive(rng)
    for _ in range(parts - 1):
        added, added_faces = _primitive(rng)
        square = rng.random() < 0.6
        rotation = np.eye(3)[rng.permutation(3)] if square else random_rotations(rng, 1)[0]
        joint = vertices[rng.choice(faces[rng.integers(len(faces))], 2, replace=False)].mean(0)
        faces = np.vstack([faces, added_faces + len(vertices)])
        vertices = np.vstack([vertices, added @ rotation.T * rng.uniform(0.3, 0.9) + 0.8 * joint])
    return normalised(Mesh(vertices, faces.astype(np.int32)))


def normalised(mesh: Mesh) -> Mesh:
    """The mesh centred on the origin, with a diameter of 1."""
    return Mesh((mesh.vertices - mesh.centre) / mesh.diameter, mesh.faces)
