"""`synpo generate` as a node, with its progress and a preview on topics."""

from sensor_msgs.msg import Image
from std_msgs.msg import Float32, Header

from synpo_ros.datasets.generation import SetGenerator
from synpo_ros.rendering.overlay import draw_poses
from synpo_ros.ros.messages import image_message
from synpo_ros.ros.parameters import declare, refuse_misspelt
from synpo_ros.ros.running import StoppableNode, run
from synpo_ros.synthesis.set_settings import SetSettings


class GeneratorNode(StoppableNode):
    """Makes a frame at each turn of the executor, and exits when the set is whole."""

    def __init__(self) -> None:
        super().__init__("synpo_generator")
        self._settings = declare(self, SetSettings, fixed=True)
        refuse_misspelt(self)
        self._progress = self.create_publisher(Float32, "~/progress", 10)
        self._preview = self.create_publisher(Image, "~/preview", 1)
        self._generator = SetGenerator(self._settings)
        self._frames = self._generator.run()
        self.every(0.001, self._make_frame)

    def close(self) -> None:
        self._frames.close()

    def _make_frame(self) -> None:
        progress, count = next(self._frames, None), self._settings.count
        if progress is None:
            self.get_logger().info(f"{self._settings.output} is complete")
            self.running = False
            return
        self._progress.publish(Float32(data=progress.done / count))
        self.get_logger().info(f"{progress.done} of {count} frames", throttle_duration_sec=5)
        if self._preview.get_subscription_count():
            mesh, frame = self._generator.subject.shape.mesh, progress.frame
            drawn = [(mesh, pose, "") for pose in frame.poses]
            header = Header(stamp=self.get_clock().now().to_msg(), frame_id="rendered_camera")
            picture = draw_poses(frame.rgb, self._generator.camera, drawn)
            self._preview.publish(image_message(header, picture, "rgb8"))


def main() -> None:
    run(GeneratorNode)


if __name__ == "__main__":
    main()
