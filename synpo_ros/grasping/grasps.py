"""Where to grasp a detected object, and whether its pose is certain enough for that."""

from collections.abc import Mapping

import numpy as np

from synpo_ros.estimation.detection import Detection
from synpo_ros.geometry.symmetry.group import Symmetry

_STEPS = 12  # grasps around a continuous axis of symmetry
_CHI_SQUARED_95 = 7.815  # of three degrees of freedom


class Grasps:
    """The grasps of one model. A gripper approaches along a grasp's z axis.

    Args:
        named: 4x4 transforms from each grasp's frame to the mesh's.
        symmetry: The model's symmetry, which gives each grasp its equivalents.
    """

    def __init__(self, named: Mapping[str, np.ndarray], symmetry: Symmetry) -> None:
        self.named = dict(named)
        self._symmetry = symmetry
        self._written = np.reshape(list(named.values()), (-1, 4, 4))
        every = (symmetry.transforms(_STEPS) @ self._written[:, None]).reshape(-1, 4, 4)
        _, distinct = np.unique(every.round(6) + 0.0, axis=0, return_index=True)
        self._equivalents = every[np.sort(distinct)]

    def certain_names(self, detection: Detection, metres: float, radians: float) -> list[str]:
        """The grasps as written whose 95% error stays within `metres` and `radians`."""
        certain = self._certain(self._written, detection, metres, radians)
        return [name for name, keep in zip(self.named, certain) if keep]

    def choose(self, detection: Detection, metres: float, radians: float) -> np.ndarray:
        """(N, 4, 4) in the optical frame: the grasps within those limits, and their equivalents.

        Those that approach along the line of sight come first, as that path is seen to be clear.
        """
        certain = self._certain(self._equivalents, detection, metres, radians)
        grasps = detection.pose @ self._equivalents[certain]
        sight = grasps[:, :3, 3] / np.linalg.norm(grasps[:, :3, 3], axis=1, keepdims=True)
        return grasps[np.argsort(-(grasps[:, :3, 2] * sight).sum(1), kind="stable")]

    def _certain(
        self, grasps: np.ndarray, detection: Detection, metres: float, radians: float
    ) -> np.ndarray:
        rotation = detection.pose[:3, :3]
        # A turn about an axis of symmetry is unknown but harmless: it leads to an equivalent grasp.
        harmful = np.eye(6)
        for axis in self._symmetry.axes @ rotation.T:
            turn = np.concatenate([np.cross(rotation @ self._symmetry.centre, axis), axis])
            harmful[:, 3:] -= np.outer(turn, axis)
        covariance = harmful @ detection.covariance @ harmful.T
        if not np.isfinite(covariance).all():
            return np.zeros(len(grasps), bool)

        jacobians = np.tile(np.eye(3, 6), (len(grasps), 1, 1))
        levers = grasps[:, :3, 3] @ rotation.T
        jacobians[:, :, 3:] = np.cross(levers[:, None], np.eye(3))
        spreads = np.linalg.eigvalsh(jacobians @ covariance @ jacobians.swapaxes(1, 2))[:, -1]
        steady = _CHI_SQUARED_95 * np.linalg.eigvalsh(covariance[3:, 3:])[-1] <= radians**2
        return (_CHI_SQUARED_95 * spreads <= metres**2) & steady
