"""Reduces a mesh's face count while keeping its shape and colours."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from synpo_ros.geometry.decimation import decimate
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.surface import has_real_colours, sample_surface
from synpo_ros.geometry.topology import weld

_BAKED_SIDE = 1024  # pixels, of the texture that a simplified mesh gets


def simplify(mesh: Mesh, max_faces: int) -> Mesh:
    """The mesh with at most `max_faces` faces. One that is small enough is returned as it is."""
    if len(mesh.faces) <= max_faces:
        return mesh
    shape = weld(decimate(weld(Mesh(mesh.vertices, mesh.faces)), max_faces))
    # Colours on so few vertices would blur a scan's lettering, so they become a texture.
    if mesh.texture is not None or (has_real_colours(mesh) and len(mesh.faces) > 2 * max_faces):
        return _bake_texture(shape, mesh)
    return shape if mesh.colours is None else _transfer_colours(shape, mesh)


def _transfer_colours(shape: Mesh, source: Mesh) -> Mesh:
    """Give each vertex the mean colour of the part of the source that is nearest to it."""
    assert source.colours is not None
    count = len(shape.vertices)
    if not has_real_colours(source):  # blending paints would make them look like a scan
        middles = cKDTree(source.vertices[source.faces].mean(1), balanced_tree=False)
        return replace(
            shape, colours=source.colours[source.faces[middles.query(shape.vertices)[1], 0]]
        )
    points, _, colours = sample_surface(source, 16 * count, np.random.default_rng(0))
    assert colours is not None
    nearest = colours[cKDTree(points).query(shape.vertices)[1]]
    sums, weights = nearest.astype(float), np.ones(count)
    owners = cKDTree(shape.vertices).query(points)[1]
    np.add.at(sums, owners, colours)
    np.add.at(weights, owners, 1)
    return replace(shape, colours=np.rint(sums / weights[:, None]).astype(np.uint8))


def _bake_texture(shape: Mesh, source: Mesh) -> Mesh:
    """Paint a new texture with a square for each face, as new faces may cross the old seams."""
    count = len(shape.faces)
    across = math.ceil(math.sqrt(count))
    detail = 64 if source.colours is None else 2 + math.sqrt(2 * len(source.faces) / count)
    side = int(np.clip(_BAKED_SIDE // across, 4, max(min(detail, 64), 4)))
    points, _, colours = sample_surface(source, count * side**2, np.random.default_rng(0))
    assert colours is not None
    # A face fills the upper left half of its square; the other half repeats the diagonal.
    down, right = np.mgrid[:side, :side].reshape(2, -1)
    excess = np.maximum(down + right - (side - 1), 0)
    steps = np.column_stack([right - excess // 2, down - (excess + 1) // 2])
    steps, repeats = np.unique(steps, axis=0, return_inverse=True)
    weights = np.column_stack([side - 1 - steps.sum(1), steps]) / (side - 1)
    corners = shape.vertices[shape.faces]
    nearest = cKDTree(points, balanced_tree=False).query(weights @ corners, eps=0.5)[1]
    squares = np.zeros((across**2, side**2, 3), np.uint8)
    squares[:count] = colours[nearest[:, repeats.ravel()]]
    pixels = across * side
    texture = squares.reshape(across, across, side, side, 3).swapaxes(1, 2).reshape(pixels, -1, 3)
    row, column = np.divmod(np.arange(count), across)
    origins = np.column_stack([column, row])[:, None] * side + 0.5
    x, y = (origins + np.array([[0, 0], [1, 0], [0, 1]]) * (side - 1)).reshape(-1, 2).T
    uv = np.column_stack([x / pixels, 1 - y / pixels]).astype(np.float32)
    faces = np.arange(3 * count, dtype=np.int32).reshape(-1, 3)
    return Mesh(corners.reshape(-1, 3), faces, uv=uv, texture=texture)
