"""What sets a factory's scenes apart from a table's: bins, rows, and parts side by side."""

import math

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, transform_points
from synpo_ros.synthesis.shapes.solids import cuboid, merged
from synpo_ros.synthesis.subject import Subject


def random_walls(rng: np.random.Generator) -> np.ndarray:
    """(2, 2): the lowest and the highest x and y inside a bin, in diameters of the object."""
    return np.exp(rng.uniform(math.log(0.55), math.log(2.5), (2, 2))) * [[-1], [1]]


def bin_mesh(rng: np.random.Generator, walls: np.ndarray) -> Mesh:
    """A floor at z = 0 and four walls, often with a rim and ribs, which look much like bars."""
    height, thickness = rng.uniform(0.15, 1.3), math.exp(rng.uniform(-3.8, -1.7))
    lip = rng.uniform(0.03, 0.2) * (rng.random() < 0.5)
    ribs, rib = int(rng.integers(2, 7)) * (rng.random() < 0.4), rng.uniform(0.02, 0.07)
    low, high = np.append(walls[0] - thickness, -0.04), np.append(walls[1] + thickness, height)
    boxes = [cuboid(low, [*high[:2], 0])]
    for axis, side in np.ndindex(2, 2):
        start, end = low.copy(), high.copy()
        start[axis] = walls[side, axis]
        end[axis] = start[axis] + (thickness if side else -thickness)
        boxes.append(cuboid(start, end))
        if lip:
            start[2] = height - lip
            end[axis] += lip if side else -lip
            boxes.append(cuboid(start, end + (0, 0, 0.01)))
    for x in np.linspace(walls[0, 0], walls[1, 0], ribs + 2)[1:-1]:
        boxes.append(cuboid([x - rib, low[1], 0], [x + rib, high[1], 1.5 * rib]))
        boxes += [cuboid([x - rib, y - rib, 0], [x + rib, y + rib, height]) for y in walls[:, 1]]
    return merged(boxes)


def _footprint(subject: Subject, rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sides of the least rectangle under the turned object: (2, 2) vectors, and its points."""
    points = subject.contact_points @ rotation.T
    angles = np.linspace(0, math.pi / 2, 45, endpoint=False)
    axes = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
    axes = axes.transpose(2, 0, 1)
    extents = np.ptp(axes @ points[:, :2].T, axis=2)
    best = extents.prod(1).argmin()
    return axes[best] * extents[best, :, None], points


def spots_beside(rng: np.random.Generator, subject: Subject, pose: np.ndarray) -> np.ndarray:
    """(2, 2): where a copy turned the same way would touch this one along its longer side."""
    across, along = sorted(_footprint(subject, pose[:3, :3])[0], key=np.linalg.norm)
    middle = transform_points(pose, subject.centre)[:2] + rng.normal(0, 0.15) * along
    return middle + np.outer([-1, 1], across) * rng.uniform(1.1, 1.4)


def packed_poses(rng: np.random.Generator, subject: Subject, count: int) -> list[np.ndarray]:
    """Copies in rows on the plane z = 0, from the one at the origin outwards."""
    rotation = subject.rotation(rng, 0)
    sides, points = _footprint(subject, rotation)
    steps = sides * (1.005 + 0.1 * rng.random() ** 3)
    places = (np.indices((7, 7)).reshape(2, -1).T - 3) @ steps
    places = places[np.argsort(np.linalg.norm(places, axis=1), kind="stable")[:count]]
    poses = []
    for place in places:
        turned = rotation_from_vector([0, 0, rng.normal(0, 0.005)]) @ rotation
        centre = np.append(place, -points[:, 2].min())
        poses.append(make_pose(turned, centre - turned @ subject.centre))
    return poses
