"""What the node says about itself: each problem once in the log, and diagnostics."""

import re
import threading
import time
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

_FORGET_AFTER = 30.0  # seconds without a cause before it is news again
_MAX_CAUSES = 32


class Health:
    """Safe to call from the worker and the executor at once."""

    def __init__(self, node: Node) -> None:
        self._problem: str | None = None
        self._node, self._lock = node, threading.Lock()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 1)
        self._causes: dict[str, float] = {}
        self._owes_good_news = False
        self._latencies: list[float] = []
        self._since = time.monotonic()
        self._instances = 0

    def refused(self, problem: str) -> None:
        """A frame was of no use."""
        self._problem = problem
        self._log_once(problem)

    def answered(self, latency: float, instances: int) -> None:
        with self._lock:
            self._problem, self._instances = None, instances
            self._latencies.append(latency)
            if self._owes_good_news:
                self._owes_good_news = False
                self._node.get_logger().info("frames are being answered")

    def publish(self, silent_topics: list[str], input_trouble: str | None) -> None:
        if input_trouble:
            self._log_once(input_trouble)
        now = time.monotonic()
        with self._lock:
            latencies, self._latencies = self._latencies, []
            seconds, self._since = now - self._since, now
            problem, instances = input_trouble or self._problem, self._instances
        values = {
            "rate (Hz)": f"{len(latencies) / seconds:.1f}",
            "latency (ms)": f"{1000 * median(latencies):.1f}" if latencies else "",
            "instances": str(instances) if latencies else "",
            "silent inputs": ", ".join(silent_topics),
        }
        level = DiagnosticStatus.WARN if latencies else DiagnosticStatus.ERROR
        status = DiagnosticStatus(
            level=level if problem else DiagnosticStatus.OK,
            name=f"{self._node.get_fully_qualified_name()[1:]}: poses",
            message=problem or ("answering frames" if latencies else "waiting"),
            hardware_id="none",
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _log_once(self, problem: str) -> None:
        # Stamps and sizes in the text change from frame to frame while the cause stays.
        cause, now = re.sub(r"[\d.]+", "", problem), time.monotonic()
        with self._lock:
            self._causes = {k: t for k, t in self._causes.items() if now - t < _FORGET_AFTER}
            if cause not in self._causes:
                if len(self._causes) >= _MAX_CAUSES:
                    return
                self._node.get_logger().warning(problem)
                self._owes_good_news = True
            self._causes[cause] = now
