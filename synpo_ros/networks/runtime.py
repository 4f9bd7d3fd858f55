"""Running a stored network: ONNX Runtime on the CPU, torch on CUDA."""

from collections.abc import Callable

import numpy as np
import onnxruntime

from synpo_ros.errors import SynpoError
from synpo_ros.files import one_line
from synpo_ros.networks.devices import resolve_device, usable_cores
from synpo_ros.networks.model import StoredNetwork

Runner = Callable[[np.ndarray], np.ndarray]

_DEFAULT_THREADS = 4  # these networks are too small to gain from more


def make_runner(stored: StoredNetwork, device: str = "auto", threads: int = 0) -> Runner:
    """A function from NCHW float32 to the network's output. `threads` 0 takes up to four cores."""
    device = resolve_device(device)
    if device == "cpu":
        return _onnx_runner(stored, threads or min(usable_cores(), _DEFAULT_THREADS))
    return torch_runner(stored, device)


def _onnx_runner(stored: StoredNetwork, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    # Threads that spin on after a run would take the cores that refinement needs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        graph = stored.quantised or stored.onnx
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise SynpoError(
            f"ONNX Runtime cannot load the network ({one_line(error)}): train the model again"
        ) from error
    return lambda batch: session.run(None, {"input": np.ascontiguousarray(batch, np.float32)})[0]


def torch_runner(stored: StoredNetwork, device: str) -> Runner:
    import torch

    from synpo_ros.networks.export import restore_module

    module = restore_module(stored).to(device)

    def run(batch: np.ndarray) -> np.ndarray:
        # TF32 keeps ten bits, which would make poses differ from the CPU's.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            inputs = torch.from_numpy(np.ascontiguousarray(batch, np.float32))
            return module(inputs.to(device)).cpu().numpy()

    return run
