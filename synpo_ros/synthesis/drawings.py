"""Bold line work, as on signs, grilles, marker boards and cables: RGBA squares."""

import cv2
import numpy as np

from synpo_ros.synthesis.textures import random_colour

_OPAQUE = 255


def _inks(rng: np.random.Generator) -> list[list[float]]:
    """A light one and a dark one, in either order."""
    tint = rng.random() ** 2
    light = (1 - tint) * rng.uniform(0.6, 1) + tint * random_colour(rng)
    dark = random_colour(rng) * rng.uniform(0.05, 0.4)
    return [[*(255 * ink).tolist(), _OPAQUE] for ink in rng.permutation([light, dark])]


def _stroke(rng: np.random.Generator, picture: np.ndarray, ink: list[float]) -> None:
    side, width = len(picture), int(rng.integers(2, 9))
    corners = rng.integers(width, side - width, (int(rng.integers(2, 5)), 2), np.int32)
    first, second = (tuple(corner) for corner in corners[:2].tolist())
    match rng.integers(3):
        case 0:
            cv2.polylines(picture, [corners], False, ink, width, cv2.LINE_AA)
        case 1:
            cv2.rectangle(picture, first, second, ink, width)
        case _:
            axes, (turn, end) = rng.integers(6, side // 2, 2).tolist(), rng.uniform(90, 450, 2)
            cv2.ellipse(picture, first, axes, turn, 0, end, ink, width, cv2.LINE_AA)


def random_wires(rng: np.random.Generator, side: int) -> np.ndarray:
    """A few strokes on nothing."""
    picture, ink = np.zeros((side, side, 4), np.uint8), _inks(rng)[0]
    for _ in range(rng.integers(1, 4)):
        _stroke(rng, picture, ink)
    return picture


def random_panel(rng: np.random.Generator, side: int) -> np.ndarray:
    """Rows and columns of boxes or discs, each perhaps with a mark in it."""
    paper, ink = _inks(rng)
    counts, is_round = rng.integers(1, 5, 2), rng.random() < 0.25
    picture, cell = np.full((side, side, 4), paper, np.uint8), side / counts
    half, marks = cell / 2 - rng.uniform(0.05, 0.2) * cell.min(), rng.integers(5)
    for place in np.ndindex(*counts):
        middle = (np.array(place) + 0.5) * cell
        if is_round:
            box = middle.tolist(), (2 * half).tolist(), 0.0
            cv2.ellipse(picture, box, ink, cv2.FILLED, cv2.LINE_AA)
        else:
            cv2.rectangle(picture, *_corners(middle, half), ink, cv2.FILLED)
        for shift, size in rng.uniform((-0.4, 0.08), (0.4, 0.3), (marks, 2, 2)).swapaxes(1, 2):
            cv2.rectangle(picture, *_corners(middle + shift * half, size * half), paper, cv2.FILLED)
    for _ in range(rng.integers(3) * rng.integers(2)):
        _stroke(rng, picture, paper)
    return picture


def _corners(middle: np.ndarray, half: np.ndarray) -> tuple[list[int], list[int]]:
    return (middle - half).astype(int).tolist(), (middle + half).astype(int).tolist()
