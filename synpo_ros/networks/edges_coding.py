"""What the pose interpreter is shown and what its outputs mean, for training and run time alike."""

from dataclasses import dataclass

import numpy as np

from synpo_ros.domain.edge_images import (
    CONDITIONS,
    EdgeView,
    draw_edge_image,
    outline_rays,
    photo_view,
)
from synpo_ros.geometry.camera import Camera, intrinsic_matrix
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import (
    make_pose,
    rotation_from_vector,
    rotation_vector,
    transform_points,
)
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.pose_targets import quaternion_from_turn, rotation_from_quaternion

# The paper gives its camera (a Logitech C920) and frame size; the focal length is our guess.
PAPER_CAMERA = Camera(intrinsic_matrix(310, 310, 159.5, 119.5), 320, 240)
PAPER_DIAMETER = 0.1
DETECTION_SIDE = 128  # of the zoom in which the default size seeks line segments
_AGREEMENT = np.cos(np.radians(35) / 2)  # of two quaternions that are one answer


@dataclass(frozen=True)
class Variant:
    """One form of the edge method.

    Attributes:
        side: Of the square zoom that the network sees; 0 for the whole frame of `PAPER_CAMERA`.
        channels, guesses: See `PoseInterpreter`.
        masked_level: The grey of what the mask leaves out. Above 0, the lines there still show,
            which saves the outline when the mask is a prediction.
        condition: A key of `CONDITIONS`.
    """

    side: int
    channels: int
    guesses: int
    masked_level: int
    condition: str = "S10"

    def look(self, rgb: np.ndarray, camera: Camera, mask: np.ndarray) -> tuple[Zoom, EdgeView]:
        """A photo's edges around the object, whose uint8 `mask` is not empty, and their camera."""
        if not self.side and camera == PAPER_CAMERA:
            return Zoom(np.eye(3), camera), photo_view(rgb, camera, mask)
        zoom = Zoom.around(outline_rays(mask, camera), DETECTION_SIDE)
        zoom = zoom if self.side else Zoom(zoom.rotation, PAPER_CAMERA)
        mask = zoom.warp(mask, camera, repeat_border=False)
        return zoom, photo_view(zoom.warp(rgb, camera), zoom.camera, mask)

    def zoom_in(self, view: EdgeView, roll: float = 0.0) -> Zoom:
        """The network's camera within a view. A zoom may be turned by `roll` radians."""
        if not self.side:
            return Zoom(np.eye(3), view.camera)
        turn = rotation_from_vector([0, 0, roll])
        zoom = Zoom.around(outline_rays(view.mask, view.camera) @ turn, self.side)
        return Zoom(turn @ zoom.rotation, zoom.camera)

    def network_input(self, view: EdgeView) -> np.ndarray:
        """(1, height, width) float32 from a view of the network's own size."""
        image = draw_edge_image(view, CONDITIONS[self.condition], self.masked_level)
        return (image[None] - np.float32(self.masked_level)) / 255


SIZES = {
    "default": Variant(side=80, channels=16, guesses=60, masked_level=128),
    "paper": Variant(side=0, channels=64, guesses=1, masked_level=0),
}


class EdgeCoder:
    """Between poses in a zoom's frame and the network's outputs.

    Attributes:
        centre: The point whose position is predicted; no symmetry moves it.
        unit: The length in metres that 1 stands for in the position and in the loss. For a whole
            frame it is a metre, scaled as the object is to the paper's.
    """

    def __init__(self, variant: Variant, mesh: Mesh, symmetry: Symmetry) -> None:
        self.variant, self.diameter = variant, mesh.diameter
        self.centre = mesh.centre if symmetry.is_trivial else symmetry.centre
        self.unit = mesh.diameter / (1 if variant.side else PAPER_DIAMETER)

    def encode_position(self, pose: np.ndarray, zoom: Zoom) -> np.ndarray:
        centre = transform_points(pose, self.centre)
        if self.variant.side:
            return zoom.encode_position(centre, self.diameter)
        return centre / self.unit

    def decode(self, outputs: np.ndarray, zooms: list[Zoom], most: int = 1) -> list[np.ndarray]:
        """The likeliest poses in the optical frame, from the outputs for one object's `zooms`."""
        count, outputs = self.variant.guesses, outputs.astype(np.float64)
        centres, turned = [], []
        for output, zoom in zip(outputs, zooms, strict=True):
            centre = output[:3] * self.unit
            if self.variant.side:
                centre = zoom.decode_position(output[:3], self.diameter)
            centres.append(zoom.rotation @ centre)
            turned.append(_turn(zoom.rotation, output[3 : 3 + 4 * count].reshape(-1, 4)))
        logits = outputs[:, 3 + 4 * count :] if count > 1 else np.zeros((len(zooms), 1))
        chances = np.exp(logits - logits.max(1, keepdims=True))
        chances = (chances / chances.sum(1, keepdims=True)).ravel()
        likely = chances > 0.01 * chances.max()
        quaternions, chances = np.concatenate(turned)[likely], chances[likely]

        # Neighbouring anchors share the chance of an orientation between them, and agree on it.
        likeness = quaternions @ quaternions.T
        agreeing = np.sign(likeness) * (np.abs(likeness) > _AGREEMENT)
        centre = np.mean(centres, axis=0)
        poses: list[np.ndarray] = []
        while len(poses) < most and chances.any():
            best = np.argmax((np.abs(agreeing) @ chances + chances) * (chances > 0))
            rotation = rotation_from_quaternion((agreeing[best] * chances) @ quaternions)
            poses.append(make_pose(rotation, centre - rotation @ self.centre))
            chances[agreeing[best] != 0] = chances[best] = 0
        return poses


def _turn(rotation: np.ndarray, quaternions: np.ndarray) -> np.ndarray:
    """(N, 4) quaternions, each followed by a 3x3 rotation."""
    w, x, y, z = quaternion_from_turn(rotation_vector(rotation))
    return quaternions @ np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])
