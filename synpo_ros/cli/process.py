"""How a command behaves as a process: when it is told to stop, and when it cannot print."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

from synpo_ros.errors import SynpoError
from synpo_ros.files import one_line


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind as Ctrl-C does, so that no partial file stays behind."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if hasattr(signal, "SIGCHLD"):  # torch would report each data worker that stops with us
            signal.signal(signal.SIGCHLD, lambda *_: None)
        # A signal often comes twice, to the process and to its group. The second lets it clean up.
        if not isinstance(sys.exc_info()[1], SystemExit):
            sys.exit(128 + number)

    named = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
    numbers = [n for n in named if signal.getsignal(n) == signal.SIG_DFL]  # nohup ignores SIGHUP
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:  # any other error, such as a dead data worker, only follows from it
            sys.exit(128 + received[0])


@contextmanager
def checked_stdout() -> Iterator[None]:
    """Escape what stdout cannot encode, and raise `SynpoError` if it cannot be written."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        yield
        return
    sys.stdout.reconfigure(errors="backslashreplace")
    with redirect_stdout(cast(TextIO, _CheckedStream(sys.stdout))) as stream:
        try:
            yield
        finally:
            stream.flush()


class _CheckedStream:
    """An `OSError` from `print` would be blamed on whichever file is being written at the time."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._reporting():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._reporting():
            self._stream.flush()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes once more as it exits, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if isinstance(error, BrokenPipeError):  # a reader such as `head` has had enough
                sys.exit(1)
            raise SynpoError(f"cannot write to standard output: {one_line(error)}") from error
