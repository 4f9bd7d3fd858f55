import numpy as np
import pytest
from scipy.special import expit

from synpo_ros.estimation.verify.scoring import prior_weights
from synpo_ros.training.calibration import Trial, covariance_scale, fit_weights


def test_fitted_scores_are_right_as_often_as_they_say():
    rng, prior = np.random.default_rng(0), prior_weights()[2]
    truth = prior * rng.uniform(0.5, 1.1, len(prior)) - 3 * np.eye(len(prior))[0]
    clues = np.column_stack([np.ones(3000), rng.normal(0, 0.1, (3000, len(prior) - 1))])
    right = rng.random(3000) < expit(clues @ truth)
    trials = [Trial(row[None], 0 if ok else None) for row, ok in zip(clues, right, strict=True)]
    fitted = fit_weights(trials, 2)
    assert np.abs(expit(clues @ prior) - expit(clues @ truth)).mean() > 0.2
    assert np.abs(expit(clues @ fitted) - expit(clues @ truth)).mean() < 0.03


def test_the_covariance_grows_to_hold_the_errors():
    squares = 4 * np.random.default_rng(0).chisquare(6, 4000)
    assert covariance_scale(list(squares)) == pytest.approx(4, rel=0.05)
