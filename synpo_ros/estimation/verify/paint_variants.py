"""Tells apart models of one shape by their CAD paint, which is otherwise not trusted."""

from collections.abc import Iterable

import numpy as np

from synpo_ros.networks.model import Model

_SAME_SHAPE = 1e-4  # diameters
# How much nearer a colour must be to one paint. Pure yellow and orange are 0.4 apart.
_DECISIVE = 0.27


class PaintVariants:
    """The paint of a model, and those of the `others` that differ from it in nothing else."""

    def __init__(self, model: Model, others: Iterable[Model]) -> None:
        variants = [model, *(other for other in others if _is_variant(model, other))]
        self._paints = np.array(
            [_colour_feature(each.info["paint"]) for each in variants if variants[1:]]
        )

    def prefer_another(self, rgb: np.ndarray, pixels: np.ndarray) -> bool:
        """Whether the colour at these (N, 2) pixels is clearly another variant's paint.

        Otherwise both variants stay as rivals, and neither is named.
        """
        if not (len(self._paints) and len(pixels)):
            return False
        columns, rows = pixels.astype(int).T
        seen = _colour_feature(np.median(rgb[rows, columns], axis=0))
        gaps = np.linalg.norm(self._paints - seen, axis=1)
        return bool(gaps[0] - gaps.min() > _DECISIVE)


def _colour_feature(colour: np.ndarray) -> np.ndarray:
    """Hue counts most: CAD paint is purer than any real one, and light changes the brightness."""
    level = np.mean(colour)
    tint = np.subtract(colour, level)
    return np.append(tint / (np.linalg.norm(tint) + 0.25 * level + 20), 0.2 * np.log(level + 20))


def _is_variant(model: Model, other: Model) -> bool:
    own, theirs = model.mesh.vertices, other.mesh.vertices
    return (
        other is not model
        and "paint" in model.info.keys() & other.info.keys()
        and own.shape == theirs.shape
        and bool(np.abs(own - theirs).max() < _SAME_SHAPE * model.mesh.diameter)
    )
