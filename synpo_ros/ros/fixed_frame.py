"""Where a moving camera was when it took an image."""

import time

import numpy as np
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from synpo_ros.errors import SynpoError
from synpo_ros.ros.messages import pose_matrix

_TIMEOUT = 0.1  # seconds to wait for joint states that come after the image
_POLL = 0.002


class FixedFrame:
    def __init__(self, node: Node, name: str) -> None:
        try:
            import tf2_ros
        except ImportError as error:
            raise SynpoError("fixed_frame needs tf2_ros: install the package tf2_ros_py") from error
        self.name = name.lstrip("/")
        self._buffer = tf2_ros.Buffer()
        self._listener = tf2_ros.TransformListener(self._buffer, node)
        self._missing = tf2_ros.TransformException
        self._last_stamp = 0

    def locate(self, header: Header) -> np.ndarray:
        """Return the transform from the header's frame to this one, at the header's stamp.

        It waits for the executor to receive the transform, so call it from another thread.
        """
        stamp, frame = Time.from_msg(header.stamp), header.frame_id.lstrip("/")
        if stamp.nanoseconds == 0:  # which tf2 would take for "the latest"
            raise SynpoError(
                "the image has no stamp, so the camera cannot be placed in fixed_frame"
            )
        if stamp.nanoseconds < self._last_stamp:
            self._buffer.clear()  # or tf2 refuses a looping bag's transforms as old
        self._last_stamp = stamp.nanoseconds
        deadline = time.monotonic() + _TIMEOUT
        while True:
            try:
                return pose_matrix(self._buffer.lookup_transform(self.name, frame, stamp).transform)
            except self._missing as error:
                if time.monotonic() > deadline:
                    raise SynpoError(
                        f"no transform from {frame!r} to {self.name!r} at the image stamp: {error}"
                    ) from error
            time.sleep(_POLL)
