"""For where tf2_ros is not installed. It knows only direct transforms, at their exact stamps."""

from rclpy.time import Time
from tf2_msgs.msg import TFMessage


class TransformException(Exception):
    pass


class Buffer(dict):
    def lookup_transform(self, target, source, time):
        try:
            return self[target, source, time.nanoseconds]
        except KeyError as error:
            raise TransformException("not in the buffer") from error


class TransformListener:
    def __init__(self, buffer, node):
        def remember(message):
            for each in message.transforms:
                stamp = Time.from_msg(each.header.stamp).nanoseconds
                buffer[each.header.frame_id, each.child_frame_id, stamp] = each

        node.create_subscription(TFMessage, "/tf", remember, 100)
