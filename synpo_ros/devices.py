"""What the machine has to compute with. Torch is imported only if there may be a GPU."""

import ctypes
import logging
import os

from synpo_ros.errors import SynpoError
from synpo_ros.files import one_line

_log = logging.getLogger(__name__)


def all_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """All the cores, but no more than OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(all_cores(), int(asked)) if asked.isdecimal() and int(asked) else all_cores()


def resolve_device(device: str) -> str:
    """Turn the `device` setting into "cpu" or "cuda:N". Auto takes only a GPU that computes."""
    if device == "cpu":
        return device
    count = _count_gpus()
    if device == "auto" and not count:
        return "cpu"
    # Under torchrun each process takes the GPU of its own number.
    index = int(device.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    fault = _gpu_fault(index) if index < count else f"torch finds {count} CUDA devices"
    if not fault:
        return f"cuda:{index}"
    # One of several processes cannot move to the CPU alone.
    if device == "auto" and os.environ.get("WORLD_SIZE", "1") == "1":
        _log.warning("using the CPU, not cuda:%d: %s", index, fault)
        return "cpu"
    raise SynpoError(
        f"the device is cuda:{index}, but {fault}: "
        "use the device cpu, or install a CUDA build of torch that suits the GPU"
    )


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _count_gpus() -> int:
    if not _has_driver():
        return 0
    try:
        import torch

        return torch.cuda.device_count() if torch.cuda.is_available() else 0
    except Exception:  # torch is missing, or was built for other libraries than are here
        return 0


def _gpu_fault(index: int) -> str:
    """Torch also lists a GPU that is full, is reserved, or is too old or new for its kernels."""
    import torch

    try:
        ones = torch.ones(1, 1, 3, 3, device=f"cuda:{index}")
        torch.conv2d(ones, ones).item()
    except Exception as error:  # torch raises whatever its libraries report
        return f"it cannot compute ({one_line(error)})"
    return ""
