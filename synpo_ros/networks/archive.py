"""A zip of one JSON manifest and numeric arrays: the container of models and checkpoints.

It holds no pickle. The manifest lists each array's type, shape and SHA-256, and the zip's comment
holds the manifest's own, so that damage anywhere is noticed.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, one_line, read_bytes, write_atomically

FORMAT_VERSION = 2
_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 4 * 2**20
_NUMBER_TYPES = {
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
# What zipfile, json and NumPy raise on bytes or fields that are not what they should be.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


@contextmanager
def reporting_damage(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while interpreting the file into one clear error."""
    try:
        yield
    except _DAMAGE as error:
        raise SynpoError(
            f"the {kind} {path} is cut short or altered ({one_line(error)}): copy or train it again"
        ) from error


def write_archive(
    path: PathLike,
    kind: str,
    contents: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    max_bytes: int,
    compress: bool = True,
) -> None:
    """Write atomically. The same contents always give the same bytes."""
    members, listing = {}, {}
    for name, array in arrays.items():
        if array.dtype.name not in _NUMBER_TYPES:
            raise SynpoError(f"a {kind} holds only numbers, but {name} is of type {array.dtype}")
        members[name] = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        listing[name] = [array.dtype.name, array.shape, _digest(members[name])]
    manifest = {"format": FORMAT_VERSION, "kind": kind, "contents": contents, "arrays": listing}
    members[_MANIFEST] = json.dumps(manifest, indent=1, default=_plain).encode()
    _check_size(path, kind, {name: len(data) for name, data in members.items()}, max_bytes)

    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _digest(members[_MANIFEST]).encode()
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)  # dated 1980, not now
    write_atomically(path, buffer.getvalue())


def read_archive(
    path: PathLike, kind: str, max_bytes: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The contents and arrays that were written. `max_bytes` holds packed and unpacked."""
    data = read_bytes(path, kind, max_bytes)
    if not data.startswith(b"PK"):
        raise SynpoError(f"{path} is not a {kind} that `synpo train` wrote")
    with reporting_damage(path, kind), zipfile.ZipFile(io.BytesIO(data)) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        _check_size(path, kind, sizes, max_bytes)
        if _MANIFEST not in sizes:
            raise SynpoError(f"{path} is not a {kind} that `synpo train` wrote")
        text = _unpack(archive, _MANIFEST)
        manifest = json.loads(text)
        if manifest["format"] > FORMAT_VERSION:
            raise SynpoError(
                f"the {kind} {path} has the newer format {manifest['format']}, and this version "
                f"reads up to {FORMAT_VERSION}: upgrade synpo_ros"
            )
        if _digest(text).encode() != archive.comment:
            raise ValueError("the manifest fails its checksum")
        if manifest["kind"] != kind:
            raise SynpoError(f"{path} is a {manifest['kind']!r} file, not a {kind}")
        arrays = {
            name: _read_array(archive, name, *entry) for name, entry in manifest["arrays"].items()
        }
        return manifest["contents"], arrays


def _read_array(
    archive: zipfile.ZipFile, name: str, dtype: str, shape: list[int], digest: str
) -> np.ndarray:
    data = _unpack(archive, name)
    if _digest(data) != digest or dtype not in _NUMBER_TYPES:
        raise ValueError(f"{name} fails its checksum")
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(shape).astype(dtype)


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed in an unknown way")
    with archive.open(member) as stream:
        return stream.read(member.file_size)  # a bare read() would inflate past a false size


def _check_size(path: PathLike, kind: str, sizes: Mapping[str, int], max_bytes: int) -> None:
    for part, size, limit in (
        ("", sum(sizes.values()), max_bytes),
        ("manifest of the ", sizes.get(_MANIFEST, 0), _MAX_MANIFEST_BYTES),
    ):
        if size > limit:
            raise SynpoError(
                f"the {part}{kind} {path} is {size / 2**20:.0f} MB unpacked, "
                f"over the limit of {limit / 2**20:.0f} MB"
            )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _plain(value: np.generic | np.ndarray) -> Any:
    return value.tolist()
