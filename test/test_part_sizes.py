"""Parts far smaller and far larger than a hand.

The networks see an object at a fixed size in pixels, so the demo model's serve a scaled copy of
its part. Any length in estimation that is not relative to the diameter then shows.
"""

from dataclasses import replace

import numpy as np
import pytest
from scenery import demo_model, photo, standing, viewpoint

from synpo_ros import Camera, Estimator, Tracker
from synpo_ros.evaluation.pose_errors import pose_error
from synpo_ros.geometry.camera import intrinsic_matrix
from synpo_ros.networks.region_table import RegionTable
from synpo_ros.training.surface_arrays import surface_arrays


def demo_model_of_size(diameter):
    demo = demo_model()
    factor, table = diameter / demo.mesh.diameter, RegionTable.from_arrays(demo.arrays)
    mesh = replace(demo.mesh, vertices=factor * demo.mesh.vertices)
    table = table._replace(anchors=factor * table.anchors, box=factor * table.box)
    return replace(demo, mesh=mesh, arrays=demo.arrays | surface_arrays(mesh) | table.to_arrays())


@pytest.mark.parametrize(
    ("diameter", "distance", "focal"), [(0.015, 0.25, 2000), (1.0, 2.4, 500)], ids=["15 mm", "1 m"]
)
def test_the_part_is_found_and_tracked_within_a_thirtieth_of_its_size(diameter, distance, focal):
    model, view = demo_model_of_size(diameter), viewpoint(distance)
    camera = Camera(intrinsic_matrix(focal, focal, 320, 240), 640, 480)
    tracker = Tracker(Estimator(model))
    for index in range(4):
        on_table = standing(model.mesh, 0.03 * index * diameter, turn=0.6 + 0.03 * index)
        rgb, depth = photo([(model.mesh, on_table)], view, camera)
        (found,) = tracker.update(rgb, camera, depth, index / 30)
        metres, radians = pose_error(model, found.pose, view @ on_table)
        assert metres < diameter / 30
        assert np.degrees(radians) < 2
