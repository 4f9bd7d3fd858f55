"""A trained model, which holds everything that estimation needs for one object."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.settings import TrainSettings

MAX_MODEL_FACES = 20_000


@dataclass(frozen=True, eq=False)
class StoredNetwork:
    """A trained network in a form that needs no torch.

    Attributes:
        architecture: Its class within `synpo_ros.networks`, such as "regions.RegionsNet".
        config: The keyword arguments that build the class.
        onnx: A standard ONNX model. Its initialisers are the module's state, under their names.
        quantised: An 8-bit copy for the CPU, or empty.
    """

    architecture: str
    config: dict[str, Any]
    onnx: bytes = field(repr=False)
    quantised: bytes = field(default=b"", repr=False)


# The networks, arrays and information that a method adds to a model.
Parts = tuple[dict[str, StoredNetwork], dict[str, np.ndarray], dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Model:
    """The contents of a .synpo file.

    Attributes:
        mesh: In the mesh file's own frame, in metres; with colours only if they are trusted.
        arrays: Numeric tables, such as the surface regions.
        info: Plain JSON, such as the filter's settings and the self-test's figures.
    """

    name: str
    mesh: Mesh
    symmetry: Symmetry
    settings: TrainSettings
    networks: dict[str, StoredNetwork] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)

    @property
    def learned_symmetry(self) -> Symmetry:
        """That of the region labels. Small features are told apart afterwards."""
        return self.symmetry.near or self.symmetry

    def with_parts(self, parts: Parts) -> "Model":
        networks, arrays, info = (
            self.networks | parts[0],
            self.arrays | parts[1],
            self.info | parts[2],
        )
        return replace(self, networks=networks, arrays=arrays, info=info)


def checked_table(
    arrays: dict[str, np.ndarray], name: str, dtype: type, *shape: int | None
) -> np.ndarray:
    """A validated copy of one of a model's arrays. Compiled kernels check no bounds.

    None in `shape` is any length above 0. Raises ValueError for another shape, or for NaN.
    """
    table: np.ndarray = np.array(arrays[name], dtype, order="C")
    fits = (got > 0 if want is None else got == want for got, want in zip(table.shape, shape))
    if table.ndim != len(shape) or not all(fits) or not np.isfinite(table).all():
        raise ValueError(f"its table {name} is malformed")
    return table
