"""The encoding of SynPo-Net's input and output, shared by training and estimation."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from synpo_ros.domain.pencil import PENCIL_OFFSET, PENCIL_RADIUS, WHOLE_FRAME_RADIUS, pencil
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, transform_points
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.pose_targets import from_wxyz, to_wxyz, turn_from

# Most lines are faint, and the square root spreads them over the network's range.
_LINE_STRENGTH = np.sqrt(255 - np.arange(256), dtype=np.float32) / 6
_MIDDLE_DISTANCE = np.array([0.0, 0.0, 4.0])  # diameters: the position that the output 0 encodes


@dataclass(frozen=True)
class Variant:
    """One form of SynPo-Net. The last four fields are switches of the paper's studies.

    Attributes:
        whole_frame: Whether it sees the frame, rather than a zoom on a box.
        side: The side of its square input, in pixels.
        width: The factor on GoogLeNet's channel counts.
        adjusted: Batch normalisation and the extra layers.
        rgb: Colour in place of the pencil image.
    """

    whole_frame: bool
    side: int
    width: float
    pencil_radius: int
    pooling: bool = False
    quaternion: bool = False
    adjusted: bool = True
    rgb: bool = False

    @property
    def frame_camera(self) -> Camera:
        """The virtual camera of a whole frame: 59 by 46 degrees, squeezed into the square."""
        usual = Camera(intrinsic_matrix(570, 570, 319.5, 239.5), 640, 480)
        return usual.resized(self.side, self.side)

    def network_input(self, rgb: np.ndarray) -> np.ndarray:
        """(channels, side, side) float32 from a picture of that size."""
        if self.rgb:
            return rgb.transpose(2, 0, 1) / np.float32(64) - 2
        return _LINE_STRENGTH.take(pencil(rgb, self.pencil_radius, PENCIL_OFFSET))[None]


SIZES = {
    "default": Variant(whole_frame=False, side=80, width=0.25, pencil_radius=PENCIL_RADIUS),
    "paper": Variant(whole_frame=True, side=448, width=1.0, pencil_radius=WHOLE_FRAME_RADIUS),
}


@dataclass(frozen=True, eq=False)
class PoseCoder:
    """Converts between poses in a zoom's frame and outputs: the position, then the rotation.

    Attributes:
        reference: 3x3, the rotation that the output 0 encodes. The so(3) vector is discontinuous
            half a turn from it, so it should lie in the middle of the expected rotations.
    """

    variant: Variant
    mesh: Mesh
    symmetry: Symmetry
    reference: np.ndarray

    def encode(self, pose: np.ndarray, zoom: Zoom) -> np.ndarray:
        centre, diameter = transform_points(pose, self.mesh.centre), self.mesh.diameter
        if self.variant.whole_frame:
            position = centre / diameter - _MIDDLE_DISTANCE
        else:
            position = zoom.encode_position(centre, diameter)
        turn = turn_from(self.reference, pose, self.symmetry)
        rotation = to_wxyz(Rotation.from_rotvec(turn)) if self.variant.quaternion else turn
        return np.concatenate([position, rotation], dtype=np.float32)

    def decode(self, output: np.ndarray, zoom: Zoom) -> np.ndarray:
        position, turn = np.split(output.astype(np.float64), [3])
        if self.variant.whole_frame:
            centre = (position + _MIDDLE_DISTANCE) * self.mesh.diameter
        else:
            centre = zoom.decode_position(position, self.mesh.diameter)
        if self.variant.quaternion:
            turn = from_wxyz(turn).as_rotvec()
        rotation = rotation_from_vector(turn) @ self.reference
        return make_pose(rotation, centre - rotation @ self.mesh.centre)
