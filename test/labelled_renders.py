"""Rendered data sets of the demo part in the BOP layout."""

from scenery import demo_model, photo, standing, viewpoint

from synpo_ros.datasets.bop import Label
from synpo_ros.datasets.bop_writer import BopWriter


def write_turning_part(folder, camera, turns, object_id=1, distance=0.4):
    """One frame for each of the part's `turns` on a table, in radians. Returns the scene."""
    model, view = demo_model(), viewpoint(distance)
    with BopWriter(folder) as writer:
        writer.write_objects({object_id: (model.name, model.mesh, model.symmetry)})
        for number, turn in enumerate(turns):
            on_table = standing(model.mesh, 0.03, turn=turn)
            rgb, depth = photo([(model.mesh, on_table)], view, camera)
            writer.write_frame(number, rgb, camera, depth, [Label(object_id, view @ on_table)])
    return folder / "train" / "000000"
