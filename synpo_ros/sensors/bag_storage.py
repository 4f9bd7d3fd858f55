"""The messages of a rosbag2 recording, also of one that was interrupted or damaged."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synpo_ros.errors import SynpoError
from synpo_ros.extras import require
from synpo_ros.files import one_line
from synpo_ros.sensors.file_pairing import natural_order

_HOW_TO_RECOVER = {
    ".mcap": "mcap recover {} -o recovered.mcap",
    ".db3": "sqlite3 {} .recover | sqlite3 recovered.db3",
}


class Bag(contextlib.ExitStack):
    """An open recording, which is a folder or one storage file. Use it in a `with` block.

    Attributes:
        types: The message type of each topic that has messages.
        problems: A description of each part that could not be read so far.
    """

    def __init__(self, path: Path) -> None:
        require("rosbags", "reading a bag")
        super().__init__()
        self.problems: list[str] = []
        self._readers: dict[Path, Any] = {}
        if path.suffix == ".bag":
            raise SynpoError(f"{path} is a ROS 1 bag: convert it with rosbags-convert")
        self._open(path)
        files = [file for file in path.glob("*") if file.suffix in _HOW_TO_RECOVER]
        if files and not self._readers:
            # A recorder that is killed writes no metadata.yaml, but each file describes itself.
            self.problems.clear()
            for file in sorted(files, key=natural_order):
                self._open(file)
        for journal in (Path(f"{file}-wal") for file in files or [path]):
            # The reader ignores SQLite's write-ahead log, which holds the last messages.
            if journal.is_file() and journal.stat().st_size:
                merge = f"sqlite3 {journal.with_suffix('.db3')} 'PRAGMA wal_checkpoint'"
                self.problems.insert(0, f"messages were left in {journal}: run `{merge}`")
        if not self._readers:
            raise SynpoError(self.problems[0])
        self.types: dict[str, str] = {
            name: topic.msgtype
            for reader in self._readers.values()
            for name, topic in reader.topics.items()
            if topic.msgcount
        }

    def messages(self, *topics: str | None) -> Iterator[tuple[str, Any]]:
        """Yield the topic and the content of every readable message on these topics."""
        for path, reader in self._readers.items():
            # The reader takes an empty list of connections to mean all of them.
            if not (wanted := [each for each in reader.connections if each.topic in topics]):
                continue
            with self._noting_damage(path):
                for connection, _, data in reader.messages(wanted):
                    try:
                        message = reader.deserialize(data, connection.msgtype)
                    except Exception:  # Damaged CDR raises many kinds of error.
                        self._note(f"the bag {path} has damaged messages on {connection.topic}")
                    else:
                        yield connection.topic, message

    def first_message(self, topic: str) -> Any:
        """The first readable message on the topic, or None."""
        return next((message for _, message in self.messages(topic)), None)

    def _open(self, path: Path) -> None:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        with self._noting_damage(path):
            # Humble's bags hold no message definitions. Those of images have not changed since.
            reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            self._readers[path] = self.enter_context(reader)

    @contextlib.contextmanager
    def _noting_damage(self, path: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # It is from SQLite, zstd or YAML, depending on the damage.
            problem = f"cannot read the bag {path}: {one_line(error).rstrip('.')}"
            if path.is_file() and path.suffix in _HOW_TO_RECOVER:
                command = _HOW_TO_RECOVER[path.suffix].format(path)
                problem += f". If it was cut off, recover its frames with `{command}`"
            self._note(problem)

    def _note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)
