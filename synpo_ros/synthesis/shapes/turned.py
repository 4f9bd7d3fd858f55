"""Parts as a lathe makes them: pins, bolts, nuts, washers, pulleys and gears."""

import math

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.synthesis.shapes.solids import loft


def _polygon_radii(angles: np.ndarray, sides: int) -> np.ndarray:
    """The radius, at each angle, of a regular polygon whose corners lie on the unit circle."""
    half = math.pi / sides
    return math.cos(half) / np.cos(angles % (2 * half) - half)


def _section(rng: np.random.Generator, angles: np.ndarray) -> np.ndarray:
    """Radii of a section that is round, hexagonal, square, or round with one flat."""
    kind = rng.choice(4, p=[0.68, 0.2, 0.05, 0.07])
    if kind == 3:
        return np.minimum(rng.uniform(0.5, 0.8) / np.maximum(np.cos(angles), 1e-3), 1)
    return _polygon_radii(angles, (len(angles), 6, 4)[kind])


def turned_part(rng: np.random.Generator) -> Mesh:
    """One to four steps along z, from a thin disc to a long rod, perhaps bored or toothed."""
    is_gear = rng.random() < 0.14
    angles = np.linspace(0, 2 * math.pi, 48 if is_gear else 24, endpoint=False)
    length = rng.uniform(0.2, 0.9) if is_gear else math.exp(rng.uniform(-2.1, 3.1))
    steps = int(rng.integers(1, 3 if length < 0.6 else 5))
    radii = rng.uniform(0.4, 1, steps)
    radii /= radii.max()
    ends = length * np.cumsum([0, *rng.dirichlet(np.full(steps, 1.5))])
    rings = []
    for radius, start, end in zip(radii, ends, ends[1:]):
        section = radius * _section(rng, angles)
        if is_gear and radius == 1:
            section = 1 - rng.uniform(0.1, 0.22) * (np.arange(48) // rng.choice([1, 2]) % 2)
        chamfer = min(0.25 * radius, 0.3 * (end - start)) * (rng.random() < 0.3)
        taper = rng.uniform(0.5, 1) if rng.random() < 0.15 else 1.0
        if chamfer:
            rings.append((section * (1 - chamfer / radius), start))
        rings += [(section, start + chamfer), (section * taper, end)]
    is_bored = rng.random() < (0.8 if length < 2.5 else 0.15)
    if is_bored:
        bore = np.full(len(angles), rng.uniform(0.3, 0.85) * min(r.min() for r, _ in rings))
        if rng.random() < (0.5 if is_gear else 0.1):
            bore[np.cos(angles) > 0.95] *= 1.17  # a keyway
        rings += [(bore, length), (bore, 0.0)]
    points = [
        np.column_stack([r * np.cos(angles), r * np.sin(angles), np.full_like(r, z)])
        for r, z in rings
    ]
    vertices, faces = loft(np.array(points), capped=not is_bored)
    return Mesh(vertices, faces.astype(np.int32))
