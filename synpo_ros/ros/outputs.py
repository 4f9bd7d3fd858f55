"""Everything that the pose node publishes about a frame."""

from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Pose, PoseArray, PoseStamped
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

from synpo_ros.domain.pencil import pencil
from synpo_ros.estimation.detection import Detection
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.rendering.overlay import draw_poses
from synpo_ros.ros.configuration import Models
from synpo_ros.ros.instances import Favourites, FramePool, Instance
from synpo_ros.ros.markers import Markers
from synpo_ros.ros.messages import image_message, pose_messages, transform_message
from synpo_ros.ros.node_settings import NodeSettings
from synpo_ros.ros.planning_scene import PlanningScene
from synpo_ros.sensors.camera_messages import DecodedFrame

_QUEUE = 10


class Outputs:
    """Not thread-safe: the node calls it under its lock."""

    def __init__(self, node: Node, models: Models, settings: NodeSettings) -> None:
        self._node = node
        # TF is global, so nodes in two namespaces must not name their frames alike.
        self._prefix = f"{node.get_namespace()}/".lstrip("/")
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._detections = node.create_publisher(Detection3DArray, "~/detections", _QUEUE)
        self._overlay = node.create_publisher(Image, "~/overlay", 1)
        self._pencil = node.create_publisher(Image, "~/pencil", 1)
        self._poses: dict[str, Publisher] = {}
        self._grasps: dict[str, Publisher] = {}
        self._markers = Markers(node)
        self._scene: PlanningScene | None = None
        self._header = Header()
        self._instances: list[Instance] = []
        self._models: Models = None  # type: ignore[assignment]
        self.forget_instances()
        self.configure(models, settings)

    def configure(self, models: Models, settings: NodeSettings) -> None:
        """If this raises, nothing has changed."""
        if settings.collision_objects and self._scene is None:
            self._scene = PlanningScene(self._node)
            self._scene.set_models(models.meshes, models.grasps)
        self._settings = settings
        if models is self._models:
            self.refresh()
            return
        self.withdraw()
        if self._models is None or models.tracker is not self._models.tracker:
            self.forget_instances()
        self._models = models
        self._markers.set_meshes(models.meshes)
        if self._scene:
            self._scene.set_models(models.meshes, models.grasps)
        names = models.ros_names
        self._offer(self._poses, PoseStamped, [f"~/{names[name]}/pose" for name in names])
        self._offer(self._grasps, PoseArray, [f"~/{names[name]}/grasps" for name in models.grasps])

    def forget_instances(self) -> None:
        """Let the next frame's most pickable instances have number 0 and the pose topics."""
        self._pool, self._favourites = FramePool(), Favourites()

    def publish(self, header: Header, detections: Sequence[Detection], placing: np.ndarray) -> None:
        """Publish poses. `placing` leads from the optical frame to the header's."""
        names = self._models.ros_names
        instances = [
            Instance(found, f"{self._prefix}{names[found.name]}_{number}", placing @ found.pose)
            for found, number in zip(detections, self._pool.assign(detections))
        ]
        poses = pose_messages([instance.pose for instance in instances])
        stamp = header.stamp.sec + header.stamp.nanosec / 1e9
        for index in self._favourites.choose(detections, stamp):
            publisher = self._poses[f"~/{names[detections[index].name]}/pose"]
            publisher.publish(PoseStamped(header=header, pose=poses[index]))
        described = [
            _detection_message(
                header, each, pose, self._models.meshes[each.detection.name], placing
            )
            for each, pose in zip(instances, poses)
        ]
        self._detections.publish(Detection3DArray(header=header, detections=described))
        self._publish_frames(header, instances, poses)
        self._publish_grasps(header, detections, placing)
        self._header, self._instances = header, instances
        self.refresh()

    def publish_images(
        self, header: Header, frame: DecodedFrame, detections: Sequence[Detection]
    ) -> None:
        if self._overlay.get_subscription_count():
            meshes = self._models.meshes
            drawn = [(meshes[d.name], d.pose, f"{d.name} {d.score:.2f}") for d in detections]
            picture = draw_poses(frame.rgb, frame.camera, drawn)
            self._overlay.publish(image_message(header, picture, "rgb8"))
        if self._pencil.get_subscription_count():
            self._pencil.publish(image_message(header, pencil(frame.rgb), "mono8"))

    def refresh(self) -> None:
        """Bring RViz and MoveIt, which keep what they are told, in line with the last frame."""
        self._markers.show({each.frame: each.detection.name for each in self._instances})
        if self._scene:
            shown = self._instances if self._settings.collision_objects else []
            self._scene.show(self._header, shown)

    def withdraw(self) -> None:
        self._instances = []
        self.refresh()

    def _offer(self, publishers: dict[str, Publisher], kind: type, topics: list[str]) -> None:
        for topic in publishers.keys() - topics:
            self._node.destroy_publisher(publishers.pop(topic))
        for topic in set(topics) - publishers.keys():
            publishers[topic] = self._node.create_publisher(kind, topic, _QUEUE)

    @property
    def _tolerances(self) -> tuple[float, float]:
        return self._settings.grasp_position_tolerance, self._settings.grasp_angle_tolerance

    def _publish_frames(self, header: Header, instances: list[Instance], poses: list[Pose]) -> None:
        transforms = []
        for instance, pose in zip(instances, poses):
            transforms.append(transform_message(header, instance.frame, pose))
            if grasps := self._models.grasps.get(instance.detection.name):
                names = grasps.certain_names(instance.detection, *self._tolerances)
                parent = Header(stamp=header.stamp, frame_id=instance.frame)
                for name, grasp in zip(names, pose_messages([grasps.named[n] for n in names])):
                    transforms.append(transform_message(parent, f"{instance.frame}/{name}", grasp))
        if transforms:
            self._tf.publish(TFMessage(transforms=transforms))

    def _publish_grasps(
        self, header: Header, detections: Sequence[Detection], placing: np.ndarray
    ) -> None:
        for name, grasps in self._models.grasps.items():
            publisher = self._grasps[f"~/{self._models.ros_names[name]}/grasps"]
            if publisher.get_subscription_count():
                parts = [grasps.choose(d, *self._tolerances) for d in detections if d.name == name]
                poses = pose_messages(placing @ np.concatenate(parts)) if parts else []
                publisher.publish(PoseArray(header=header, poses=poses))


def _detection_message(
    header: Header, instance: Instance, pose: Pose, mesh: Mesh, placing: np.ndarray
) -> Detection3D:
    found = instance.detection
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = found.name, float(found.score)
    result.pose.pose = pose
    turn = np.zeros((6, 6))
    turn[:3, :3] = turn[3:, 3:] = placing[:3, :3]
    result.pose.covariance = (turn @ found.covariance @ turn.T).ravel()
    message = Detection3D(header=header, results=[result], id=str(found.id))
    centre, size = message.bbox.center.position, message.bbox.size
    centre.x, centre.y, centre.z = transform_points(instance.pose, mesh.centre).tolist()
    size.x, size.y, size.z = (mesh.bounds[1] - mesh.bounds[0]).tolist()
    message.bbox.center.orientation = pose.orientation
    return message
