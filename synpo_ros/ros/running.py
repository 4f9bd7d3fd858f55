"""How every node starts and stops."""

import signal
import sys
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from synpo_ros.errors import SynpoError


class StoppableNode(Node):
    """A node that may end by itself, and that can still publish while it closes."""

    running = True

    def close(self) -> None:
        """Called once, after the last callback."""

    def every(self, seconds: float, callback: Callable[[], object]) -> None:
        """Start a timer on the steady clock, since simulated time may stand still."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def run(make_node: Callable[[], StoppableNode]) -> None:
    """Spin until Ctrl-C or SIGTERM, and exit with 0; bad input exits with 1 and one line."""
    try:
        # rclpy's own handlers would shut ROS down before the node has withdrawn its outputs.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        if "Sequence should be of same type" in cause:
            cause += " Write each number of the list with a decimal point, such as 1.0."
        sys.exit(f"error: {cause}")
    # While the node loads, SIGTERM unwinds as Ctrl-C does, so that no partial file is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _spin(make_node())
    except KeyboardInterrupt:  # while still loading
        pass
    except SynpoError as error:
        sys.exit(f"error: {error}")
    finally:
        rclpy.try_shutdown()


def _spin(node: StoppableNode) -> None:
    def stop(*_: Any) -> None:
        node.running = False

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while node.running:
            executor.spin_once(timeout_sec=0.2)
    finally:
        node.close()
        # Under `ros2 launch`, Ctrl-C comes twice: from the terminal and from launch.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        node.destroy_node()
