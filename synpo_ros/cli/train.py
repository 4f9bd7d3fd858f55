"""`synpo train`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from synpo_ros.cli.options import Units
from synpo_ros.files import MODEL, check_outputs
from synpo_ros.settings import TrainSettings

_DEFAULTS = TrainSettings()


def _setting(name: str) -> Any:
    details = next(setting.metadata for setting in fields(TrainSettings) if setting.name == name)
    return typer.Option(help=details["description"], metavar="|".join(details["choices"]) or None)


def train(
    mesh: Annotated[Path, typer.Argument(help="The object's CAD file or scan.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .synpo file to write.")],
    units: Units = None,
    name: Annotated[str | None, typer.Option(help="By default, the stem of the output.")] = None,
    method: Annotated[str, _setting("method")] = _DEFAULTS.method,
    sensor: Annotated[str, _setting("sensor")] = _DEFAULTS.sensor,
    size: Annotated[str, _setting("size")] = _DEFAULTS.size,
    upright: Annotated[str, _setting("upright")] = _DEFAULTS.upright,
    colours: Annotated[str, _setting("colours")] = _DEFAULTS.colours,
    symmetry: Annotated[str, _setting("symmetry")] = _DEFAULTS.symmetry,
    backgrounds: Annotated[str, _setting("backgrounds")] = _DEFAULTS.backgrounds,
    data: Annotated[str, _setting("data")] = _DEFAULTS.data,
    samples: Annotated[int, _setting("samples")] = _DEFAULTS.samples,
    seed: Annotated[int, _setting("seed")] = _DEFAULTS.seed,
    device: Annotated[str, _setting("device")] = _DEFAULTS.device,
) -> None:
    """Learn an object from renders of its mesh."""
    given = locals()
    settings = TrainSettings(**{setting.name: given[setting.name] for setting in fields(_DEFAULTS)})
    check_outputs([(output, MODEL)], [mesh])

    from synpo_ros.geometry.mesh_files import load_mesh

    loaded = load_mesh(mesh, units)  # before torch, so that a bad file is refused at once

    from synpo_ros.training import train as training
    from synpo_ros.training.loop import is_leader

    model = training.train(loaded, output, settings, name, print if is_leader() else lambda _: None)
    if is_leader():
        print(_describe_test(model.info["self_test"]))
        print(f"Wrote {output}")


def _describe_test(figures: dict[str, Any]) -> str:
    line = "Self-test on {frames} unseen renders: found {found} of {instances}, {wrong} wrong"
    if figures["found"]:
        line += "; median error {median_mm} mm and {median_degrees} degrees"
    return line.format(**figures)
