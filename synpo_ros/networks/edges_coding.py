"""The encoding of the pose interpreter's input and output, shared by training and estimation."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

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
from synpo_ros.geometry.transforms import make_pose, rotation_from_vector, transform_points
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.pose_targets import from_wxyz, to_wxyz

# The paper gives its camera (a Logitech C920) and frame size; the focal length is our guess.
PAPER_CAMERA = Camera(intrinsic_matrix(310, 310, 159.5, 119.5), 320, 240)
PAPER_DIAMETER = 0.1
DETECTION_SIDE = 128  # pixels: the zoom in which the default size detects line segments
# Quaternions whose dot product is above this are within 35 degrees, and are averaged.
_AGREEMENT = np.cos(np.radians(35) / 2)


@dataclass(frozen=True)
class Variant:
    """One form of the edge method.

    Attributes:
        side: The side of the network's square input, or 0 for the whole frame of `PAPER_CAMERA`.
        channels, guesses: See `PoseInterpreter`.
        masked_level: The grey level outside the mask. Above 0 the lines there still show, so a
            predicted mask that is too small does not erase the outline.
        condition: A key of `CONDITIONS`.
    """

    side: int
    channels: int
    guesses: int
    masked_level: int
    condition: str = "S10"

    def look(self, rgb: np.ndarray, camera: Camera, mask: np.ndarray) -> tuple[Zoom, EdgeView]:
        """A zoom on the object, and the edges in it. The uint8 `mask` must not be empty."""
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
    """Converts between poses in a zoom's frame and the network's outputs.

    Attributes:
        centre: The point whose position is predicted; no symmetry moves it.
        unit: The length in metres that is the unit of the position and of the loss. For a zoom it
            is the diameter. For a whole frame it is 1 m for a part of the paper's size, and in
            proportion for others.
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
            in_zoom = from_wxyz(output[3 : 3 + 4 * count].reshape(-1, 4))
            turned.append(to_wxyz(Rotation.from_matrix(zoom.rotation) * in_zoom))
        logits = outputs[:, 3 + 4 * count :] if count > 1 else np.zeros((len(zooms), 1))
        chances = np.exp(logits - logits.max(1, keepdims=True))
        chances = (chances / chances.sum(1, keepdims=True)).ravel()
        likely = chances > 0.01 * chances.max()
        quaternions, chances = np.concatenate(turned)[likely], chances[likely]

        # An orientation between anchors splits its probability among them, so each pose is the
        # weighted mean of the most probable cluster of quaternions that is left.
        cosines = quaternions @ quaternions.T
        agreeing = np.sign(cosines) * (np.abs(cosines) > _AGREEMENT)
        centre = np.mean(centres, axis=0)
        poses: list[np.ndarray] = []
        while len(poses) < most and chances.any():
            best = np.argmax((np.abs(agreeing) @ chances + chances) * (chances > 0))
            rotation = from_wxyz((agreeing[best] * chances) @ quaternions).as_matrix()
            poses.append(make_pose(rotation, centre - rotation @ self.centre))
            chances[agreeing[best] != 0] = chances[best] = 0
        return poses
