"""A cache that the data workers share, for renders that any of them may need again."""

import mmap
import pickle
import struct
import zlib
from collections.abc import Callable
from typing import TypeVar

Item = TypeVar("Item")

_HEADER = struct.Struct("QQ")  # an entry's length and checksum


def shared_cache(make: Callable[[int], Item], slots: int, slot_bytes: int) -> Callable[[int], Item]:
    """`make`, remembered across the processes that are forked after this call.

    Item n takes the place of item n - `slots`. One whose pickle outgrows a slot is not kept.
    """
    memory = mmap.mmap(-1, slots * slot_bytes)

    def cached(number: int) -> Item:
        header = number % slots * slot_bytes
        start, key = header + _HEADER.size, zlib.crc32(b"%d" % number)
        length, checksum = _HEADER.unpack_from(memory, header)
        data = memory[start : start + length]
        # The checksum fails for another item, and for one that a worker is still writing.
        if data and zlib.crc32(data, key) == checksum:
            return pickle.loads(data)
        item = make(number)
        data = pickle.dumps(item)
        if _HEADER.size + len(data) <= slot_bytes:
            entry = _HEADER.pack(len(data), zlib.crc32(data, key)) + data
            memory[header : header + len(entry)] = entry
        return item

    return cached
