"""The batches, loss and optimiser of the pose interpreter."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import nn

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.surface import sample_surface
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.edges_coding import PAPER_CAMERA, EdgeCoder, Variant
from synpo_ros.networks.pose_interpreter import PoseInterpreter
from synpo_ros.networks.pose_targets import to_wxyz
from synpo_ros.synthesis.edge_views import LabelledView, ViewSource, drop_edges, roughen_mask
from synpo_ros.training.loop import REUSE_STRIDE, warm_then_decay
from synpo_ros.training.muon import muon_optimisers

LOSS_POINTS = 1000
_TAUGHT_GUESSES = 3  # the number of anchors, drawn for each image, that the loss applies to
_ANCHOR_SPREAD = math.radians(20)
_CHOICE_WEIGHT = 0.05
_REUSE_AFTER = 2 * REUSE_STRIDE  # steps between the uses of a view


@dataclass(frozen=True)
class Schedule:
    """The length, optimiser and augmentation of a training run.

    Attributes:
        uses: How often a view is shown. Its zoom is rotated and shifted anew each time.
        muon: Use Muon with warm-up and decay, in place of the published SGD with step decay.
        dropout: Whether edges are dropped at random.
        rough_masks: The share of images whose mask and box are perturbed, as predicted ones are.
        rolls: Whether a zoom may be rotated about its optical axis.
    """

    samples: int
    batch: int
    uses: int
    rate: float
    muon: bool
    dropout: bool = True
    rough_masks: float = 0.9
    rolls: bool = True


SCHEDULES = {
    "default": Schedule(samples=160_000, batch=64, uses=8, rate=3e-3, muon=True),
    # 3,000 epochs; in Wu et al.'s code an epoch is one of ten subsets, here of 64,000 images.
    "paper": Schedule(
        samples=3000 * 6400, batch=32, uses=1, rate=0.01, muon=False, rough_masks=0.5
    ),
}


def quaternion_matrices(quaternions: torch.Tensor) -> torch.Tensor:
    """(..., 3, 3) from unit (..., 4) w, x, y, z."""
    w, x, y, z = quaternions.unbind(-1)
    halves = [
        *(0.5 - y * y - z * z, x * y - z * w, x * z + y * w),
        *(x * y + z * w, 0.5 - x * x - z * z, y * z - x * w),
        *(x * z - y * w, y * z + x * w, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(halves, -1).unflatten(-1, (3, 3))


def l4_loss(
    points: torch.Tensor,
    position_errors: torch.Tensor,
    quaternions: torch.Tensor,
    true_quaternions: torch.Tensor,
    anchors: torch.Tensor,
) -> torch.Tensor:
    """The L1 distance of (N, 3) points under two poses, and a penalty on a negative real part.

    The real part is taken relative to the anchor, which in the published loss is the identity. The
    distance is a mean over four homogeneous coordinates, as in Wu et al.'s code.
    """
    turn_errors = quaternion_matrices(quaternions) - quaternion_matrices(true_quaternions)
    gaps = turn_errors @ points.T + position_errors[..., None]
    return 0.75 * gaps.abs().mean() + torch.relu(-(quaternions * anchors).sum(-1)).mean()


class EdgesTask:
    """Learns from `views`: whole frames of `PAPER_CAMERA` for the paper's size, else any views."""

    def __init__(
        self,
        mesh: Mesh,
        symmetry: Symmetry,
        views: ViewSource,
        variant: Variant,
        schedule: Schedule,
        seed: int,
    ) -> None:
        self.variant, self.schedule, self._seed, self._views = variant, schedule, seed, views
        self.steps = math.ceil(schedule.samples / schedule.batch)
        self.coder = EdgeCoder(variant, mesh, symmetry)
        self._members = symmetry.transforms(72)[:, :3, :3]
        points = sample_surface(mesh, LOSS_POINTS, np.random.default_rng(seed))[0]
        self._points = torch.tensor((points - self.coder.centre) / self.coder.unit).float()
        self._group = lru_cache(2 * _REUSE_AFTER * (schedule.uses - 1))(self._make_group)

        torch.manual_seed(seed)
        size = (variant.side,) * 2 if variant.side else (PAPER_CAMERA.width, PAPER_CAMERA.height)
        network = PoseInterpreter(*size, variant.channels, variant.guesses)
        groups = {1: "C1", 60: "I"}
        self._anchors = to_wxyz(Rotation.create_group(groups[variant.guesses])).astype(np.float32)
        with torch.no_grad():
            network.orientation.weight *= 0.1
            network.orientation.bias.copy_(torch.tensor(self._anchors).flatten())
        self.network: nn.Module = network

    def _make_group(self, number: int) -> list[LabelledView]:
        rng = np.random.default_rng([self._seed, 0, number])
        return [self._views(rng) for _ in range(self.schedule.batch // self.schedule.uses)]

    def _picture(
        self, rng: np.random.Generator, labelled: LabelledView
    ) -> tuple[np.ndarray, Zoom, np.ndarray]:
        view, rough = labelled.view, rng.random() < self.schedule.rough_masks
        zoom = self.variant.zoom_in(view, rng.uniform(0, 2 * math.pi) * self.schedule.rolls)
        if self.variant.side:
            across, down, growth = rng.normal(0, 0.05 if rough else 0.005, 3)
            wrong = Zoom(np.eye(3), zoom.camera).moved(across, down, math.exp(2 * growth))
            zoom = Zoom(zoom.rotation @ wrong.rotation, wrong.camera)
            view = view.through(zoom)
        view = roughen_mask(rng, view) if rough else view
        view = drop_edges(rng, view) if self.schedule.dropout else view
        return self.variant.network_input(view), zoom, zoom.from_optical(labelled.pose)

    def batch(self, step: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self._seed, 1, step])
        groups = [self._group(step + use * _REUSE_AFTER) for use in range(self.schedule.uses)]
        pictures = [self._picture(rng, labelled) for group in groups for labelled in group]
        images, zooms, poses = zip(*pictures, strict=True)
        positions = list(map(self.coder.encode_position, poses, zooms))
        targets = self._orientation_targets(rng, np.array(poses)[:, :3, :3])
        return {"images": np.stack(images), "positions": np.array(positions, np.float32), **targets}

    def _orientation_targets(
        self, rng: np.random.Generator, rotations: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The target probability of each anchor, and target quaternions for a few anchors.

        Those are drawn by that probability. Each gets the symmetric equivalent nearest to it.
        """
        alike = Rotation.from_matrix((rotations[:, None] @ self._members).reshape(-1, 3, 3))
        quaternions = to_wxyz(alike).astype(np.float32).reshape(len(rotations), -1, 4)
        cosines = np.abs(quaternions @ self._anchors.T)
        angles = 2 * np.arccos(np.minimum(cosines.max(1), 1))
        chances = np.exp(-0.5 * (angles / _ANCHOR_SPREAD) ** 2)
        chances /= chances.sum(1, keepdims=True)
        draws = rng.random((len(rotations), min(_TAUGHT_GUESSES, self.variant.guesses), 1))
        taught = (draws > chances.cumsum(1)[:, None, :-1]).sum(2)
        rows = np.arange(len(rotations))[:, None]
        nearest = quaternions[rows, cosines.argmax(1)[rows, taught]]
        return {"chances": chances.astype(np.float32), "taught": taught, "quaternions": nearest}

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        output, taught, count = network(batch["images"]), batch["taught"], self.variant.guesses
        quaternions = output[:, 3 : 3 + 4 * count].unflatten(1, (count, 4))
        loss = l4_loss(
            self._points.to(output.device),
            (output[:, :3] - batch["positions"])[:, None],
            quaternions.take_along_dim(taught[..., None], 1),
            batch["quaternions"],
            torch.as_tensor(self._anchors, device=output.device)[taught],
        )
        if count == 1:
            return loss
        choice = nn.functional.cross_entropy(output[:, 3 + 4 * count :], batch["chances"])
        return loss + _CHOICE_WEIGHT * choice

    def optimisers(self) -> list[torch.optim.Optimizer]:
        network, rate = self.network, self.schedule.rate
        if self.schedule.muon:
            assert isinstance(network, PoseInterpreter)
            return muon_optimisers(network, rate, heads=network.heads)
        return [torch.optim.SGD(network.parameters(), rate, momentum=0.9, weight_decay=1e-4)]

    def rate(self, step: int) -> float:
        if self.schedule.muon:
            return warm_then_decay(step, self.steps)
        return 0.1 ** min(int(3000 * step / self.steps) // 700, 2)
