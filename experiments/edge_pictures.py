"""The pictures of the edge-image experiments: CAD edges, CG renders, and renders for photos."""

import math

import cv2
import numpy as np

from synpo_ros.datasets.board_sheet import draw_sheet, place_on_board
from synpo_ros.datasets.boards import Board
from synpo_ros.domain.edge_images import EdgeView
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import invert, make_pose, rotation_from_vector, transform_points
from synpo_ros.networks.edges_coding import PAPER_CAMERA, Variant
from synpo_ros.rendering.scene import Body, Lighting, Material, Scene, Shape, render
from synpo_ros.synthesis.demo_part import demo_part
from synpo_ros.synthesis.edge_views import CadEdges, LabelledView, paper_pose
from synpo_ros.synthesis.scenes import look_at, random_lighting
from synpo_ros.synthesis.sensor import simulate_camera

_FINER = 3  # pictures are drawn this much finer than the camera's pixels
_PAINT = Material((0.75, 0.4, 0.3))  # the paper's part is reddish brown
_CG_LAMP = np.array([[-6.0, -5.0, -5.0]]) / math.hypot(6, 5, 5)
_CG_BACKGROUND = 200


class Pictures:
    """The demo part as the paper's 320x240 camera sees it."""

    def __init__(self, variant: Variant) -> None:
        self.variant, self.mesh = variant, demo_part()
        self._cad, self._shape = CadEdges(self.mesh), Shape(self.mesh)
        self._placement = place_on_board(self.mesh, "z")
        sheet, scale = draw_sheet(Board("aruco"), self.mesh, self._placement)
        x, y = np.array(sheet.shape[::-1]) / scale / 2
        texture = cv2.resize(sheet, None, fx=0.2, fy=0.2, interpolation=cv2.INTER_AREA)
        paper = Mesh(
            np.array([[-x, -y, 0], [x, -y, 0], [x, y, 0], [-x, y, 0]]),
            np.array([[0, 1, 2], [0, 2, 3]], np.int32),
            uv=np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32),
            texture=cv2.cvtColor(20 + texture // 4 * 3, cv2.COLOR_GRAY2RGB),
        )
        self._sheet = Shape(paper)

    def random_pose(self, rng: np.random.Generator) -> np.ndarray:
        return paper_pose(rng, self.mesh, PAPER_CAMERA, 1.0)

    def focusing_pose(self, rng: np.random.Generator) -> np.ndarray:
        """The part on its board, from a hemisphere of 45 to 95 cm with the camera aimed at it."""
        tilt, roll, longitude = np.radians(rng.uniform((0, -45, 0), (90, 45, 360)))
        centre = transform_points(self._placement, self.mesh.centre)
        board = look_at(centre, np.array([0, 0, rng.uniform(0.45, 0.95)]), tilt, roll)
        return board @ make_pose(rotation_from_vector([0, 0, longitude]), 0) @ self._placement

    def cad(self, pose: np.ndarray) -> LabelledView:
        camera = self._window(pose)
        fine = self._cad.view(pose, _finer(camera))
        segments = (fine.segments + 0.5) / _FINER - 0.5
        return LabelledView(EdgeView(camera, segments, _coarser(fine.mask)), pose)

    def cg(self, pose: np.ndarray) -> LabelledView:
        return self._detect(*self.cg_picture(pose), pose)

    def cg_picture(self, pose: np.ndarray) -> tuple[np.ndarray, Camera, np.ndarray]:
        """The part alone under one lamp: colour, camera and mask."""
        scene = Scene([Body(self._shape, pose, _PAINT)], Lighting(0.3, 0.8 * _CG_LAMP))
        return self._shoot(scene, pose, _CG_BACKGROUND)

    def photo(self, rng: np.random.Generator, pose: np.ndarray) -> LabelledView:
        """What stands in for a photo: on the board, with random lamps, shadows, blur and noise."""
        board = Body(self._sheet, pose @ invert(self._placement))
        scene = Scene([Body(self._shape, pose, _PAINT), board], random_lighting(rng, 0.1))
        rgb, camera, mask = self._shoot(scene, pose, int(rng.integers(40, 200)))
        return self._detect(simulate_camera(rng, rgb), camera, mask, pose)

    def _shoot(
        self, scene: Scene, pose: np.ndarray, background: int
    ) -> tuple[np.ndarray, Camera, np.ndarray]:
        camera = self._window(pose)
        fine = render(scene, _finer(camera))
        fine.rgb[fine.body_ids < 0] = background
        rgb = cv2.resize(fine.rgb, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
        return rgb, camera, 255 * _coarser(fine.body_ids == 0).view(np.uint8)

    def _detect(
        self, rgb: np.ndarray, camera: Camera, mask: np.ndarray, pose: np.ndarray
    ) -> LabelledView:
        zoom, view = self.variant.look(rgb, camera, mask)
        return LabelledView(view, zoom.from_optical(pose))

    def _window(self, pose: np.ndarray) -> Camera:
        """The frame's pixels that a zoom on the part can show; drawing the rest would be waste."""
        if not self.variant.side:
            return PAPER_CAMERA
        pixels = PAPER_CAMERA.project(transform_points(pose, self.mesh.vertices))
        side = int(1.4 * np.ptp(pixels, axis=0).max()) + 12
        corner = np.rint((pixels.min(0) + pixels.max(0) - side) / 2)
        return PAPER_CAMERA.cropped(*corner, side, side)


def _finer(camera: Camera) -> Camera:
    return camera.resized(_FINER * camera.width, _FINER * camera.height)


def _coarser(mask: np.ndarray) -> np.ndarray:
    """At the centres of the camera's own pixels."""
    return np.ascontiguousarray(mask[_FINER // 2 :: _FINER, _FINER // 2 :: _FINER])
