"""A node that stands in for a camera: it plays a rendered scene or a BOP folder."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from synpo_ros.datasets.bop import BopDataset
from synpo_ros.errors import SynpoError
from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.networks.model import Model
from synpo_ros.networks.model_file import load_model
from synpo_ros.resources import shipped_file
from synpo_ros.ros.messages import (
    camera_info_message,
    image_message,
    pose_messages,
    transform_message,
)
from synpo_ros.ros.node_settings import InputSettings, PlayerSettings
from synpo_ros.ros.parameters import declare, refuse_misspelt
from synpo_ros.ros.running import StoppableNode, run
from synpo_ros.sensors.camera_messages import info_topic_beside
from synpo_ros.synthesis.table_clip import TableClip

_FRAME = "camera_optical_frame"
_OPTICAL_TO_BODY = make_pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], (0, 0, 0))

Frame = tuple[np.ndarray, Camera, np.ndarray | None]


class PlayedCamera:
    """Publishes on the topics that the pose node reads by default."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        info_topic = info_topic_beside(InputSettings.rgb_topic)
        self._info = node.create_publisher(CameraInfo, info_topic, 2)
        self._colour = node.create_publisher(Image, InputSettings.rgb_topic, 2)
        self._depth = node.create_publisher(Image, InputSettings.depth_topic, 2)

    def is_heard(self) -> bool:
        return all(p.get_subscription_count() for p in (self._info, self._colour, self._depth))

    def publish(self, rgb: np.ndarray, camera: Camera, depth: np.ndarray | None) -> int:
        """Depth is uint16 millimetres or float32 metres. Returns the stamp, in nanoseconds."""
        now = self._clock.now()
        header = Header(stamp=now.to_msg(), frame_id=_FRAME)
        self._info.publish(camera_info_message(header, camera))
        self._colour.publish(image_message(header, rgb, "rgb8"))
        if depth is not None:
            encoding = "16UC1" if depth.dtype == np.uint16 else "32FC1"
            self._depth.publish(image_message(header, depth, encoding))
        return now.nanoseconds


class PlayerNode(StoppableNode):
    def __init__(self) -> None:
        super().__init__("synpo_player")
        settings = declare(self, PlayerSettings, fixed=True)
        refuse_misspelt(self)
        if settings.bop:
            frames = _stored_frames(settings.bop, self.get_logger().warning)
        else:
            frames = _rendered_frames(settings.model)
        repeated = (frame for frame in frames for _ in range(settings.repeat))
        camera = PlayedCamera(self)
        self.every(1 / settings.rate, lambda: camera.publish(*next(repeated)))

        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        (mounting,) = pose_messages([_OPTICAL_TO_BODY])
        transform = transform_message(Header(frame_id="camera_link"), _FRAME, mounting)
        self.create_publisher(TFMessage, "/tf_static", latched).publish(
            TFMessage(transforms=[transform])
        )
        self.get_logger().info(f"playing {settings.bop or 'a rendered scene'}")


def models_to_show(paths: Sequence[str]) -> dict[Path, Model]:
    files = [Path(path).expanduser() for path in paths] or [shipped_file("models/demo.synpo")]
    return {file: load_model(file) for file in files}


def _stored_frames(folder: str, warn: Callable[[str], object]) -> Iterator[Frame]:
    """Loop over a BOP folder's frames. One that cannot be read is left out, with a warning."""
    frames = list(BopDataset(Path(folder).expanduser()).frames)
    while frames:
        readable = []
        for frame in frames:
            try:
                images = frame.read()
            except SynpoError as error:
                warn(f"skipping a frame: {error}")
            else:
                readable.append(frame)
                yield images
        frames = readable
    raise SynpoError(f"no frame of {folder} can be read")


def _rendered_frames(paths: Sequence[str]) -> Iterator[Frame]:
    clip = TableClip([model.mesh for model in models_to_show(paths).values()])
    clip.render_ahead()
    return ((rgb, clip.camera, depth) for rgb, depth in map(clip.images, count()))


def main() -> None:
    run(PlayerNode)


if __name__ == "__main__":
    main()
