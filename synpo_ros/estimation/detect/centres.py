"""Runs the finder over a frame: where the object's centre could be, from colour alone."""

import itertools
import math

import numpy as np

from synpo_ros.estimation.common.cells import SMALLEST_SPAN, padded, run_network
from synpo_ros.estimation.common.frame import LEVEL_RATIO, Frame
from synpo_ros.jit import kernel
from synpo_ros.networks.runtime import Runner
from synpo_ros.networks.scales import FINDER_CELL, FINDER_GAIN, FINDER_SPAN, FINDER_SPANS

_LEAST_LOGIT, _LIKELY_LOGIT = -3.5, -1.0
_USUAL_ANGLE = 0.3  # radians that the object spans
# Beyond the likely centres, this many others are worth a close-up.
_LONG_SHOTS = 12
# Two peaks are one if they are this near, in spans, and their spans are within this factor.
_SAME_PLACE, _SAME_SIZE = 0.15, 1.35


@kernel
def _peaks(output: np.ndarray, rows: int, columns: int, intrinsics: np.ndarray) -> np.ndarray:
    """(N, 4) for each local maximum: the ray's x and y, the span as an angle, and the logit."""
    peaks, count = np.empty((rows * columns, 4)), 0
    for row, column in np.ndindex(rows, columns):
        logit = output[0, row, column]
        if not logit > _LEAST_LOGIT:
            continue
        if logit < output[0, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].max():
            continue
        x = (column + output[1, row, column] / FINDER_GAIN) * FINDER_CELL
        y = (row + output[2, row, column] / FINDER_GAIN) * FINDER_CELL
        span = FINDER_SPAN * math.exp(min(max(output[3, row, column] / FINDER_GAIN, -1), 1))
        peaks[count, 0] = (x - intrinsics[2]) / intrinsics[0]
        peaks[count, 1] = (y - intrinsics[3]) / intrinsics[1]
        peaks[count, 2], peaks[count, 3] = span / intrinsics[0], logit
        count += 1
    return peaks[:count]


@kernel
def _thinned(peaks: np.ndarray, most: int) -> np.ndarray:
    """Of peaks sorted best first, the distinct likely ones and a few more."""
    kept, count, long_shots = np.empty((most, 4)), 0, 0
    for x, y, span, logit in peaks:
        for other in kept[:count]:
            is_near = math.hypot(x - other[0], y - other[1]) < _SAME_PLACE * other[2]
            if is_near and 1 / _SAME_SIZE < span / other[2] < _SAME_SIZE:
                break
        else:
            kept[count] = x, y, span, logit
            count, long_shots = count + 1, long_shots + int(logit < _LIKELY_LOGIT)
            if count == most or long_shots == _LONG_SHOTS:
                break
    return kept[:count]


def find_centres(frame: Frame, finder: Runner, diameter: float) -> np.ndarray:
    """(N, 3) in the optical frame, the likeliest first."""
    least = max(frame.camera.fx * diameter / frame.settings.max_distance, SMALLEST_SPAN)
    found = [np.zeros((0, 4))]
    first = int(math.log(least / FINDER_SPANS[0], LEVEL_RATIO))
    # One pass covers an octave. Small levels cost so little that each size gets a second opinion.
    for index in itertools.chain([first], itertools.count(first + 2)):
        if min(frame.rgb.shape[:2]) / LEVEL_RATIO**index < FINDER_SPANS[0]:
            break
        level = frame.level(index)
        output = run_network(finder, padded(level.channels), 5, FINDER_CELL)[0]
        rows, columns = (-(-side // FINDER_CELL) for side in level.channels.shape[1:])
        found.append(_peaks(output, rows, columns, level.camera.intrinsics))
    peaks = np.concatenate(found)
    # A frame has far more places for something small to match by chance.
    peaks[:, 3] += 2 * np.log(np.minimum(peaks[:, 2] / _USUAL_ANGLE, 1))
    peaks = peaks[frame.in_reach(_centres(peaks, diameter), diameter)]
    most = 2 * frame.settings.max_instances + _LONG_SHOTS
    return _centres(_thinned(peaks[np.argsort(-peaks[:, 3], kind="stable")], most), diameter)


def _centres(peaks: np.ndarray, diameter: float) -> np.ndarray:
    return np.column_stack([peaks[:, :2], np.ones(len(peaks))]) * (diameter / peaks[:, 2:3])
