"""Instances as MoveIt collision objects."""

from collections.abc import Mapping, Sequence

import numpy as np
from geometry_msgs.msg import Point, Pose
from rclpy.node import Node
from shape_msgs.msg import Mesh as MeshMessage
from shape_msgs.msg import MeshTriangle
from std_msgs.msg import Header

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.simplification import simplify
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.grasping.grasps import Grasps
from synpo_ros.ros.instances import Instance
from synpo_ros.ros.messages import pose_messages

_FACES = 1000
_NOTICEABLE = 0.002  # metres; each change makes MoveIt check its running plan again


class PlanningScene:
    def __init__(self, node: Node) -> None:
        try:
            from moveit_msgs.msg import CollisionObject
        except ImportError as error:
            raise SynpoError("collision_objects needs the package moveit_msgs") from error
        self._message = CollisionObject
        self._publisher = node.create_publisher(CollisionObject, "collision_object", 500)
        self._meshes: Mapping[str, Mesh] = {}
        self._grasps: Mapping[str, Grasps] = {}
        self._shapes: dict[str, MeshMessage] = {}
        self._sent: dict[str, np.ndarray] = {}
        self._listeners = 0

    def set_models(self, meshes: Mapping[str, Mesh], grasps: Mapping[str, Grasps]) -> None:
        self._meshes, self._grasps, self._shapes = meshes, grasps, {}

    def show(self, header: Header, instances: Sequence[Instance]) -> None:
        """Add, move and remove objects until the scene holds exactly these."""
        for frame in self._sent.keys() - {instance.frame for instance in instances}:
            del self._sent[frame]
            removal = self._message(header=header, id=frame, operation=self._message.REMOVE)
            self._publisher.publish(removal)
        listeners = self._publisher.get_subscription_count()
        if listeners > self._listeners:  # a newcomer cannot move what it was never given
            self._sent.clear()
        self._listeners = listeners
        for instance in instances:
            self._update(header, instance)

    def _update(self, header: Header, instance: Instance) -> None:
        name, before = instance.detection.name, self._sent.get(instance.frame)
        mesh = self._meshes[name]
        probes = transform_points(instance.pose, mesh.centre + np.eye(3) * mesh.diameter / 2)
        if before is not None and np.linalg.norm(probes - before, axis=1).max() < _NOTICEABLE:
            return
        self._sent[instance.frame] = probes
        message = self._message(header=header, id=instance.frame, operation=self._message.MOVE)
        (message.pose,) = pose_messages([instance.pose])
        if before is None:
            named = self._grasps[name].named if name in self._grasps else {}
            message.operation = self._message.ADD
            message.meshes, message.mesh_poses = [self._shape(name)], [Pose()]
            message.subframe_names = list(named)
            message.subframe_poses = pose_messages(list(named.values()))
        self._publisher.publish(message)

    def _shape(self, name: str) -> MeshMessage:
        if name not in self._shapes:
            mesh = simplify(self._meshes[name], _FACES)
            self._shapes[name] = MeshMessage(
                vertices=[Point(x=x, y=y, z=z) for x, y, z in mesh.vertices.tolist()],
                triangles=[MeshTriangle(vertex_indices=face) for face in mesh.faces.tolist()],
            )
        return self._shapes[name]
