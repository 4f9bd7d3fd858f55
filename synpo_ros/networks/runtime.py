"""Running a stored network: ONNX Runtime on the CPU, torch on CUDA."""

import threading
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import onnxruntime

from synpo_ros.devices import resolve_device
from synpo_ros.errors import SynpoError
from synpo_ros.files import one_line
from synpo_ros.networks.model import StoredNetwork
from synpo_ros.threads import is_one_of_several, thread_count

Runner = Callable[[np.ndarray], np.ndarray]

_GPU = threading.Lock()  # cuDNN's flags belong to the whole process


def make_runner(stored: StoredNetwork, device: str = "auto", threads: int = 0) -> Runner:
    """A function from NCHW float32 to the network's output. `threads` 0 takes up to four cores."""
    device = resolve_device(device)
    if device == "cpu":
        return _onnx_runner(stored, thread_count(threads))
    return torch_runner(stored, device)


def _onnx_runner(stored: StoredNetwork, threads: int) -> Runner:
    session_with = cache(partial(_session, stored))
    session_with(threads)  # a damaged network is refused at once

    def run(batch: np.ndarray) -> np.ndarray:
        session = session_with(1 if is_one_of_several() else threads)
        return session.run(None, {"input": np.ascontiguousarray(batch, np.float32)})[0]

    return run


def _session(stored: StoredNetwork, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    # Threads that spin on after a run would take the cores that refinement needs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        graph = stored.quantised or stored.onnx
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise SynpoError(
            f"ONNX Runtime cannot load the network ({one_line(error)}): train the model again"
        ) from error


def torch_runner(stored: StoredNetwork, device: str) -> Runner:
    import torch

    from synpo_ros.networks.export import restore_module

    module = restore_module(stored).to(device)

    def run(batch: np.ndarray) -> np.ndarray:
        # TF32 keeps ten bits, which would make poses differ from the CPU's.
        with (
            _GPU,
            torch.inference_mode(),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            inputs = torch.from_numpy(np.ascontiguousarray(batch, np.float32))
            return module(inputs.to(device)).cpu().numpy()

    return run
