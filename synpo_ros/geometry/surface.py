"""Points on a mesh's surface, and its colours."""

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.topology import area_vectors

_MOST_PAINTS = 16  # a part with no more colours than this was painted in a CAD tool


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
