"""Runs the finder over a frame: where the object's centre could be, from colour alone."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.cells import SMALLEST_SPAN, padded, run_network
from synpo_ros.estimation.common.frame import LEVEL_RATIO, Frame
from synpo_ros.estimation.common.frame_arrays import back_project
from synpo_ros.jit import kernel
from synpo_ros.networks.runtime import Runner
from synpo_ros.networks.scales import FINDER_CELL, FINDER_GAIN, FINDER_SPAN, FINDER_SPANS

_LEAST_LOGIT, _LIKELY_LOGIT = -3.5, -1.0
_USUAL_ANGLE = 0.3  # radians that the object spans
# Beyond the likely centres, this many others are worth a close-up.
_UNLIKELY_PEAKS = 12
# Two peaks are one if they are this near, in spans, and their spans are within this factor.
_SAME_PLACE, _SAME_SIZE = 0.15, 1.35


class Peaks(NamedTuple):
    """Local maxima of the finder's heat map.

    Attributes:
        rays: (N, 3), the point at depth 1 on the line of sight to the object's centre.
        spans: (N,), the angle that the object's diameter spans.
        logits: (N,), of the object being there.
    """

    rays: np.ndarray
    spans: np.ndarray
    logits: np.ndarray

    def select(self, which: np.ndarray) -> "Peaks":
        return Peaks(*(column[which] for column in self))

    def centres(self, diameter: float) -> np.ndarray:
        return self.rays * (diameter / self.spans[:, None])


_NO_PEAKS = Peaks(np.zeros((0, 3)), np.zeros(0), np.zeros(0))


@kernel
def _find_peaks(output: np.ndarray, rows: int, columns: int, intrinsics: np.ndarray) -> Peaks:
    heat, across, down, log_span = output[0], output[1], output[2], output[3]
    most, count = rows * columns, 0
    rays, spans, logits = np.empty((most, 3)), np.empty(most), np.empty(most)
    for row, column in np.ndindex(rows, columns):
        logit = heat[row, column]
        if not logit > _LEAST_LOGIT:
            continue
        if logit < heat[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].max():
            continue
        x = (column + across[row, column] / FINDER_GAIN) * FINDER_CELL
        y = (row + down[row, column] / FINDER_GAIN) * FINDER_CELL
        span = FINDER_SPAN * math.exp(min(max(log_span[row, column] / FINDER_GAIN, -1), 1))
        rays[count, 0], rays[count, 1], rays[count, 2] = back_project(intrinsics, x, y, 1.0)
        spans[count], logits[count] = span / intrinsics[0], logit
        count += 1
    return Peaks(rays[:count], spans[:count], logits[:count])


@kernel
def _suppress_non_maxima(peaks: Peaks, most: int) -> np.ndarray:
    """Of peaks sorted best first, the indices of the distinct likely ones and of a few more."""
    rays, spans, logits = peaks
    kept, count, unlikely = np.empty(most, np.int64), 0, 0
    for i in range(len(logits)):
        for other in kept[:count]:
            apart = math.hypot(rays[i, 0] - rays[other, 0], rays[i, 1] - rays[other, 1])
            is_near = apart < _SAME_PLACE * spans[other]
            if is_near and 1 / _SAME_SIZE < spans[i] / spans[other] < _SAME_SIZE:
                break
        else:
            kept[count] = i
            count, unlikely = count + 1, unlikely + int(logits[i] < _LIKELY_LOGIT)
            if count == most or unlikely == _UNLIKELY_PEAKS:
                break
    return kept[:count]


def find_centres(frame: Frame, finder: Runner, diameter: float) -> np.ndarray:
    """(N, 3) likely centres of the object in the optical frame, the likeliest first."""
    least = max(frame.camera.fx * diameter / frame.settings.max_distance, SMALLEST_SPAN)
    found = [_NO_PEAKS]
    first = int(math.log(least / FINDER_SPANS[0], LEVEL_RATIO))
    # One pass covers an octave. Small levels cost so little that each size is covered twice.
    for index in itertools.chain([first], itertools.count(first + 2)):
        if min(frame.rgb.shape[:2]) / LEVEL_RATIO**index < FINDER_SPANS[0]:
            break
        level = frame.level(index)
        output = run_network(finder, padded(level.channels), 5, FINDER_CELL)[0]
        rows, columns = (-(-side // FINDER_CELL) for side in level.channels.shape[1:])
        found.append(_find_peaks(output, rows, columns, level.camera.intrinsics))
    rays, spans, logits = map(np.concatenate, zip(*found, strict=True))
    # A frame has far more places for something small to match by chance.
    peaks = Peaks(rays, spans, logits + 2 * np.log(np.minimum(spans / _USUAL_ANGLE, 1)))
    peaks = peaks.select(frame.in_reach(peaks.centres(diameter), diameter))
    peaks = peaks.select(np.argsort(-peaks.logits, kind="stable"))
    most = 2 * frame.settings.max_instances + _UNLIKELY_PEAKS
    return peaks.select(_suppress_non_maxima(peaks, most)).centres(diameter)
