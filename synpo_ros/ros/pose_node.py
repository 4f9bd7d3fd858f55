"""The node that turns a camera's topics into object poses."""

import contextlib
import os
import queue
import threading
import time

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from std_msgs.msg import Header

from synpo_ros.errors import SynpoError
from synpo_ros.estimation.detection import Detection
from synpo_ros.files import one_line
from synpo_ros.ros.camera_input import CameraInput, Messages
from synpo_ros.ros.configuration import RELOADS_GRASPS, RELOADS_MODELS, Configuration
from synpo_ros.ros.fixed_frame import FixedFrame
from synpo_ros.ros.health import Health
from synpo_ros.ros.look_service import LookService
from synpo_ros.ros.node_settings import InputSettings, NodeSettings
from synpo_ros.ros.outputs import Outputs
from synpo_ros.ros.parameters import changed, declare, refuse_misspelt
from synpo_ros.ros.running import StoppableNode, run
from synpo_ros.sensors.camera_messages import decode_frame
from synpo_ros.sensors.image_messages import stamp_nanoseconds
from synpo_ros.settings import Settings

_STALE_AFTER = 1.5  # seconds without an answered frame before markers and collision objects go
_STOP_WITHIN = 4.0  # seconds; after five, `ros2 launch` reports a node that hangs


class PoseNode(StoppableNode):
    """The executor receives images; a worker thread takes the newest pair whenever it is free."""

    def __init__(self) -> None:
        super().__init__("synpo")
        groups = declare(self, Settings), declare(self, InputSettings), declare(self, NodeSettings)
        refuse_misspelt(self)
        self._config = config = Configuration(*groups)
        self._models = config.load()
        self._outputs = Outputs(self, self._models, config.node)
        self._lock = threading.Lock()  # over the three above, for the length of a frame
        self._last_answer, self._is_first_frame = time.monotonic(), True

        fixed_frame = config.input.fixed_frame
        self._fixed_frame = FixedFrame(self, fixed_frame) if fixed_frame else None
        self._health, self._looks = Health(self), LookService(self)
        self._newest: queue.SimpleQueue[Messages] = queue.SimpleQueue()
        self._input = CameraInput(self, config.input, self._on_frame)
        self.every(1.0, self._check_up)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()
        self.get_logger().info(
            f"seeking {', '.join(self._models.meshes)} in {self._input.describe()}"
        )

    def close(self) -> None:
        self.running = False
        self._worker.join(_STOP_WITHIN)
        if self._worker.is_alive():  # numba is compiling, which can be neither stopped nor left
            os._exit(0)

    def _on_frame(self, messages: Messages) -> None:
        with contextlib.suppress(queue.Empty):
            self._newest.get_nowait()
        self._newest.put(messages)

    def _work(self) -> None:
        while self.running:
            try:
                messages = self._newest.get(timeout=0.2)
            except queue.Empty:
                messages = None
            with self._lock:
                if messages is not None:
                    self._handle(messages)
                is_stale = time.monotonic() - self._last_answer > _STALE_AFTER
                if is_stale and self._config.node.continuous:
                    self._outputs.withdraw()
                elif messages is None or not self._config.node.continuous:
                    self._outputs.refresh()
        with self._lock:
            self._outputs.withdraw()

    def _handle(self, messages: Messages) -> None:
        stamp = stamp_nanoseconds(messages.colour)
        looks = self._looks.claim(stamp)
        if not (looks or self._config.node.continuous):
            return
        if self._is_first_frame:
            self._is_first_frame = False
            self.get_logger().info("first frame: after installing, compiling takes up to a minute")
        try:
            detections = self._answer(messages, stamp, afresh=bool(looks))
        except Exception as error:  # whatever a message does, the next one gets its chance
            is_known = isinstance(error, SynpoError)
            problem = str(error) if is_known else f"{type(error).__name__}: {one_line(error)}"
            self._health.refused(problem)
            self._looks.release(looks, problem)
        else:
            self._looks.answer(looks, stamp, detections)

    def _answer(self, messages: Messages, stamp: int, afresh: bool) -> list[Detection]:
        settings, tracker, source = self._config.input, self._models.tracker, messages.colour.header
        if not source.frame_id.lstrip("/"):
            raise SynpoError("the colour image has no frame_id: set the driver's frame parameter")
        frame = decode_frame(*messages, settings.rectified, settings.depth_scale or None)
        header = Header(stamp=source.stamp, frame_id=source.frame_id.lstrip("/"))
        placing, camera_pose = frame.camera_to_header, None
        if self._fixed_frame:
            placing = camera_pose = self._fixed_frame.locate(source) @ placing
            header.frame_id = self._fixed_frame.name
        if afresh:
            tracker.reset()
            self._outputs.forget_instances()
        detections = tracker.update(frame.rgb, frame.camera, frame.depth, stamp / 1e9, camera_pose)
        self._outputs.publish(header, detections, placing)
        self._health.answered((self.get_clock().now().nanoseconds - stamp) / 1e9, len(detections))
        self._last_answer = time.monotonic()
        self._outputs.publish_images(source, frame, detections)
        return detections

    def _check_up(self) -> None:
        self._input.match_publishers()
        trouble = self._input.trouble()
        self._health.publish(self._input.silent_topics(), trouble)
        self._looks.expire(self._config.node.look_timeout, trouble)

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {parameter.name: parameter.value for parameter in parameters}
        try:
            config = Configuration(*(changed(each, values) for each in vars(self._config).values()))
            models = self._models
            if values.keys() & RELOADS_GRASPS:
                models = config.load(keep=None if values.keys() & RELOADS_MODELS else models)
            with self._lock:
                self._outputs.configure(models, config.node)
                models.estimator.settings = config.estimation
                self._config, self._models = config, models
        except SynpoError as error:
            self.get_logger().warning(f"keeping the old parameters: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        self._input.pairer.max_skew = config.input.max_skew
        return SetParametersResult(successful=True)


def main() -> None:
    run(PoseNode)


if __name__ == "__main__":
    main()
