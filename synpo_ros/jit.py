"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Every fast-math licence except the two that assume away NaN and infinity, which real depth has.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    compiler = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compiler(function))


def helper(function: Function) -> Function:
    """For a small function of an inner loop that makes no array and is called only by kernels.

    It is compiled into its callers, without the reference counting that would outweigh its work.
    """
    inlined: dict[str, Any] = {"forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(fastmath=_FAST_MATH, error_model="numpy", **inlined)(function))
