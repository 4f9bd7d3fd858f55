"""Options that several commands share. Those of `Settings` take its names, help and defaults."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from synpo_ros.errors import SynpoError
from synpo_ros.settings import Settings

DEFAULTS = Settings()


def _setting(name: str, **details: Any) -> Any:
    description = next(x.metadata["description"] for x in fields(Settings) if x.name == name)
    return typer.Option(help=description, rich_help_panel="Estimation", **details)


Device = Annotated[str, _setting("device")]
Threads = Annotated[int, _setting("threads")]
MinScore = Annotated[float, _setting("min_score")]
MaxInstances = Annotated[int, _setting("max_instances")]
MaxDistance = Annotated[float, _setting("max_distance")]
Workspace = Annotated[str | None, _setting("workspace", metavar="X,Y,Z,X,Y,Z")]

Units = Annotated[
    str | None,
    typer.Option(help="The mesh's unit: mm, cm, m, in, ft or um. Needed if the file states none."),
]
CameraOption = Annotated[
    str | None,
    typer.Option("--camera", metavar="FILE", help="A calibration file, or fx,fy,cx,cy typed."),
]
DepthScale = Annotated[
    float | None,
    typer.Option(
        help="Metres per unit of depth. By default what the camera file says, or else 0.001 for "
        "16-bit and 1 for floating-point depth."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


def parse_workspace(typed: str | None) -> tuple[float, ...]:
    from synpo_ros.documents import parse_number

    return tuple(parse_number(word, "--workspace") for word in typed.split(",")) if typed else ()


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace something in use."""
    from synpo_ros.files import check_writable

    used = {Path(path).resolve() for path in inputs if path is not None}
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in used:
            raise SynpoError(f"{path} is already an input or an output: choose another name")
        used.add(path.resolve())
