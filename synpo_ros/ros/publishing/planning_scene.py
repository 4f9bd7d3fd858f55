"""Instances as MoveIt collision objects."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import Point, Pose
from rclpy.node import Node
from shape_msgs.msg import Mesh as MeshMessage
from shape_msgs.msg import MeshTriangle
from std_msgs.msg import Header

from synpo_ros.errors import SynpoError
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.transforms import transform_points
from synpo_ros.grasping.grasps import Grasps
from synpo_ros.ros.messages import bare_mesh, pose_messages
from synpo_ros.ros.publishing.instances import Instance

_FACES = 1000
_NOTICEABLE = 0.002  # metres; each change makes MoveIt check its running plan again
# An object is removed once it has been missing for both this many frames and this many seconds.
_MISSED_FRAMES, _MISSED_SECONDS = 3, 0.5
# In a frame that may be moving: the most seconds, and metres at the instances' speed in that frame,
# by which a pose may be out of date.
_OLDEST_POSE, _MOST_DRIFT = 1.0, 0.02


@dataclass
class _SceneObject:
    """An object that MoveIt has been told about.

    Attributes:
        landmarks: Three points that move with it, as last sent; None if it must be added again.
    """

    track: int | None
    landmarks: np.ndarray | None
    last_seen: float
    missed_frames: int = 0


class PlanningScene:
    """Keeps MoveIt's scene in step with the frames.

    A pose is sent only as the result of a new frame, and never repeated. Since an earlier frame,
    the camera may have moved or the part may have been picked, and MoveIt ignores stamps.
    """

    def __init__(self, node: Node, clock: Callable[[], float] = time.monotonic) -> None:
        try:
            from moveit_msgs.msg import CollisionObject
        except ImportError as error:
            raise SynpoError("collision_objects needs the package moveit_msgs") from error
        self._message, self._clock = CollisionObject, clock
        self._publisher = node.create_publisher(CollisionObject, "collision_object", 500)
        self._meshes: Mapping[str, Mesh] = {}
        self._grasps: Mapping[str, Grasps] = {}
        self._shapes: dict[str, MeshMessage] = {}
        self._objects: dict[str, _SceneObject] = {}
        self._header = Header()
        self._listeners = 0
        self._places: dict[int | None, np.ndarray] = {}  # by track, in the last frame
        self._updated = 0.0

    def set_models(self, meshes: Mapping[str, Mesh], grasps: Mapping[str, Grasps]) -> None:
        self._meshes, self._grasps, self._shapes = meshes, grasps, {}

    def update(
        self, header: Header, instances: Sequence[Instance], is_look: bool = False, age: float = 0.0
    ) -> str | None:
        """Add, move and remove objects after a frame. Return a warning if poses were held back.

        Args:
            is_look: Whether this is the answer to a look, which replaces the scene at once.
            age: The seconds for which the header's frame may have moved since the image was taken.
        """
        self._header, now = header, self._clock()
        listeners = self._publisher.get_subscription_count()
        seen = {instance.frame for instance in instances}
        for frame, known in list(self._objects.items()):
            if is_look or listeners > self._listeners:  # MOVE fails on an object that is not there.
                known.landmarks = None
            known.missed_frames += 1
            if frame in seen:
                known.missed_frames, known.last_seen = 0, now
            elif is_look or (
                known.missed_frames >= _MISSED_FRAMES and now - known.last_seen >= _MISSED_SECONDS
            ):
                self._remove(frame)
        self._listeners = listeners
        if self._drift(instances, now, age) > _MOST_DRIFT or (instances and age > _OLDEST_POSE):
            return (
                f"collision objects are not updated, since the poses are {age:.2f} s old and the "
                "camera may have moved: set fixed_frame"
            )
        for instance in instances:
            self._place(instance, now)
        return None

    def _drift(self, instances: Sequence[Instance], now: float, age: float) -> float:
        """How far the slowest instance moves in `age` seconds. A moving camera moves them all."""
        before, elapsed = self._places, max(now - self._updated, 1e-3)
        self._places = {each.detection.id: each.pose[:3, 3] for each in instances}
        self._updated = now
        moves = [math.dist(at, before[id]) for id, at in self._places.items() if id in before]
        return min(moves, default=0.0) * age / elapsed

    def clear(self) -> None:
        for frame in list(self._objects):
            self._remove(frame)

    def _remove(self, frame: str) -> None:
        del self._objects[frame]
        removal = self._message(header=self._header, id=frame, operation=self._message.REMOVE)
        self._publisher.publish(removal)

    def _place(self, instance: Instance, now: float) -> None:
        name, track, frame = instance.detection.name, instance.detection.id, instance.frame
        mesh, known = self._meshes[name], self._objects.get(frame)
        # A new track may be another part under the name of one that the robot has taken away.
        before = known.landmarks if known and known.track == track else None
        landmarks = transform_points(instance.pose, mesh.centre + np.eye(3) * mesh.diameter / 2)
        if before is not None and np.linalg.norm(landmarks - before, axis=1).max() < _NOTICEABLE:
            return
        self._objects[frame] = _SceneObject(track, landmarks, now)
        message = self._message(header=self._header, id=frame, operation=self._message.MOVE)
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
            mesh = bare_mesh(self._meshes[name], _FACES)
            self._shapes[name] = MeshMessage(
                vertices=[Point(x=x, y=y, z=z) for x, y, z in mesh.vertices.tolist()],
                triangles=[MeshTriangle(vertex_indices=face) for face in mesh.faces.tolist()],
            )
        return self._shapes[name]
