"""Mixed precision, where the hardware makes it faster."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest type that the device multiplies in hardware; emulation is far slower."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    description = Path("/proc/cpuinfo")
    flags = description.read_bytes().split() if description.exists() else []
    return torch.bfloat16 if b"avx512_bf16" in flags else torch.float32


class MixedPrecision(nn.Module):
    """Runs a network in the fast type and layout, and hands float32 to the loss."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.network = network
        self.device_type, self.dtype = device.type, fast_dtype(device)

    def forward(self, images: torch.Tensor) -> Any:
        images = images.contiguous(memory_format=torch.channels_last)
        if self.dtype == torch.float32:
            return self.network(images)
        with torch.autocast(self.device_type, self.dtype):
            output = self.network(images)
        return output.float() if torch.is_tensor(output) else [part.float() for part in output]
