"""Fits a model's scores and covariances to how often, and how far, its poses are wrong."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import chi2

from synpo_ros.estimation.verify.scoring import MEANS, prior_weights

# How far the trials may move a weight from its prior: relative to it, and for the bias.
_FREEDOM, _BIAS_FREEDOM = 0.3, 1.5


class Trial(NamedTuple):
    """A contest whose outcome is known: the members' (N, clues), and the right one or None."""

    clues: np.ndarray
    right: int | None


def fit_weights(trials: list[Trial], level: int) -> np.ndarray:
    """The weights under which `HypothesisGroup.score` best predicts the trials.

    Renders are cleaner than photos, so each weight keeps its prior's sign, and may hardly grow.
    """
    prior = prior_weights()[level]
    if not trials:
        return prior
    # The first member of each padded contest is "nothing is there", with log odds of 0.
    clues = np.zeros((len(trials), 1 + max(len(trial.clues) for trial in trials), len(prior)))
    absent = np.full(clues.shape[:2], -np.inf)
    for row, trial in enumerate(trials):
        clues[row, 1 : 1 + len(trial.clues)], absent[row, : 1 + len(trial.clues)] = trial.clues, 0
    right = clues[np.arange(len(trials)), [0 if t.right is None else 1 + t.right for t in trials]]
    freedom = np.append(_BIAS_FREEDOM, _FREEDOM * prior[1:])

    def cost(moves: np.ndarray) -> tuple[float, np.ndarray]:
        weights = prior + freedom * moves
        log_odds = clues @ weights + absent
        totals = logsumexp(log_odds, axis=1)
        expected = np.einsum("te,tec->c", np.exp(log_odds - totals[:, None]), clues)
        value = totals.sum() - right.sum(0) @ weights + moves @ moves / 2
        return value, freedom * (expected - right.sum(0)) + moves

    bounds = [(-np.inf, np.inf)] + [(-0.8 / _FREEDOM, 0.1 / _FREEDOM)] * (len(prior) - 1)
    if "close_up" in MEANS[level]:
        # No render holds what a network takes for the object in photos: they can only add doubt.
        bounds = [(-np.inf, 0.0)] + [(0.0, 0.0)] * (len(prior) - 1)
    return prior + freedom * minimize(cost, np.zeros(len(prior)), jac=True, bounds=bounds).x


def covariance_scale(squared_distances: list[float], least: float = 0.5) -> float:
    """The factor that makes the 95% ellipsoid hold 95% of errors with these Mahalanobis squares."""
    if len(squared_distances) < 20:
        return max(least, 1.0)
    return max(float(np.quantile(squared_distances, 0.95) / chi2.ppf(0.95, 6)), least)
