"""Each instance's mesh in RViz."""

import colorsys
import time
from collections.abc import Mapping

from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.ros.messages import bare_mesh

_FACES = 800
_REPEAT_AFTER = 2.0  # seconds; for an RViz that has just started or been reset
_MOST_AT_ONCE = 4


class Markers:
    """Sends the triangles in the message, so RViz needs no file and may run on another machine.

    A marker is locked to its instance's TF frame, so the triangles need not be sent as it moves.
    """

    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(MarkerArray, "~/markers", 100)
        self._meshes: Mapping[str, Mesh] = {}
        self._points: dict[str, list[Point]] = {}
        self._sent: dict[str, float] = {}

    def set_meshes(self, meshes: Mapping[str, Mesh]) -> None:
        self._meshes, self._points = meshes, {}

    def show(self, models: Mapping[str, str]) -> None:
        """Show exactly these TF frames, each with the mesh of the model that it maps to."""
        gone = [frame for frame in self._sent if frame not in models]
        markers = [_marker(frame, Marker.DELETE) for frame in gone]
        for frame in gone:
            del self._sent[frame]
        if models and self._publisher.get_subscription_count():
            now = time.monotonic()
            ages = {frame: now - self._sent.get(frame, -_REPEAT_AFTER) for frame in models}
            for frame in sorted(ages, key=ages.__getitem__, reverse=True)[:_MOST_AT_ONCE]:
                if ages[frame] >= _REPEAT_AFTER:
                    markers.append(self._mesh_marker(frame, models[frame]))
                    self._sent[frame] = now
        if markers:
            self._publisher.publish(MarkerArray(markers=markers))

    def _mesh_marker(self, frame: str, model: str) -> Marker:
        if model not in self._points:
            mesh = bare_mesh(self._meshes[model], _FACES)
            corners = mesh.vertices[mesh.faces.ravel()].tolist()
            self._points[model] = [Point(x=x, y=y, z=z) for x, y, z in corners]
        marker = _marker(frame, Marker.ADD)
        marker.points = self._points[model]
        hue = (0.35 + 0.618 * list(self._meshes).index(model)) % 1
        red, green, blue = colorsys.hsv_to_rgb(hue, 0.7, 0.95)
        marker.color = ColorRGBA(r=red, g=green, b=blue, a=0.8)
        return marker


def _marker(frame: str, action: int) -> Marker:
    marker = Marker(ns=frame, type=Marker.TRIANGLE_LIST, action=action, frame_locked=True)
    marker.header.frame_id = frame
    marker.scale.x = marker.scale.y = marker.scale.z = 1.0
    return marker
