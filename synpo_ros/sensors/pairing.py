"""Pairing colour and depth messages by their stamps."""

from collections import deque
from itertools import pairwise
from typing import Any

from synpo_ros.sensors.image_messages import stamp_nanoseconds

MAX_SKEW = 0.02  # seconds
_KEPT = 8


class _Stream:
    """The messages of one topic that still wait for a partner."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[int, Any]] = deque(maxlen=_KEPT)
        self.stamps: deque[int] = deque(maxlen=_KEPT)

    def add(self, message: Any) -> int:
        stamp = stamp_nanoseconds(message)
        if self.stamps and stamp < self.stamps[-1]:  # a bag looped, or the driver restarted
            self.waiting.clear()
            self.stamps.clear()
        self.waiting.append((stamp, message))
        self.stamps.append(stamp)
        return stamp

    def periods(self) -> list[int]:
        return [later - earlier for earlier, later in pairwise(self.stamps) if later > earlier]


class Pairer:
    """Pairs two streams of stamped messages as they arrive, without waiting for later ones.

    Args:
        max_skew: The most seconds by which the stamps of a pair may differ.
    """

    def __init__(self, max_skew: float = MAX_SKEW) -> None:
        self.max_skew = max_skew
        self._colour, self._depth = _Stream(), _Stream()

    def add_colour(self, message: Any) -> tuple[Any, Any] | None:
        """Return (colour, depth) if this message completes a pair, and then drop older ones."""
        return self._pair(self._colour.add(message), self._colour, self._depth)

    def add_depth(self, message: Any) -> tuple[Any, Any] | None:
        """Add a depth message, with the same result as `add_colour`."""
        return self._pair(self._depth.add(message), self._depth, self._colour)

    def _pair(self, stamp: int, own: _Stream, other: _Stream) -> tuple[Any, Any] | None:
        if not other.waiting:
            return None
        skews = [abs(stamp - waiting) for waiting, _ in other.waiting]
        nearest = min(reversed(range(len(skews))), key=skews.__getitem__)
        # Beyond half a period, a message that is still on its way would be the better partner.
        halves = [0.55 * period for period in own.periods() + other.periods()]
        if skews[nearest] > min([self.max_skew * 1e9, *halves]):
            return None
        for _ in range(nearest):
            other.waiting.popleft()
        pair = own.waiting.pop()[1], other.waiting.popleft()[1]
        own.waiting.clear()
        return pair if own is self._colour else (pair[1], pair[0])
