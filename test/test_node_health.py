"""What the pose node reports about itself, on a clock that the tests turn."""

from types import SimpleNamespace

import numpy as np
import pytest

from synpo_ros.ros.health import Health, blank_reason

MISALIGNED = "depth is 14 px off the colour image: align it"


@pytest.fixture
def node():
    made = SimpleNamespace(now=100.0, warnings=[], infos=[])
    logger = SimpleNamespace(warning=made.warnings.append, info=made.infos.append)
    made.health = Health(logger, lambda: made.now)

    def status(after=1.0, trouble=None):
        made.now += after
        return made.health.report([], trouble)[:2]

    made.status = status
    return made


@pytest.fixture
def ready(node):
    with node.health.working(warming_up=True):
        pass
    return node


def test_the_node_is_not_ok_until_it_is_warm(node):
    assert node.status() == ("WARN", "warming up")
    with node.health.working(warming_up=True):
        assert node.status(after=60) == ("WARN", "warming up")
        level, message = node.status(after=600)
        assert level == "ERROR" and "warming up for 660 s" in message
    assert node.status() == ("OK", "waiting")


def test_a_stalled_frame_is_an_error_until_it_ends(ready):
    with ready.health.working():
        assert ready.status(after=2)[0] == "OK"
        for seconds in (6, 10):
            level, message = ready.status(after=4)
            assert level == "ERROR" and f"one frame for {seconds} s" in message
        ready.health.answered(10.0, 1)
    assert ready.status() == ("OK", "answering frames")
    assert len(ready.warnings) == len(ready.infos) == 1


def test_a_camera_warning_is_reported_while_it_lasts_and_logged_once(ready):
    for pixels in range(10, 20):
        sentence = MISALIGNED.replace("14", str(pixels))
        ready.health.answered(0.03, 0, sentence)
        assert ready.status() == ("WARN", sentence)
    assert ready.status() == ("WARN", sentence)  # as between two looks
    assert ready.warnings == [MISALIGNED.replace("14", "10")] and not ready.infos
    ready.health.answered(0.03, 1)
    assert ready.status(after=31) == ("OK", "answering frames")
    ready.health.answered(0.03, 0, MISALIGNED)
    assert ready.warnings[1:] == [MISALIGNED]


def test_a_good_frame_does_not_hide_the_refused_ones_before_it(ready):
    ready.health.refused("the image is damaged")
    assert ready.status() == ("ERROR", "the image is damaged")
    ready.health.refused("the image is damaged")
    ready.health.answered(0.03, 1)
    assert ready.status() == ("WARN", "the image is damaged")
    ready.health.answered(0.03, 1)
    assert ready.status() == ("OK", "answering frames")


def test_a_silent_camera_comes_before_an_older_warning(ready):
    ready.health.answered(0.03, 0, MISALIGNED)
    ready.status()
    assert ready.status(trouble="/rgb/image is silent") == ("ERROR", "/rgb/image is silent")


@pytest.mark.parametrize("nothing", [0, np.nan, np.inf, -np.inf])
def test_blank_images_are_named(nothing):
    rgb, depth = np.full((48, 64, 3), 90, np.uint8), np.full((48, 64), nothing, np.float32)
    assert "depth image" in blank_reason(rgb, depth)
    depth[:16] = 0.8
    assert blank_reason(rgb, depth) is blank_reason(rgb, None) is None
    assert "black" in blank_reason(rgb * 0, depth)
