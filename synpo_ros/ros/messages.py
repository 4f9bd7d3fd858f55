"""Messages from arrays. cv_bridge is not used, since it does not import beside NumPy 2."""

from array import array

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Pose, Transform, TransformStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from synpo_ros.geometry.camera import Camera
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.simplification import simplify
from synpo_ros.geometry.transforms import make_pose
from synpo_ros.ros.health import Report


def pose_messages(poses: np.ndarray | list[np.ndarray]) -> list[Pose]:
    """Convert 4x4 matrices. Converting many at once costs little more than converting one."""
    if not len(poses):
        return []
    stack = np.asarray(poses)
    quaternions = Rotation.from_matrix(stack[:, :3, :3]).as_quat()
    messages = []
    for position, quaternion in zip(stack[:, :3, 3].tolist(), quaternions.tolist()):
        messages.append(Pose())
        at, turn = messages[-1].position, messages[-1].orientation
        at.x, at.y, at.z = position
        turn.x, turn.y, turn.z, turn.w = quaternion
    return messages


def transform_message(header: Header, child: str, pose: Pose) -> TransformStamped:
    message = TransformStamped(header=header, child_frame_id=child)
    shift, at = message.transform.translation, pose.position
    shift.x, shift.y, shift.z = at.x, at.y, at.z
    message.transform.rotation = pose.orientation
    return message


def pose_matrix(message: Pose | Transform) -> np.ndarray:
    if isinstance(message, Pose):
        shift, turn = message.position, message.orientation
    else:
        shift, turn = message.translation, message.rotation
    rotation = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    return make_pose(rotation, (shift.x, shift.y, shift.z))


def image_message(header: Header, pixels: np.ndarray, encoding: str) -> Image:
    data = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).tobytes()
    height, width = pixels.shape[:2]
    message = Image(header=header, height=height, width=width, encoding=encoding)
    message.step = len(data) // height
    message.data = array("B", data)  # given bytes, Humble checks each one: 86 ms an image
    return message


def camera_info_message(header: Header, camera: Camera) -> CameraInfo:
    info = CameraInfo(header=header, width=camera.width, height=camera.height)
    info.distortion_model = camera.model
    info.d = [0.0] * 5 if camera.distortion is None else list(map(float, camera.distortion))
    info.k = np.array(camera.K, np.float64).ravel()
    info.r = np.eye(3).ravel()
    info.p = np.c_[camera.K, np.zeros(3)].ravel()
    return info


def diagnostics_message(stamp: Time, name: str, report: Report) -> DiagnosticArray:
    status = DiagnosticStatus(
        level=getattr(DiagnosticStatus, report.level),
        name=name,
        message=report.message,
        hardware_id="none",
        values=[KeyValue(key=key, value=value) for key, value in report.values.items()],
    )
    return DiagnosticArray(header=Header(stamp=stamp), status=[status])


def bare_mesh(mesh: Mesh, max_faces: int) -> Mesh:
    """Simplify a mesh for a message. Its colours are dropped, since keeping them is slow."""
    return simplify(Mesh(mesh.vertices, mesh.faces), max_faces)
