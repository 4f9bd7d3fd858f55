"""The settings, under the same names in Python, the CLI and ROS."""

import math
import re
from dataclasses import dataclass, field, fields
from typing import Any

from synpo_ros.errors import SynpoError
from synpo_ros.methods import METHODS

MAX_INSTANCES = 1000


def setting(
    default: Any, description: str, choices: tuple[str, ...] = (), fixed: bool = False
) -> Any:
    """A dataclass field. A `fixed` one cannot change while a node runs."""
    details = {"description": description, "choices": choices, "fixed": fixed}
    return field(default=default, metadata=details)


def require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise SynpoError(f"{name} is {value!r}, but must be {expected}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def require_count(name: str, value: object, lowest: int, highest: int) -> None:
    holds = isinstance(value, int) and _is_number(value) and lowest <= value <= highest
    require(holds, name, value, f"a whole number from {lowest} to {highest}")


def _require_device(device: object) -> None:
    holds = re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)) is not None
    require(holds, "device", device, "auto, cpu, cuda or cuda:N")


_DEVICE = "Where networks run: auto (CUDA where it helps), cpu, cuda or cuda:N."


@dataclass(frozen=True)
class Settings:
    """How poses are estimated."""

    device: str = setting("auto", _DEVICE)
    threads: int = setting(0, "CPU threads for a search; 0 takes up to four cores.")
    min_score: float = setting(0.5, "Poses less likely than this to be right are withheld.")
    max_instances: int = setting(64, "The most poses of one model in a frame.")
    max_distance: float = setting(3.0, "Nothing is sought beyond this depth, in metres.")
    workspace: tuple[float, ...] = setting(
        (), "Seek only in this box: x, y, z of its lowest corner, then of its highest, in metres."
    )

    def __post_init__(self) -> None:
        _require_device(self.device)
        require_count("threads", self.threads, 0, 256)
        require_count("max_instances", self.max_instances, 1, MAX_INSTANCES)
        score, distance, box = self.min_score, self.max_distance, self.workspace
        require(_is_number(score) and 0 <= score <= 1, "min_score", score, "from 0 to 1")
        require(_is_number(distance) and distance > 0, "max_distance", distance, "above 0")
        numbers = isinstance(box, tuple | list) and all(map(_is_number, box))
        is_box = numbers and len(box) == 6 and all(box[i] < box[i + 3] for i in range(3))
        expected = "empty, or six numbers: the lowest x, y, z, then the highest"
        require(is_box or (numbers and not box), "workspace", box, expected)
        object.__setattr__(self, "workspace", tuple(map(float, box)))


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """How a model is trained. The model file keeps them."""

    method: str = setting("regions", "What proposes poses.", tuple(METHODS))
    sensor: str = setting("rgbd", "Whether the camera gives depth as well.", ("rgbd", "rgb"))
    size: str = setting(
        "default", "For synponet and edges, `paper` is the published network.", ("default", "paper")
    )
    upright: str = setting(
        "any",
        "The mesh axis that points up, if the object always stands and the camera is level.",
        ("any", "x", "y", "z", "-x", "-y", "-z"),
    )
    colours: str = setting(
        "auto",
        "Whether the mesh's colours are the real part's; auto trusts textures and scans.",
        ("auto", "trust", "ignore"),
    )
    symmetry: str = setting("auto", "auto, none, or turns about mesh axes, such as z:inf,x:2.")
    backgrounds: str = setting("", "A folder of photos to render on.")
    data: str = setting("", "For regions, a BOP data set to learn from in place of new renders.")
    samples: int = setting(0, "Training images to learn from; 0 takes the method's own number.")
    seed: int = setting(0, "Seeds every random choice.")
    device: str = setting("auto", _DEVICE)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, choices = getattr(self, each.name), each.metadata["choices"]
            require(not choices or value in choices, each.name, value, " or ".join(choices))
        _require_device(self.device)
        require_count("samples", self.samples, 0, 10**10)
        require_count("seed", self.seed, 0, 2**32 - 1)
        method = METHODS[self.method]
        learners = " or ".join(name for name, each in METHODS.items() if each.learns_from_data)
        holds = not self.data or method.learns_from_data
        require(holds, "method", self.method, f"{learners} with data")
        expected = f"{' or '.join(method.sizes)} for the {self.method} method"
        require(self.size in method.sizes, "size", self.size, expected)

    @property
    def uses_depth(self) -> bool:
        """Whether the model reads depth. If not, it ignores any depth that a frame has."""
        return self.sensor == "rgbd"

    @property
    def needs_detector(self) -> bool:
        """Whether the model has the networks that find the object's cells and boxes."""
        return self.size not in METHODS[self.method].whole_frame_sizes
