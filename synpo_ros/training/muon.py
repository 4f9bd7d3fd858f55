"""The Muon optimiser (Jordan et al., 2024). Torch's own takes only matrices, not convolutions."""

from collections.abc import Iterable

import torch
from torch import nn

from synpo_ros.training.precision import fast_dtype

_MOMENTUM = 0.95
# Odd quintics, each the nearest to 1 over the singular values that the one before leaves.
_NEWTON_SCHULZ = ((8.02, -22.583, 16.05), (3.687, -2.653, 0.497), (2.823, -2.037, 0.432))
_ADAM_UPDATE_SIZE = 0.2  # the usual root mean square of an AdamW step, at a rate of 1


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each update made nearly orthogonal. Rates are on AdamW's scale."""

    def __init__(
        self, parameters: Iterable[torch.Tensor], lr: float, weight_decay: float = 0.0
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                update = orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                size = _ADAM_UPDATE_SIZE * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * size)


def orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = (matrix / (matrix.norm() + 1e-12)).to(fast_dtype(matrix.device))
    for a, b, c in _NEWTON_SCHULZ:
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def muon_optimisers(
    network: nn.Module, rate: float, weight_decay: float = 0.01, heads: Iterable[nn.Module] = ()
) -> list[torch.optim.Optimizer]:
    """Muon for the hidden kernels; AdamW for biases, normalisation and the output `heads`."""
    outputs = {id(weight) for head in heads for weight in head.parameters()}
    hidden: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for weight in network.parameters():
        (hidden if weight.ndim > 1 and id(weight) not in outputs else others).append(weight)
    adam = torch.optim.AdamW(others, rate, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
    return [Muon(hidden, rate, weight_decay), adam]
