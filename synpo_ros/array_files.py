"""NumPy's NPY and NPZ files, read without running pickled code."""

import io
import zipfile
from pathlib import Path

import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.files import PathLike, one_line, read_bytes

ARRAY_SUFFIXES = (".npy", ".npz")


def read_arrays(path: PathLike, what: str, max_bytes: int) -> dict[str, np.ndarray]:
    """The file's arrays by name. The only array of an NPY file has the name ""."""
    data = io.BytesIO(read_bytes(path, what, max_bytes))
    try:
        if Path(path).suffix.lower() == ".npy":
            return {"": np.lib.format.read_array(data, allow_pickle=False)}
        with zipfile.ZipFile(data) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ValueError(f"it unpacks to more than {max_bytes // 2**20} MB")
            return {
                Path(name).stem: np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except Exception as error:  # A damaged file raises many kinds of error in NumPy and zlib.
        raise SynpoError(f"cannot read the {what} {path}: {one_line(error)}") from error
