"""What the machine has to compute with. Torch is imported only if there may be a GPU."""

import ctypes
import importlib.util
import os

from synpo_ros.errors import SynpoError


def all_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """All the cores, but no more than OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(all_cores(), int(asked)) if asked.isdecimal() and int(asked) else all_cores()


def resolve_device(device: str) -> str:
    """Turn the `device` setting into "cpu" or "cuda:N"."""
    if device == "cpu":
        return device
    count = _count_gpus()
    if device == "auto" and not count:
        return "cpu"
    # Under torchrun each process takes the GPU of its own number.
    index = int(device.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= count:
        raise SynpoError(
            f"the device is cuda:{index}, but torch finds {count} CUDA devices: "
            "use the device cpu, or install a CUDA build of torch"
        )
    return f"cuda:{index}"


def _count_gpus() -> int:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    if importlib.util.find_spec("torch") is None:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
