"""A mesh's surface: fewer faces, points on it, its colours, and how it comes to rest."""

import math
from dataclasses import replace

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.topology import area_vectors, weld
from synpo_ros.geometry.transforms import rotation_between

_BAKED_SIDE = 1024  # pixels, of the texture that a simplified mesh gets
_MOST_PAINTS = 16  # a part with no more colours than this was painted in a CAD tool


def simplify(mesh: Mesh, max_faces: int) -> Mesh:
    """At most `max_faces` faces, with like creases and look. A small mesh comes back as it is."""
    if len(mesh.faces) <= max_faces:
        return mesh
    from synpo_ros.geometry.decimation import decimate  # numba, which loading a mesh does without

    shape = weld(decimate(weld(Mesh(mesh.vertices, mesh.faces)), max_faces))
    # So few vertices would blur a scan's lettering.
    if mesh.texture is not None or (has_real_colours(mesh) and len(mesh.faces) > 2 * max_faces):
        return _bake_texture(shape, mesh)
    return shape if mesh.colours is None else _transfer_colours(shape, mesh)


def sample_surface(
    mesh: Mesh, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Points spread evenly by area, their faces' unit normals, and their uint8 colours or None.

    The normals follow the winding, which `load_mesh` makes outward where it can.
    """
    vectors = area_vectors(mesh.vertices, mesh.faces)
    areas = np.linalg.norm(vectors, axis=1)
    totals = np.cumsum(areas)
    # One draw from each of `count` equal shares of the area covers it more evenly than free draws.
    shares = (rng.permutation(count) + rng.random(count)) / count
    chosen = np.searchsorted(totals, shares * totals[-1], side="right").clip(max=len(areas) - 1)
    corners, weights = mesh.faces[chosen], rng.dirichlet(np.ones(3), count)

    def blend(values: np.ndarray) -> np.ndarray:
        return np.einsum("nc,ncv->nv", weights, values[corners])

    colours = None
    if mesh.texture is not None and mesh.uv is not None:
        colours = texture_colours(mesh.texture, blend(mesh.uv))
    elif mesh.colours is not None:
        colours = np.rint(blend(mesh.colours)).astype(np.uint8)
    return blend(mesh.vertices), vectors[chosen] / areas[chosen, None], colours


def texture_colours(texture: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """The texels at `uv` (N, 2). Beyond 0 to 1 the texture repeats."""
    height, width = texture.shape[:2]
    u, v = np.where((uv < 0) | (uv > 1), uv % 1, uv).T
    rows, columns = ((1 - v) * height).astype(int), (u * width).astype(int)
    return texture[rows.clip(0, height - 1), columns.clip(0, width - 1)]


def has_real_colours(mesh: Mesh) -> bool:
    """Whether the colours come from a texture or a scan, rather than a CAD tool's flat paint."""
    if mesh.texture is not None:
        return bool(np.ptp(mesh.texture, axis=(0, 1)).any())
    if mesh.colours is None:
        return False
    corners = (mesh.colours.astype(np.int32) @ (1, 1 << 8, 1 << 16))[mesh.faces]
    shaded = (corners != corners[:, :1]).any(1)
    return len(np.unique(corners)) > _MOST_PAINTS and bool(shaded.mean() > 0.2)


def resting_rotations(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """How the object can lie on a table, likeliest first.

    Returns:
        Rotations (N, 3, 3) from the mesh's frame to a world with z up, and the chance (N,) of each
        when the object is set down in a random orientation and topples until it is stable.
    """
    from scipy.spatial import ConvexHull

    # The surface's centroid stands in for the centre of mass, which an open mesh does not have.
    areas = np.linalg.norm(area_vectors(mesh.vertices, mesh.faces), axis=1)
    centroid = areas @ mesh.vertices[mesh.faces].mean(1) / areas.sum()
    hull = ConvexHull((mesh.vertices - centroid) / mesh.diameter, qhull_options="QJ")
    corners, normals = hull.points[hull.simplices], hull.equations[:, :3]
    ends = _topple(corners, normals, -hull.equations[:, 3], hull.neighbors)
    chances = np.bincount(ends, _solid_angles(corners), len(ends))
    downs, totals = [], []
    while chances.any():  # the facets of one flat side are one way to lie
        down = normals[chances.argmax()]
        alike = normals @ down > math.cos(math.radians(3))
        downs.append(down)
        totals.append(chances[alike].sum())
        chances[alike] = 0
    order = np.argsort(totals)[::-1]
    rotations = [rotation_between(downs[i], np.array([0.0, 0.0, -1.0])) for i in order]
    return np.array(rotations), np.array(totals)[order] / sum(totals)


def _topple(
    corners: np.ndarray, normals: np.ndarray, heights: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """For each facet of a convex hull about the origin, the facet on which it ends up lying."""
    start, end = np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)  # opposite each corner
    outwards = np.cross(end - start, normals[:, None])
    outwards *= np.sign(((start - corners) * outwards).sum(2, keepdims=True))
    overhangs = -(start * outwards).sum(2) / (np.linalg.norm(outwards, axis=2) + 1e-30)
    facets = np.arange(len(corners))
    following = neighbours[facets, overhangs.argmax(1)]
    rolls = (overhangs.max(1) > 0) & (heights[following] < heights + 1e-6)
    ends = np.where(rolls, following, facets)
    for _ in range(len(ends).bit_length()):
        ends = ends[ends]
    return ends


def _solid_angles(corners: np.ndarray) -> np.ndarray:
    """Of triangles seen from the origin (Van Oosterom and Strackee's formula)."""
    rays = corners / (np.linalg.norm(corners, axis=2, keepdims=True) + 1e-30)
    cosines = (rays * np.roll(rays, 1, axis=1)).sum((1, 2))
    return 2 * np.arctan2(np.abs(np.linalg.det(rays)), 1 + cosines)


def _transfer_colours(shape: Mesh, source: Mesh) -> Mesh:
    """Give each vertex the mean colour of the part of the source that is nearest to it."""
    from scipy.spatial import cKDTree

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
    """Paint a new texture with a square for each face: new faces straddle any old seams."""
    from scipy.spatial import cKDTree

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
