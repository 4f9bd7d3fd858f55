"""Tunes the C allocator for loops that take and free the same large arrays again and again."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Or glibc hands each large array back to the kernel, and faults its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that glibc accepts
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
