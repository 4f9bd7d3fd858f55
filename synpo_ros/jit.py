"""How every numba kernel is compiled."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., object])

# Every fast-math licence except the two that assume away NaN and infinity, which real depth has.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """The digest of a loaded module's file, and the modules of its package that it imports."""
    text = Path(inspect.getfile(sys.modules[module])).read_bytes()
    package = module.partition(".")[0].encode()
    imported = re.findall(rb"^from (%b\.[\w.]+) import" % package, text, re.MULTILINE)
    return hashlib.sha256(text).digest(), [name.decode() for name in imported]


@cache
def _digest(module: str) -> bytes:
    """Of a module's source and of all the source that it imports from its package."""
    own, imported = _source(module)
    return hashlib.sha256(own + b"".join(map(_digest, imported))).digest()


class _Cache(FunctionCache):
    """Compiled code holds the helpers and constants of other files, which numba does not watch."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest(function.__module__)

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except (AttributeError, ImportError):  # the index names a class that has since moved
            self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):  # a full disk only costs the next process its compile time
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    compiled: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    # With no folder to write to, numba raises this, and each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """For a small function of an inner loop that makes no array and is called only by kernels.

    It is compiled into its callers, without the reference counting that would outweigh its work.
    """
    inlined: dict[str, Any] = {"forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(fastmath=_FAST_MATH, error_model="numpy", **inlined)(function))
