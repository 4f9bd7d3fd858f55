"""The batches, loss and optimiser of SynPo-Net."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import nn

from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.zoom import Zoom
from synpo_ros.networks.synponet import SynpoNet
from synpo_ros.networks.synponet_coding import SIZES, PoseCoder, Variant
from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.backgrounds import Backgrounds
from synpo_ros.synthesis.subject import Subject
from synpo_ros.synthesis.synponet_images import augment, random_look
from synpo_ros.synthesis.views import frame_view, middle_rotation, render_over, zoomed_view
from synpo_ros.training.loop import warm_then_decay
from synpo_ros.training.muon import muon_optimisers
from synpo_ros.training.shared_cache import shared_cache

ROTATION_WEIGHT = 30.0
HEAD_WEIGHTS = 10.0, 10.0, 40.0
# The paper gives no unit of length. A radian moves a surface by about 30 hundredths of the
# diameter, so that is the unit in which its weight of 30 balances the two terms.
_POSITION_UNITS = 100.0
_CACHE_BYTES = 400 * 2**20
_POSE_BYTES = 4096  # room for the zoom and pose of a cached picture


@dataclass(frozen=True)
class Schedule:
    """A set of `pictures` is shown for `epochs`, then the next set, until `samples` are seen.

    Attributes:
        muon: Use Muon with warm-up and decay, in place of the published Adam at a constant rate.
        dynamic: Augment a picture afresh at each use, rather than once.
        eased: The share of the pictures over which backgrounds fade in. Amid clutter, a new
            network takes hundreds of steps to find the object at all.
    """

    samples: int
    pictures: int
    epochs: int
    batch: int
    rate: float
    muon: bool = False
    dynamic: bool = True
    eased: float = 0.0


SCHEDULES = {
    "default": Schedule(
        samples=200_000, pictures=1024, epochs=4, batch=64, rate=4e-3, muon=True, eased=0.12
    ),
    "paper": Schedule(samples=800 * 40_000, pictures=40_000, epochs=800, batch=16, rate=2e-4),
}


def pose_loss(outputs: list[torch.Tensor], targets: torch.Tensor) -> torch.Tensor:
    """The paper's equations 1 to 3, over the two auxiliary heads and the primary one."""
    total = targets.new_zeros(())
    for weight, output in zip(HEAD_WEIGHTS, outputs, strict=True):
        error = output - targets
        position, rotation = _POSITION_UNITS * error[:, :3].norm(dim=1), error[:, 3:].norm(dim=1)
        total = total + weight * (position + ROTATION_WEIGHT * rotation).mean()
    return total


class SynpoNetTask:
    """The task for `settings.size`, unless a study gives another variant or schedule."""

    def __init__(
        self,
        mesh: Mesh,
        symmetry: Symmetry,
        settings: TrainSettings,
        variant: Variant | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        self.variant = variant = variant or SIZES[settings.size]
        schedule = schedule or SCHEDULES[settings.size]
        self.schedule = replace(schedule, samples=settings.samples or schedule.samples)
        self.steps = math.ceil(self.schedule.samples / schedule.batch)
        self._eased_pictures = schedule.eased * self.schedule.samples / schedule.epochs
        self.seed = settings.seed
        self.subject = Subject(mesh, settings.upright)
        self.backgrounds = Backgrounds(settings.backgrounds, variant.side, variant.side)
        self.coder = PoseCoder(variant, mesh, symmetry, middle_rotation(self.subject))
        # Workers may be on either side of a change of set, so two sets are kept.
        slots, size = 2 * schedule.pictures, 3 * variant.side**2 + _POSE_BYTES
        fits = slots * size <= _CACHE_BYTES
        self._kept_picture = shared_cache(self.picture, slots, size) if fits else self.picture
        torch.manual_seed(settings.seed)
        self.network = SynpoNet(
            variant.side,
            variant.width,
            channels=3 if variant.rgb else 1,
            outputs=7 if variant.quaternion else 6,
            pooling=variant.pooling,
            adjusted=variant.adjusted,
        )

    def picture(self, number: int) -> tuple[np.ndarray, Zoom, np.ndarray]:
        """A render before augmentation, its zoom, and the object's pose in the zoom's frame."""
        rng, variant = np.random.default_rng([self.seed, 0, number]), self.variant
        if variant.whole_frame:
            zoom = Zoom(np.eye(3), variant.frame_camera)
            pose = frame_view(rng, self.subject, zoom.camera)
        else:
            zoom, pose = zoomed_view(rng, self.subject, variant.side)
        background, look = self.backgrounds.pick(rng), random_look(rng, self.subject)
        clutter = min((number + 1) / max(self._eased_pictures, 1), 1.0) ** 2
        if clutter < 1:
            flat = np.full_like(background, rng.integers(256))
            background = cv2.addWeighted(background, clutter, flat, 1 - clutter, 0)
        rgb = render_over(background, self.subject, pose, zoom.camera, *look)
        if not variant.whole_frame and rng.random() < 0.4 * clutter:
            self.backgrounds.cover(rng, rgb)
        if variant.whole_frame and rng.random() < 0.25:
            centre = zoom.camera.project(pose[:3] @ np.append(self.subject.centre, 1))
            rgb = _through_narrower_camera(rng, rgb, centre)
        return rgb, zoom, pose

    def batch(self, step: int) -> dict[str, np.ndarray]:
        schedule = self.schedule
        images, targets = [], []
        for use in range(step * schedule.batch, (step + 1) * schedule.batch):
            epoch, place = divmod(use, schedule.pictures)
            first = epoch // schedule.epochs * schedule.pictures
            number = first + int(_shuffled(schedule.pictures, epoch)[place])
            rgb, zoom, pose = self._kept_picture(number)
            rng = np.random.default_rng([self.seed, 1, use if schedule.dynamic else number])
            images.append(self.variant.network_input(augment(rng, rgb)))
            targets.append(self.coder.encode(pose, zoom))
        return {"images": np.stack(images), "targets": np.stack(targets)}

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return pose_loss(network(batch["images"]), batch["targets"])

    def optimisers(self) -> list[torch.optim.Optimizer]:
        rate = self.schedule.rate
        if self.schedule.muon:
            heads = [head.get_submodule("output") for head in self.network.heads]
            return muon_optimisers(self.network, rate, heads=heads)
        return [torch.optim.Adam(self.network.parameters(), rate, (0.9, 0.99), fused=True)]

    def rate(self, step: int) -> float:
        return warm_then_decay(step, self.steps) if self.schedule.muon else 1.0


@lru_cache(maxsize=2)
def _shuffled(count: int, epoch: int) -> np.ndarray:
    return np.random.default_rng(epoch).permutation(count)


def _through_narrower_camera(
    rng: np.random.Generator, rgb: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Imitate a narrower lens: keep a window around the pixel `centre`, and repeat its border."""
    side = len(rgb)
    left, top = (rng.random(2) * np.maximum(centre - 0.15 * side, 0)).astype(int)
    right, bottom = (rng.random(2) * np.maximum(0.85 * side - centre, 0)).astype(int)
    window = rgb[top : side - bottom, left : side - right]
    return cv2.copyMakeBorder(window, top, bottom, left, right, cv2.BORDER_REPLICATE)
