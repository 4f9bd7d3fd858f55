"""The state of a stopped training run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from synpo_ros.errors import SynpoError
from synpo_ros.networks.archive import read_archive, reporting_damage, write_archive

_KIND = "checkpoint"
_MAX_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Learner:
    """All that changes in training."""

    network: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    scaler: torch.amp.GradScaler


@dataclass(frozen=True)
class Checkpoint:
    """Where a run keeps its state.

    Attributes:
        identity: Any text that differs between runs that must not continue one another, such as
            the settings and a digest of the mesh.
        interval: Seconds between saves.
    """

    path: Path
    identity: str
    interval: float = 60.0

    def save(self, learner: Learner, steps_done: int) -> None:
        tensors = {f"network/{name}": t for name, t in learner.network.state_dict().items()}
        for number, optimiser in enumerate(learner.optimisers):
            for weight, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{weight}/{name}": t for name, t in state.items()}
        contents = {
            "identity": self.identity,
            "steps_done": steps_done,
            "scaler": learner.scaler.state_dict(),
        }
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_archive(self.path, _KIND, contents, arrays, _MAX_BYTES, compress=False)

    def resume(self, learner: Learner) -> int:
        """Load the saved state, if there is one, and return the number of steps done."""
        if not self.path.exists():
            return 0
        contents, arrays = read_archive(self.path, _KIND, _MAX_BYTES)
        with reporting_damage(self.path, _KIND):
            if contents["identity"] != self.identity:
                raise SynpoError(
                    f"the checkpoint {self.path} is of a run with another mesh or other settings: "
                    "repeat that command to resume it, or delete the file"
                )
            weights = {}
            for key, array in arrays.items():
                owner, _, name = key.partition("/")
                if owner == "network":
                    weights[name] = torch.from_numpy(array)
                else:
                    _restore_state(learner.optimisers[int(owner)], name, torch.from_numpy(array))
            learner.network.load_state_dict(weights)
            if contents["scaler"]:
                learner.scaler.load_state_dict(contents["scaler"])
            return int(contents["steps_done"])


def _restore_state(optimiser: torch.optim.Optimizer, key: str, saved: torch.Tensor) -> None:
    # Not load_state_dict: fused optimisers need the state in their weight's own memory layout.
    number, name = key.split("/")
    weight, group = [(w, g) for g in optimiser.param_groups for w in g["params"]][int(number)]
    if name == "step":
        saved = saved.to(weight.device if group.get("fused") else "cpu")
    else:
        saved = torch.empty_like(weight).copy_(saved)
    optimiser.state[weight][name] = saved


# The checkpoint for the network of a name, if any is kept.
Checkpoints = Callable[[str], Checkpoint | None]
