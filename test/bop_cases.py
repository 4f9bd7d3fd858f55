"""A small BOP data set and imperfect answers to it, the same on every run."""

import numpy as np
import trimesh

from synpo_ros.datasets.bop import Label
from synpo_ros.datasets.bop_writer import BopWriter
from synpo_ros.evaluation.results import Answer, Estimate
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry, about_point, turns_about
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector
from synpo_ros.rendering.raster import render_depth
from synpo_ros.sensors.image_files import read_colour
from synpo_ros.synthesis.demo_part import demo_part

CAMERA = Camera(intrinsic_matrix(300, 305, 158, 122), 320, 240)
_CENTRE, _X, _Z = np.array([0.01, 0, 0.02]), np.eye(3)[0], np.eye(3)[2]


def _mesh(body):
    return Mesh(body.vertices + _CENTRE, np.array(body.faces, np.int32))


OBJECTS = {
    1: ("bracket", demo_part(), Symmetry.none()),
    2: (
        "box",
        _mesh(trimesh.creation.box([0.04, 0.06, 0.1])),
        Symmetry(turns_about(_Z, 2), _CENTRE),
    ),
    5: (
        "can",
        _mesh(trimesh.creation.cylinder(0.03, 0.08, sections=48)),
        Symmetry(turns_about(_X, 2), _CENTRE, _Z[None]),
    ),
}


def _wobble(seed):
    """Three numbers from -1 to 1 that, unlike a generator's, no release of NumPy will change."""
    return np.sin(seed * np.array([12.9898, 78.233, 37.719]) + 1)


def write_dataset(folder, frames=4):
    """Two of each object a frame, before a wall, behind a bar, and with a stripe without depth."""
    with BopWriter(folder, "test") as writer:
        writer.write_objects(OBJECTS)
        for image_id in range(frames):
            ids, poses = [1, 2, 5, 1, 2, 5], []
            for slot in range(6):
                place = np.array([0.13 * (slot % 3 - 1), 0.14 * (slot // 3 - 0.5), 0.6])
                noise = _wobble(6 * image_id + slot)
                poses.append(make_pose(rotation_from_vector(2 * noise), place + 0.02 * noise))
            alone = [render_depth(OBJECTS[key][1], pose, CAMERA) for key, pose in zip(ids, poses)]
            depth = np.min([np.where(each > 0, each, 0.9) for each in alone], axis=0)
            depth[:, 70 + 20 * image_id : 105 + 20 * image_id] = 0.4
            masks = [(each > 0, each == depth) for each in alone]
            shares = [seen.sum() / whole.sum() for whole, seen in masks]
            depth[150:156] = 0
            rgb = np.dstack([(depth * 250).astype(np.uint8)] * 3)
            writer.write_frame(
                image_id, rgb, CAMERA, depth, list(map(Label, ids, poses, shares)), masks
            )


def imperfect_answer(frame):
    """Poses from nearly right to far off, some flipped, one missing and one given twice."""
    estimates = []
    for slot, label in enumerate(frame.labels):
        case = 6 * frame.image_id + slot
        size, noise = 0.2 + 0.45 * (case % 7), _wobble(100 + case)
        pose = label.pose @ about_point(turns_about(_Z, 2)[int(case % 4 == 1)], _CENTRE)
        pose = pose @ make_pose(
            rotation_from_vector(0.08 * size * noise), 0.005 * size * noise[::-1]
        )
        copies = {7: 0, 12: 2}.get(case, 1)
        estimates += [
            Estimate(label.object_id, pose, 0.9 - 0.1 * slot - 0.01 * n) for n in range(copies)
        ]
    return Answer(estimates, 0.25)


def visible_mask(frame, index):
    """Where a frame's label is seen, if the data set says."""
    path = frame.folder / "mask_visib" / f"{frame.image_id:06d}_{index:06d}.png"
    return read_colour(path)[..., 0] > 0 if path.exists() else None
