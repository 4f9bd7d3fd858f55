"""The methods that propose poses. Settings, estimation, training and fine-tuning read this table.

Functions are named as "module:function" and imported on use, so that the settings load neither
numba nor torch, and estimation never loads torch.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from synpo_ros.errors import SynpoError


@dataclass(frozen=True)
class Method:
    """One value of `TrainSettings.method`.

    Attributes:
        networks: The names under which a model may store this method's networks.
        proposer: Takes `ProposerInputs` and returns a `Proposer`.
        trainer: Takes a model and its `Checkpoints`, and returns the `Parts` that it trained.
        finetuner: Takes a network's name, a model and labelled instances, and returns the
            `TrainingTask` that continues that network.
        sizes: The values that `TrainSettings.size` may have.
        whole_frame_sizes: The sizes whose network sees whole frames, and so needs no detector.
        learns_from_data: Whether `TrainSettings.data` may replace its renders.
    """

    networks: tuple[str, ...]
    proposer: str
    trainer: str
    finetuner: str
    sizes: tuple[str, ...] = ("default",)
    whole_frame_sizes: tuple[str, ...] = ()
    learns_from_data: bool = False


METHODS = {
    "regions": Method(
        networks=("regions", "finder", "close_up"),
        proposer="estimation.propose.region_proposer:make_proposer",
        trainer="training.regions.method:train_networks",
        finetuner="training.finetune_tasks:regions_task",
        learns_from_data=True,
    ),
    "synponet": Method(
        networks=("synponet",),
        proposer="estimation.propose.synponet_proposer:make_proposer",
        trainer="training.synponet.method:train_networks",
        finetuner="training.finetune_tasks:synponet_task",
        sizes=("default", "paper"),
        whole_frame_sizes=("paper",),
    ),
    "edges": Method(
        networks=("edges",),
        proposer="estimation.propose.edges_proposer:EdgesProposer",
        trainer="training.edges.method:train_networks",
        finetuner="training.finetune_tasks:edges_task",
        sizes=("default", "paper"),
    ),
}
# The networks of this method also find the boxes and masks that the other methods start from.
DETECTOR = "regions"


def load(function: str) -> Any:
    """Import one of the functions that a `Method` names."""
    return resolve_name(f"synpo_ros.{function}")


def method_of(network: str) -> Method:
    """The method that a stored network belongs to."""
    for method in METHODS.values():
        if network in method.networks:
            return method
    raise SynpoError(
        f"the model has a network named {network!r}, which this version does not know: "
        "upgrade synpo_ros, or train the model again"
    )
