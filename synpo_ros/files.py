"""Reading within a limit, and writing without losing what was there.

One rule decides what may be replaced: never a file that the run reads, nor one of another kind.
"""

import contextlib
import io
import os
import re
import secrets
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from synpo_ros.errors import SynpoError

PathLike = str | os.PathLike[str]


class FileKind(NamedTuple):
    """What an output is, and how an earlier one is recognised.

    Attributes:
        suffixes: Of its usual names. There are none where the writer itself insists on a suffix.
        start: A pattern for its first bytes, whatever its name.
    """

    name: str
    suffixes: tuple[str, ...] = ()
    start: bytes = b""


MODEL = FileKind("a model", (".synpo",), rb"PK\x03\x04.{26}(arrays|mesh)/")
PICTURE = FileKind("a picture or a video")
POSES = FileKind("a file of poses", (), rb'\{\s*"frame"|frame,stamp,')
RESULTS = FileKind("a BOP results file", (".csv",), rb"scene_id, ?im_id,")
REPORT = FileKind("an HTML report", (".html", ".htm"), rb"<!doctype html>")
PARTIAL_PREFIX = ".partial-"

_JSON_OR_TABLE = re.compile(rb'(\xef\xbb\xbf)?\s*([\[{]|[\w ".+-]+[,;\t])')
# For the command that is running, whether each file that it is to replace has been opened.
_runs: list[dict[Hashable, bool]] = []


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


def check_outputs(
    outputs: Iterable[tuple[PathLike | None, FileKind]], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuse, before any work, outputs that would replace an input or a file of another kind.

    Inside `guarded_run`, an output is also refused from the moment that anything opens it.

    Args:
        inputs: Files that the run reads, and folders of which it may read any file.
    """
    sources = {_identity(path) for path in inputs if path is not None}
    for path, kind in outputs:
        if path is None:
            continue
        check_writable(path)
        identity, target = _identity(path), Path(os.path.realpath(path))
        folders = target.parents if target.exists() else ()
        if not sources.isdisjoint([identity, *map(_identity, folders)]):
            raise _in_use(path)
        sources.add(identity)
        if not target.exists():
            continue
        if not _is_of_kind(target, kind):
            raise SynpoError(
                f"{path} exists and is not {kind.name}: choose another name, or delete it first"
            )
        if _runs:
            _watch_opening()
            _runs[-1][identity] = False


def check_output_folders(folders: Sequence[Path], inputs: Iterable[PathLike | None]) -> None:
    """Refuse inputs that lie in `folders`, where the run writes files under names of its own."""
    for folder in folders:
        check_writable(folder / PARTIAL_PREFIX)
    written = set(map(_identity, folders))
    for path in filter(None, inputs):
        if not written.isdisjoint(map(_identity, Path(os.path.realpath(path)).parents)):
            raise SynpoError(f"the input {path} lies where the output goes: choose another folder")


@contextlib.contextmanager
def guarded_run() -> Iterator[None]:
    """The span of one command. Outside it nothing is kept, so programs may save what they read."""
    _runs.append({})
    try:
        yield
    finally:
        _runs.pop()


def check_writable(path: PathLike) -> None:
    """Refuse now, rather than after long work, a path that `write_atomically` would refuse."""
    target = Path(os.path.realpath(path))
    if os.path.lexists(target) and not os.path.isfile(target):
        raise SynpoError(f"cannot write {path}: it is a folder or a device, not a file")
    folder = next(parent for parent in target.parents if os.path.lexists(parent))
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK | os.X_OK):
        raise SynpoError(f"cannot write {path}: {folder} is not a writable folder")
    if _runs and _runs[-1].get(_identity(target)):
        raise _in_use(path)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block ends well. Folders are made."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    # The suffix stays because some writers choose their format by it.
    temporary = target.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        earlier = target.stat() if target.exists() else None
        if earlier:
            temporary.touch(0o600)  # the earlier file may be private
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        if earlier:
            _copy_permissions(earlier, temporary)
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


def _copy_permissions(earlier: os.stat_result, path: Path) -> None:
    # Only root may give a file away, and some file systems have no owners or modes.
    for owner in (-1, earlier.st_uid) if hasattr(os, "chown") else ():
        with contextlib.suppress(OSError):
            os.chown(path, owner, earlier.st_gid)
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IMODE(earlier.st_mode))


def _in_use(path: PathLike) -> SynpoError:
    return SynpoError(f"{path} is already an input or an output: choose another name")


def _identity(path: PathLike) -> Hashable:
    """The same for every name of one file, through links or a file system that ignores case."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_of_kind(path: Path, kind: FileKind) -> bool:
    """A file is what its name says, unless its contents say otherwise. An empty one is anything."""
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError as error:
        raise SynpoError(f"cannot tell what {path} holds: {one_line(error)}") from error
    if not start or (kind.start and re.match(kind.start, start, re.DOTALL)):
        return True
    is_named_so = not kind.suffixes or path.suffix.lower() in kind.suffixes
    return is_named_so and not _JSON_OR_TABLE.match(start) and not _is_depth_image(path)


def _is_depth_image(path: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return image.mode.startswith(("I", "F"))
    except Exception:  # the decoders raise whatever they happen to trip over
        return False


@cache
def _watch_opening() -> None:
    """Libraries open side files, such as a mesh's textures, by themselves. Python reports each."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _runs and isinstance(arguments[0], (str, bytes, os.PathLike)):
            identity = _identity(os.fsdecode(arguments[0]))
            if identity in _runs[-1]:
                _runs[-1][identity] = True

    sys.addaudithook(note)
