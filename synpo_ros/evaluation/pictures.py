"""Close-ups of the instances that a method got wrong."""

from collections.abc import Sequence

import cv2
import numpy as np

from synpo_ros.evaluation.scoring import Outcome, Scorer
from synpo_ros.rendering.overlay import contact_sheet, draw_outline, draw_text, image_window

MOST_MISSES = 48
_SIDE = 256
_LABEL, _ESTIMATE = (0, 255, 0), (255, 60, 255)


def worst_outcomes(scorer: Scorer, count: int) -> list[Outcome]:
    """The instances with wrong poses, then the most visible without a pose, then those found."""

    def badness(outcome: Outcome) -> tuple[int, float]:
        if outcome.errors is None:
            return 1, outcome.label.visibility
        return 0 if outcome.is_found else 2, outcome.error

    return sorted(scorer.total().outcomes, key=badness, reverse=True)[:count]


def describe(outcome: Outcome) -> tuple[str, str]:
    """Two captions: the instance's place in the data set, and its visibility and error."""
    frame, label = outcome.frame, outcome.label
    place = f"object {label.object_id}, scene {frame.scene_id}, image {frame.image_id}"
    verdict = "no pose"
    if outcome.errors is not None:
        verdict = f"{100 * outcome.errors.metres:.1f} cm, {outcome.errors.degrees:.0f} deg off"
    return place, f"{label.visibility:.0%} visible, {verdict}"


def close_ups(scorer: Scorer, outcomes: Sequence[Outcome]) -> list[np.ndarray]:
    """Square pictures with the label outlined in green and the estimate in magenta."""
    return [_close_up(scorer, outcome) for outcome in outcomes]


def sheet_of_misses(scorer: Scorer) -> np.ndarray:
    """The worst `MOST_MISSES` instances that were not found, or a note that there are none."""
    misses = [x for x in worst_outcomes(scorer, MOST_MISSES) if not x.is_found]
    pictures = close_ups(scorer, misses) or [np.zeros((24, _SIDE, 3), np.uint8)]
    for picture, outcome in zip(pictures, misses):
        for text, bottom in zip(describe(outcome), (0, _SIDE)):
            draw_text(picture, text, (0, bottom))
    if not misses:
        draw_text(pictures[0], "no misses", (0, 0))
    return contact_sheet(pictures, 6)


def _close_up(scorer: Scorer, outcome: Outcome) -> np.ndarray:
    rgb, camera, _ = outcome.frame.read()
    mesh = scorer.gauges[outcome.label.object_id].mesh
    outlines = [(outcome.label.pose, _LABEL)]
    if outcome.estimate is not None:
        outlines.append((outcome.estimate.pose, _ESTIMATE))
    window = image_window(mesh, [pose for pose, _ in outlines], camera)
    x, y, width, height = window or (0, 0, camera.width, camera.height)
    side = min(round(1.4 * max(width, height)), max(camera.width, camera.height))
    view = camera.cropped(x + (width - side) / 2, y + (height - side) / 2, side, side)
    view = view.resized(_SIDE, _SIDE)
    picture = cv2.warpAffine(rgb, (view.K @ np.linalg.inv(camera.K))[:2], (_SIDE, _SIDE))
    for pose, colour in outlines:
        draw_outline(picture, view, mesh, pose, colour)
    return picture
