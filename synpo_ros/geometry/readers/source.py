"""A mesh file, the side files that it names, and the limits on them."""

import contextlib
import ctypes
import io
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from synpo_ros.errors import SynpoError
from synpo_ros.files import one_line, read_bytes

MAX_FACES = 5_000_000
MAX_NODES = 200_000  # of a scene graph, counting each instance
MAX_MESH_BYTES = 512 * 2**20
MAX_TEXTURE_SIDE = 2048
NO_SURFACE = "has lines or points, which have no surface and are left out"
_STDOUT_LOCK = threading.Lock()

log = logging.getLogger(__name__)


class MeshSource:
    """Gives a reader its bytes and textures, and words its warnings and refusals."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._warned: set[str] = set()
        self._textures: dict[str, np.ndarray | None] = {}

    def read(self) -> bytes:
        return read_bytes(self.path, "mesh", MAX_MESH_BYTES)

    def warn(self, problem: str) -> None:
        """Log the file's name followed by `problem`, once."""
        if problem not in self._warned:
            self._warned.add(problem)
            log.warning("%s %s", self.path, problem)

    def unsupported(self, feature: str, remedy: str = "export it without") -> SynpoError:
        return SynpoError(f"{self.path} uses {feature}, which is not supported: {remedy}")

    def check_face_count(self, count: int) -> None:
        if count > MAX_FACES:
            raise SynpoError(
                f"{self.path} has {count:,} faces or more; the limit is {MAX_FACES:,}: "
                "export it coarser"
            )

    def find(self, name: str, folder: Path | None = None) -> Path | None:
        """The side file `name`, relative to `folder`, if it is in the mesh's folder or below.

        Exporters often write paths of their own machine, in any letter case, so a file of that
        name beside the mesh will also do.
        """
        root = Path(os.path.abspath(self.path.parent))
        path = Path(os.path.normpath((folder or root) / name.strip('" ').replace("\\", "/")))
        if path.is_relative_to(root) and os.path.isfile(path):
            return path
        beside = sorted(root.iterdir(), key=lambda file: file.name != path.name)
        return next((f for f in beside if f.name.lower() == path.name.lower()), None)

    def side_file(self, name: str, what: str) -> bytes:
        """A side file without which the shape is incomplete."""
        path = self.find(name)
        if path is None:
            raise SynpoError(f"{self.path} needs the {what} {name!r}, which is not beside it")
        return read_bytes(path, what, MAX_MESH_BYTES)

    def texture(
        self, name: str, data: bytes | None = None, folder: Path | None = None
    ) -> np.ndarray | None:
        """The RGB image in the side file `name`, or in `data`. None comes with a warning."""
        key = f"{folder}/{name}"
        if key not in self._textures:
            self._textures[key] = None
            try:
                if data is None:
                    if (path := self.find(name, folder)) is None:
                        raise FileNotFoundError("it is not beside the mesh")
                    data = read_bytes(path, "texture", MAX_MESH_BYTES)
                self._textures[key] = _decode_texture(data)
            except Exception as error:  # the decoders raise whatever they happen to trip over
                self.warn(f"loses the colours of its texture {name!r}: {one_line(error)}")
        return self._textures[key]


def _decode_texture(data: bytes) -> np.ndarray:
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(io.BytesIO(data))
    except UnidentifiedImageError:
        raise ValueError("it is not a PNG, JPEG or other common image") from None
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
        pixels = np.dstack([(np.array(image) >> 8).astype(np.uint8)] * 3)
    else:
        pixels = np.array(image.convert("RGBA" if image.mode == "P" else "RGB"))[..., :3]
    size = np.minimum(image.size, MAX_TEXTURE_SIDE).tolist()
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


@contextlib.contextmanager
def silenced_stdout() -> Iterator[None]:
    """Discard what native libraries print, since stdout may be carrying JSON."""
    with _STDOUT_LOCK, open(os.devnull, "wb") as nowhere:
        stdout = os.dup(1)
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)  # or C would print its buffer later
            os.dup2(stdout, 1)
            os.close(stdout)
