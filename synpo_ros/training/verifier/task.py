"""What the verifier learns from its examples."""

import numpy as np
import torch
from scipy.stats import chi2
from torch import nn
from torch.nn import functional

from synpo_ros.networks.verifier import VerifierNet
from synpo_ros.networks.verifier_coding import (
    GAIN,
    HAS_DEPTH,
    NORMAL,
    PLACE,
    SAMPLES,
    SCALARS,
    SHIFT,
    SIZE,
    SPREAD,
    SURFACE_FEATURES,
    Outcome,
)
from synpo_ros.training.loop import warm_then_decay
from synpo_ros.training.muon import muon_optimisers
from synpo_ros.training.verifier.examples import INPUT_GAIN, Examples

_BATCH, _RATE, _WEIGHT_DECAY = 256, 6e-3, 0.25
# How much more often some examples are drawn. A camera's faults are few and subtle. Without depth,
# refinement ends at few right poses, whereas those of a tracker or a close-up mostly are.
_CAMERA_FAULT_WEIGHT, _BLIND_RIGHT_WEIGHT = 1.5, 2.5
_HARD_WEIGHT = 2.0
_CAMERA_FAULTS = Outcome.RESIZED, Outcome.MISALIGNED
_SAMPLES_WEIGHT = 3.0  # of `_samples_loss` in the whole loss
# Leaving samples out and blurring the scalars keep examples from being learned by heart.
_KEPT_SAMPLES, _SCALAR_NOISE = 52, 0.15
# Real errors are larger than rendered ones, so the 95% ellipsoid is made to hold more of these.
_COVERAGE = 0.98


def _samples_loss(surface: torch.Tensor, edges: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """One label for a whole pose teaches little, so each sample has its own too."""
    known, labels = labels[:, :1, :1].isfinite(), labels.nan_to_num()
    shown = functional.binary_cross_entropy_with_logits(surface[..., :1], labels[..., :1], known)
    residuals = ((surface[..., 1:] - labels[..., 1:2]).abs() * labels[..., :1]).mean()
    lines = functional.binary_cross_entropy_with_logits(edges, labels[..., 2:], known)
    return lines + (shown + residuals) / 2


class VerifierTask:
    """Learns what each example is, its size and shift, and how far a right pose is off.

    Args:
        network: One to train further, at a lower rate; or None for a new one.
        hard: How many of the last examples are hard ones. They are drawn more often.
    """

    def __init__(
        self, examples: Examples, samples: int, network: VerifierNet | None = None, hard: int = 0
    ) -> None:
        torch.manual_seed(0)
        self.network, self.steps = network or VerifierNet(), max(samples // _BATCH, 1)
        self._rate, self._seed = _RATE if network is None else _RATE / 3, len(examples.outcomes)
        self._examples, outcomes = examples, examples.outcomes
        is_blind = examples.comparisons[:, 0, SAMPLES, HAS_DEPTH] == 0
        weights = np.where(np.isin(outcomes, _CAMERA_FAULTS), _CAMERA_FAULT_WEIGHT, 1.0)
        weights[is_blind & (outcomes == Outcome.RIGHT)] = _BLIND_RIGHT_WEIGHT
        weights[len(weights) - hard :] *= _HARD_WEIGHT
        self._shares = np.cumsum(weights) / weights.sum()

    def batch(self, step: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self._seed, step])
        rows = np.searchsorted(self._shares[:-1], rng.random(_BATCH))
        batch = {name: column[rows] for name, column in self._examples._asdict().items()}
        kept = np.append(rng.permutation(SAMPLES)[:_KEPT_SAMPLES], SAMPLES)
        comparisons = batch["comparisons"].take(kept, 2)
        mirrored = rng.choice(np.array([-1, 1], np.int8), (_BATCH, 1, 1, 2))
        for first in PLACE, NORMAL, SURFACE_FEATURES + PLACE, SURFACE_FEATURES + NORMAL:
            comparisons[:, :, :-1, first : first + 2] *= mirrored
        noise = rng.normal(0, _SCALAR_NOISE * INPUT_GAIN, (_BATCH, SCALARS - 2))
        scalars = comparisons[:, 0, -1, 2:SCALARS]  # the first two are flags
        scalars[:] = np.clip(scalars + noise, -127, 127)
        samples = batch["samples"].take(kept[:-1], 1).astype(np.float32)
        return batch | {"comparisons": comparisons, "samples": samples}

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        inputs, outcomes = batch["comparisons"] / INPUT_GAIN, batch["outcomes"]
        output, surface, edges = network(inputs)
        logits, is_right = output[:, : len(Outcome)], outcomes == Outcome.RIGHT
        log_odds = logits[:, 0] - logits[:, 1:].logsumexp(1)
        loss = functional.binary_cross_entropy_with_logits(log_odds, is_right.float())
        loss = loss + 0.4 * functional.cross_entropy(logits, outcomes)
        loss = loss + _SAMPLES_WEIGHT * _samples_loss(surface, edges, batch["samples"])

        def errors(column: int, wanted: torch.Tensor) -> torch.Tensor:
            return (wanted.nan_to_num().float() - output[:, column]) * wanted.isfinite()

        loss = loss + 0.5 * errors(SIZE, GAIN * batch["sizes"]).abs().mean()
        loss = loss + 0.3 * errors(SHIFT, GAIN * batch["shifts"]).abs().mean()
        # The pinball loss, whose minimum is at a quantile.
        short = errors(SPREAD, (batch["distances"] / chi2.ppf(0.95, 6)).log())
        return loss + torch.maximum(_COVERAGE * short, (_COVERAGE - 1) * short).mean()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        heads = [layer for name, layer in self.network.named_modules() if name.endswith("head")]
        return muon_optimisers(self.network, self._rate, _WEIGHT_DECAY, heads)

    def rate(self, step: int) -> float:
        return warm_then_decay(step, self.steps)
