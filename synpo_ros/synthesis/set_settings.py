"""What a generated data set holds. Launch files import this, so it imports no library."""

from dataclasses import dataclass

from synpo_ros.settings import TrainSettings, require, require_count, setting


@dataclass(frozen=True)
class SetSettings:
    """The same names serve `synpo generate` and the generator node."""

    mesh: str = setting("", "The object's mesh file.")
    output: str = setting("", "A new folder, or that of an unfinished run.")
    units: str = setting("", "The mesh's unit, if its file states none: mm, cm, m, in, ft or um.")
    count: int = setting(1000, "Frames in the set. A higher count extends an earlier run.")
    seed: int = setting(0, "Seeds every random choice.")
    calibration: str = setting("", "A camera's calibration file; by default a 640x480 pinhole.")
    upright: str = setting("any", "The mesh axis that points up, if the object always stands.")
    colours: str = setting("auto", "The mesh's colours: trust, ignore, or auto as in training.")
    pencil: bool = setting(False, "Also write pencil images.")
    edges: bool = setting(False, "Also write edge images.")

    def __post_init__(self) -> None:
        require(bool(self.mesh), "mesh", self.mesh, "a mesh file")
        require(bool(self.output), "output", self.output, "a folder")
        require_count("count", self.count, 1, 100_000)
        TrainSettings(upright=self.upright, colours=self.colours, seed=self.seed)
