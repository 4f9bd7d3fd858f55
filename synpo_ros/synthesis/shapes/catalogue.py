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
from synpo_ros.synthesis.shapes.solids import cuboid, merged, normalised, random_solid
from synpo_ros.synthesis.shapes.turned import turned_part
from synpo_ros.synthesis.textures import random_colour, random_texture

_STEPS = 24  # turned parts have this many facets, or twice as many
_KINDS = {
    "turned": 0.27,
    "plate": 0.23,
    "assembly": 0.1,
    "box": 0.08,
    "solid": 0.16,
    "figure": 0.16,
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


def catalogue_shape(number: int, altered: bool = False) -> tuple[Mesh, bool]:
    """The shape of that number with a diameter of 1, and whether it looks machined.

    Args:
        altered: Leave out a hole or a boss, if it has one, so that it is another part.
    """

    def build(altered: bool) -> tuple[Mesh, bool]:
        rng = np.random.default_rng([11, number])
        match rng.choice(list(_KINDS), p=list(_KINDS.values())):
            case "turned":
                return turned_part(rng), rng.random() < 0.75
            case "plate":
                return plate_part(rng, altered), True
            case "assembly":
                return _assembly(rng, altered), True
            case "box":
                half = np.exp(rng.uniform(-1.6, 0, 3))
                return cuboid(-half, half), rng.random() < 0.4
            case "solid":
                return random_solid(rng, int(rng.integers(1, 4))), False
            case _:
                solid = random_solid(rng, int(rng.integers(3, 7)))
                return Mesh(warped(rng, solid.vertices, 0.06), solid.faces), False

    whole, is_machined = build(False)
    mesh = build(True)[0] if altered else whole
    return Mesh((mesh.vertices - whole.centre) / whole.diameter, mesh.faces), is_machined


def painted(rng: np.random.Generator, mesh: Mesh) -> Mesh:
    """A mesh of diameter 1 with a print, or of one colour with a few patches of others."""
    texture = random_texture(rng)
    if rng.random() < 0.45:
        plain = np.full_like(texture, 255 * random_colour(rng))
        patches = cv2.resize(rng.normal(size=(6, 6)), texture.shape[:2]) > rng.uniform(0.7, 2.5)
        texture = np.where(patches[..., None], texture, plain)
    uv = mesh.vertices @ rng.normal(0, 0.4, (3, 2)) + 0.5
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
