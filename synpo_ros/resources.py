"""Files that ship beside the code."""

from pathlib import Path

from synpo_ros.errors import SynpoError


def shipped_file(name: str) -> Path:
    """The path of a file such as "models/demo.synpo", in a checkout or a pip or colcon install."""
    folders = Path(__file__).resolve().parents
    for root in (folders[1], *(prefix / "share" / "synpo_ros" for prefix in folders)):
        if (root / "package.xml").is_file() and (root / name).is_file():
            return root / name
    raise SynpoError(f"{name} is missing from this installation: install synpo_ros again")
