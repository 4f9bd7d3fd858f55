"""Prints the kernels that tracking a model's rendered scene needs and the warm-up did not load."""

import gc
import sys

from numba.core.registry import CPUDispatcher

from synpo_ros import Estimator, Tracker
from synpo_ros.ros.warm_up import warm_up
from synpo_ros.synthesis.table_clip import TableClip


def loaded():
    kernels = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
    return {(kernel.py_func, types) for kernel in kernels for types in kernel.signatures}


estimator = Estimator(sys.argv[1])
(model,) = estimator.models.values()
has_depth = model.settings.sensor != "rgb"
warm_up(estimator, has_depth)
clip, tracker = TableClip([model.mesh]), Tracker(estimator)
frames = [clip.images(number) for number in range(3)]
warm = loaded()
assert warm
for stamp, (rgb, millimetres) in enumerate(frames):
    assert tracker.update(rgb, clip.camera, millimetres / 1000 if has_depth else None, stamp)
print(*(function.__name__ for function, _ in loaded() - warm))
