"""An endless numbered series of parts of every kind, machined and household."""

import math
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry, turns_about
from synpo_ros.synthesis.shapes.plates import plate_part
from synpo_ros.synthesis.shapes.solids import cuboid, loft, merged, normalised, random_solid
from synpo_ros.synthesis.shapes.turned import turned_part
from synpo_ros.synthesis.textures import TEXTURE_SIDE, pick_texture, random_colour

_STEPS = 24  # turned parts have this many facets, or twice as many
_KINDS = {
    "turned": 0.21,
    "plate": 0.2,
    "assembly": 0.08,
    "box": 0.1,
    "vessel": 0.12,
    "solid": 0.11,
    "figure": 0.18,
}


def warped(rng: np.random.Generator, vertices: np.ndarray, amount: float) -> np.ndarray:
    """Vertices of a part of diameter 1, each moved by about `amount` along smooth waves."""
    waves = np.sin(vertices @ rng.normal(0, 5, (3, 6)) + rng.uniform(0, 2 * math.pi, 6))
    return vertices + waves @ rng.normal(0, amount / 3, (6, 3))


def _assembly(rng: np.random.Generator, altered: bool) -> Mesh:
    """A plate with one to three turned parts standing in it."""
    bodies = [normalised(plate_part(rng))]
    for _ in range(rng.integers(1, 4)):
        boss, place = normalised(turned_part(rng)), rng.choice(bodies[0].vertices, 2).mean(0)
        turn = np.eye(3) if rng.random() < 0.7 else np.roll(np.eye(3), 1, axis=0)
        bodies.append(Mesh(boss.vertices @ turn * rng.uniform(0.25, 0.6) + place, boss.faces))
    return merged(bodies[: len(bodies) - altered])


def _vessel(rng: np.random.Generator) -> Mesh:
    """A can, a bottle, a carton with round edges, or a bowl or cup that may have a handle."""
    kind, angles = rng.integers(4), np.linspace(0, 2 * math.pi, _STEPS, endpoint=False)
    section, height = np.column_stack([np.cos(angles), np.sin(angles)]), rng.uniform(0.6, 3.5)
    radii, heights = [0.93, 1, 1, 0.93], [0, 0.03, 0.97, 1.0]
    if kind in (1, 2):
        section = np.sign(section) * np.abs(section) ** rng.uniform(0.2, 1 if kind == 1 else 0.5)
        section *= 1, rng.uniform(0.3, 1)
    if kind == 1:
        neck, shoulder, height = rng.uniform(0.2, 0.5), rng.uniform(0.5, 0.75), height + 1.5
        radii = [0.9, 1, rng.uniform(0.8, 1), neck, neck]
        heights = [0, 0.04, shoulder, shoulder + 0.15, 1]
    if kind == 3:
        foot, height = rng.uniform(0.4, 1), 0.7 * height
        waist = foot + (1 - foot) * rng.uniform(0.5, 0.9)
        radii, heights = [foot, waist, 1, 0.93, 0.93 * waist, 0.9 * foot], [0, 0.5, 1, 1, 0.5, 0.07]
    rings = [np.insert(section * r, 2, z * height, axis=1) for r, z in zip(radii, heights)]
    bodies = [Mesh(*loft(np.array(rings)))]
    if kind == 3 and rng.random() < 0.4:
        bars = ([0.9, 0.75], [1.6, 0.85]), ([1.45, 0.25], [1.6, 0.85]), ([0.8, 0.25], [1.6, 0.35])
        bodies += [cuboid([a, -0.1, b * height], [c, 0.1, d * height]) for (a, b), (c, d) in bars]
    return merged(bodies)


def catalogue_shape(number: int, altered: bool = False) -> tuple[Mesh, bool]:
    """The shape of that number with a diameter of 1, and whether it looks machined.

    Args:
        altered: Leave out a hole or a boss, if it has one, so that it is another part.
    """

    def build(altered: bool) -> tuple[Mesh, bool]:
        rng = np.random.default_rng([11, number])
        match rng.choice(list(_KINDS), p=list(_KINDS.values())):
            case "turned":
                return turned_part(rng), rng.random() < 0.9
            case "plate":
                return plate_part(rng, altered), True
            case "assembly":
                return _assembly(rng, altered), True
            case "box":
                half = np.exp(rng.uniform(-1.6, 0, 3))
                return cuboid(-half, half), rng.random() < 0.3
            case "vessel":
                return _vessel(rng), False
            case "solid":
                return random_solid(rng, int(rng.integers(1, 4))), False
            case _:
                solid = random_solid(rng, int(rng.integers(3, 7)))
                return Mesh(warped(rng, solid.vertices, 0.06), solid.faces), False

    whole, is_machined = build(False)
    mesh = build(True)[0] if altered else whole
    return Mesh((mesh.vertices - whole.centre) / whole.diameter, mesh.faces), is_machined


def _packaging(rng: np.random.Generator) -> np.ndarray:
    """Large fields of strong colours, light and dark, with fine print on some."""
    fields = cv2.resize(rng.normal(size=(rng.integers(4, 12),) * 2), (TEXTURE_SIDE,) * 2)
    inks = rng.random((4, 3)) ** 2 * 255
    inks[rng.integers(4)] = rng.uniform(170, 255)
    ground = inks[np.digitize(fields, np.sort(rng.normal(0, 0.6, 3)))]
    detail = pick_texture(rng).astype(float)
    detail = (detail - detail.mean((0, 1))) / (detail.std((0, 1)).mean() + 5)
    return np.clip(ground + detail * rng.uniform(15, 70), 5, 255).astype(np.uint8)


def painted(rng: np.random.Generator, mesh: Mesh) -> Mesh:
    """A mesh of diameter 1 with a print, or of one colour with a few patches of others."""
    kind = rng.random()
    texture = _packaging(rng) if kind > 0.55 else pick_texture(rng)
    if kind < 0.42:
        colour = random_colour(rng) if rng.random() < 0.5 else 0.05 + 0.9 * rng.random(3) ** 2
        patches = cv2.resize(rng.normal(size=(6, 6)), texture.shape[:2]) > rng.uniform(0.7, 2.5)
        texture = np.where(patches[..., None], texture, (255 * colour).astype(np.uint8))
    uv = mesh.vertices @ rng.normal(0, rng.uniform(0.3, 0.7), (3, 2)) + 0.5
    return replace(mesh, uv=uv.astype(np.float32), texture=texture)


def exact_symmetry(mesh: Mesh) -> Symmetry:
    """That of a catalogue shape, whose symmetries lay vertices exactly on vertices.

    It takes a hundredth of the time of `find_symmetry`, but only tries turns about the axes.
    """
    spins = turns_about(np.eye(3)[2], _STEPS)
    turns = np.concatenate([spins, spins * (1, -1, -1), Rotation.create_group("O").as_matrix()])
    turns = turns[np.sort(np.unique(turns.round(6) + 0.0, axis=0, return_index=True)[1])]
    points = mesh.vertices[np.unique(mesh.faces)]
    centre, tree = points.mean(0), cKDTree(points - points.mean(0))
    gaps = tree.query(tree.data @ turns.swapaxes(1, 2), distance_upper_bound=0.004)[0]
    holds = np.isfinite(gaps).all(1)
    if holds[:_STEPS].all():
        return Symmetry(turns[[0, _STEPS][: 1 + holds[_STEPS]]], centre, np.eye(3)[2:])
    return Symmetry(turns[holds], centre)
