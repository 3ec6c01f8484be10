"""How much the best of several scores is flattered by having been picked."""

import numpy as np

RESAMPLES = 500
CANDIDATES = 200
"""Only the best so many are resampled. The others next to never win."""


def optimism(scores: np.ndarray, deviations: list[np.ndarray]) -> list[float]:
    """For each of several scores of the candidate with the highest of `scores`, what to subtract from it.

    `deviations` has an array of (candidates, sources of noise) for each, and first for the one that picks. Each
    resample picks by the scores plus some noise, and judges its pick by the scores less that noise, which are
    independent of them. That is Tsamardinos et al.'s bootstrap bias correction, with normal weights.
    """
    draws = np.random.RandomState(0).standard_normal((deviations[0].shape[1], RESAMPLES // 2)).astype(np.float32)
    noises = [np.hstack([half := each @ draws, -half]) for each in deviations]
    picks = (scores[:, None] + noises[0]).argmax(0)
    luck = [noise[picks, np.arange(RESAMPLES)].reshape(2, -1).sum(0).mean(dtype=float) / 2 for noise in noises]
    return [float(luck[0] + (scores.max() - scores[picks]).mean()), *map(float, luck[1:])]
