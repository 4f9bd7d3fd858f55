"""What the tasks of the networks that label cells share."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import StoredNetwork
from synpo_ros.networks.quantisation import with_quantised_copy
from synpo_ros.training.loop import warm_then_decay
from synpo_ros.training.muon import muon_optimisers

RATE, _WEIGHT_DECAY = 0.03, 0.05


class TileTask(ABC):
    def __init__(
        self,
        network: nn.Module,
        batches: Callable[[int], dict[str, np.ndarray]],
        steps: int,
        base_rate: float = RATE,
    ) -> None:
        self.network, self.steps = network, max(steps, 1)
        self._batches, self._base_rate = batches, base_rate

    def batch(self, step: int) -> dict[str, np.ndarray]:
        return self._batches(step)

    @abstractmethod
    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor: ...

    def optimisers(self) -> list[torch.optim.Optimizer]:
        heads = [layer for name, layer in self.network.named_modules() if name.endswith("head")]
        return muon_optimisers(self.network, self._base_rate, _WEIGHT_DECAY, heads)

    def rate(self, step: int) -> float:
        return warm_then_decay(step, self.steps)

    def stored(self) -> StoredNetwork:
        images = np.concatenate([self.batch(self.steps + step)["image"] for step in range(2)])
        return with_quantised_copy(store_network(self.network, images[:1]), images)
