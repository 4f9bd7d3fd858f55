"""Repairing how a mesh's triangles connect."""

from dataclasses import replace

import numpy as np

from synpo_ros.geometry.mesh import Mesh

_GRID_BITS = 21  # three coordinates fit one int64; a step is half a millionth of the mesh's size


def weld(mesh: Mesh) -> Mesh:
    """Merge identical vertices, and drop unused ones and flat or repeated faces.

    Seams of texture or colour stay split: `weld(Mesh(mesh.vertices, mesh.faces))` closes them.
    """
    places = place_ids(mesh.vertices)
    faces = mesh.faces[_distinct_faces(places[mesh.faces])]
    faces = faces[np.linalg.norm(area_vectors(mesh.vertices, faces), axis=1) > 0]
    kinds = places
    if mesh.colours is not None:
        kinds = _ranks(kinds << 24 | mesh.colours.astype(np.int64) @ (1, 1 << 8, 1 << 16))
    if mesh.uv is not None:
        packed = np.ascontiguousarray(mesh.uv, np.float32).view(np.int64).ravel()
        kinds = _ranks(kinds << 31 | _ranks(packed))
    first_of_kind = np.unique(kinds, return_index=True)[1]
    kept, faces = np.unique(first_of_kind[kinds[faces]].ravel(), return_inverse=True)
    return Mesh(
        mesh.vertices[kept],
        faces.reshape(-1, 3).astype(np.int32),
        None if mesh.colours is None else mesh.colours[kept],
        None if mesh.uv is None else mesh.uv[kept],
        mesh.texture,
    )


def orient(mesh: Mesh) -> Mesh:
    """Wind neighbouring faces alike, and each connected piece so that it faces outwards."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    count = len(mesh.faces)
    places = place_ids(mesh.vertices).astype(np.int32)[mesh.faces]
    start, edges = places.ravel(), edge_keys(places)
    order = np.argsort(edges, kind="stable")
    is_new = np.diff(edges[order], prepend=-1, append=-1) != 0
    pairs = np.flatnonzero(is_new[:-2] & ~is_new[1:-1] & is_new[2:])  # edges of exactly two faces
    one, other = order[pairs].astype(np.int32), order[pairs + 1].astype(np.int32)
    del edges, order, pairs
    # Node f is face f as it is, and count + f that face flipped; links join those that agree.
    clash = (start[one] == start[other]).astype(np.int32) * count
    rows = np.concatenate([one // 3, one // 3 + count])
    columns = np.concatenate([other // 3 + clash, other // 3 + count - clash])
    links = coo_matrix((np.ones(len(rows), bool), (rows, columns)), (2 * count, 2 * count))
    as_is, flipped = connected_components(links, directed=False)[1].reshape(2, count)
    corners = mesh.vertices[mesh.faces[:, 0]] - mesh.centre
    volumes = (corners * area_vectors(mesh.vertices, mesh.faces)).sum(1)
    enclosed = np.bincount(np.concatenate([as_is, flipped]), np.concatenate([volumes, -volumes]))
    return replace(mesh, faces=np.where(enclosed[as_is, None] < 0, mesh.faces[:, ::-1], mesh.faces))


def edge_keys(faces: np.ndarray) -> np.ndarray:
    """(3F,) int64 for the side from each corner to the next: lower index << 31 | higher index."""
    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    return np.minimum(start, end).astype(np.int64) << 31 | np.maximum(start, end)


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(F, 3): each face's normal by the right-hand rule, times its area."""
    corner = vertices[faces[:, 0]]
    return np.cross(vertices[faces[:, 1]] - corner, vertices[faces[:, 2]] - corner) / 2


def place_ids(vertices: np.ndarray) -> np.ndarray:
    """(V,) int64 counting from 0, the same for vertices at the same place."""
    low, size = vertices.min(0), np.ptp(vertices, axis=0).max()
    scale = (2**_GRID_BITS - 1) / (size or 1)
    cells = np.zeros(len(vertices), np.int64)
    for axis in range(3):
        cells = cells << _GRID_BITS | np.rint((vertices[:, axis] - low[axis]) * scale).astype(int)
    return _ranks(cells)


def _ranks(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1].astype(np.int64, copy=False)


def _distinct_faces(faces: np.ndarray) -> np.ndarray:
    """Indices of the faces with three different corners, each set of corners once."""
    low, middle, high = np.sort(faces, axis=1).T
    first = np.sort(np.unique(_ranks(low << 31 | middle) << 31 | high, return_index=True)[1])
    return first[((low < middle) & (middle < high))[first]]
