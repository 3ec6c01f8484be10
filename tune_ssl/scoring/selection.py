"""How much the best of several scores is flattered by having been picked."""

import numpy as np

RESAMPLES = 500
CANDIDATES = 200
"""Only the best so many are resampled. The others next to never win."""
RIVALS = 20
"""The best so many say how much seeds move a candidate. Poor ones are often far less steady."""


def own_seed_spread(by_seed: np.ndarray, interactions: np.ndarray) -> float:
    """The usual error of a candidate's mean that is due to its seeds alone, from (candidates, seeds) scores.

    What a seed does to all candidates alike picks none, and its `Noise.interaction` is counted with the texts.
    """
    seeds = (~np.isnan(by_seed)).sum(1)
    if (rivals := (seeds > 1).sum()) < 2:
        return 0.0
    centered = (by_seed - np.nanmean(by_seed, 1, keepdims=True))[seeds > 1]
    shared = np.nansum(centered, 0) / np.maximum(1, (~np.isnan(centered)).sum(0))
    variances = np.nanvar(centered - shared, 1, ddof=1) / seeds[seeds > 1] * rivals / (rivals - 1)
    return float(max(0, (variances - interactions[seeds > 1]).mean()) ** 0.5)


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
