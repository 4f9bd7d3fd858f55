"""Reading within a limit, and writing without losing what was there."""

import contextlib
import io
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from synpo_ros.errors import SynpoError

PathLike = str | os.PathLike[str]


def one_line(error: BaseException, limit: int = 160) -> str:
    """A library's complaint, fit to quote in a `SynpoError`."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())[:limit]


def check_readable(path: PathLike, what: str, max_bytes: int) -> None:
    """Refuse a `what` ("mesh", "model"...) that is missing, empty, too large or not a file."""
    file = Path(path)
    try:
        size, is_file = file.stat().st_size, file.is_file()
    except (OSError, ValueError) as error:
        raise SynpoError(f"cannot read the {what} {path}: {one_line(error)}") from error
    if not is_file:
        raise SynpoError(f"the {what} {path} is not a file")
    if size == 0:
        raise SynpoError(f"the {what} {path} is empty")
    if size > max_bytes:
        raise SynpoError(
            f"the {what} {path} is {size / 2**20:,.1f} MB; the limit is {max_bytes / 2**20:,.0f} MB"
        )


def read_bytes(path: PathLike, what: str, max_bytes: int) -> bytes:
    check_readable(path, what, max_bytes)
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SynpoError(f"cannot read the {what} {path}: {one_line(error)}") from error


def read_text(path: PathLike, what: str, max_bytes: int) -> str:
    return decode_text(read_bytes(path, what, max_bytes))


def decode_text(data: bytes) -> str:
    """UTF-8. Other bytes become U+FFFD, which is harmless in a comment and an error in a number."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()


def check_writable(path: PathLike) -> None:
    """Refuse now, rather than after long work, a path that `write_atomically` would refuse."""
    target = Path(os.path.realpath(path))
    if os.path.lexists(target) and not target.is_file():
        raise SynpoError(f"cannot write {path}: it is a folder or a device, not a file")
    folder = next(parent for parent in target.parents if os.path.lexists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise SynpoError(f"cannot write {path}: {folder} is not a writable folder")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block ends well. Folders are made."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    # The suffix stays because some writers choose their format by it.
    temporary = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise SynpoError(f"cannot write {path}: {one_line(error)}") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_atomically(path: PathLike, data: bytes) -> None:
    """Afterwards `path` holds either all of `data` or what it held before."""
    with replacing(path) as temporary:
        temporary.write_bytes(data)
