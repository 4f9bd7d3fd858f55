import threading
from dataclasses import replace

import numpy as np
import pytest
from scenery import CAMERA, demo_model, photo, standing

from synpo_ros import Estimator, SynpoError
from synpo_ros.threads import is_one_of_several, side_by_side


def test_jobs_run_at_once_and_come_back_in_order():
    both = threading.Barrier(2, timeout=20)

    def work(number):
        both.wait()
        return number, is_one_of_several()

    assert side_by_side(work, range(6), 2) == [(number, True) for number in range(6)]
    assert not is_one_of_several()


def test_jobs_within_jobs_keep_to_their_thread():
    def threads_used(_):
        return {threading.get_ident(), *side_by_side(lambda _: threading.get_ident(), range(9), 2)}

    assert [len(used) for used in side_by_side(threads_used, range(4), 2)] == [1] * 4


@pytest.mark.parametrize("on_caller", [True, False])
def test_an_error_on_either_thread_reaches_the_caller(on_caller):
    caller, both = threading.get_ident(), threading.Barrier(2, timeout=20)

    def work(_):
        both.wait()
        if (threading.get_ident() == caller) == on_caller:
            raise SynpoError("no depth")

    with pytest.raises(SynpoError, match="no depth"):
        side_by_side(work, range(2), 2)
    assert not is_one_of_several()


def test_poses_do_not_depend_on_the_number_of_threads():
    mesh = demo_model().mesh
    rgb, depth = photo([(mesh, standing(mesh, x)) for x in (-0.1, 0.1)], noise=0)
    models = [replace(demo_model(), name=name) for name in "abc"]
    for names in ["a"], None:
        one, three = (
            Estimator(models, threads=threads, min_score=0.1).estimate(rgb, CAMERA, depth, names)
            for threads in (1, 3)
        )
        assert len(one) == 2
        assert np.array_equal([x.pose for x in one], [x.pose for x in three])
