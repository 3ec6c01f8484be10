"""Intervals and tests that count two samples at once: the seeds that ran, and the texts that were scored.

A text's score under a seed is the true mean plus an effect of the seed, one of the text, and their interaction. The
variance of the mean over both follows from those three, and its degrees of freedom from Satterthwaite's formula.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MAX_SEEDS_NEEDED, MAX_TEXTS_NEEDED = 1000, 1_000_000
AFFORDABLE_SEEDS = 50
"""Where more than these would be needed, more texts are the better remedy."""
SEED_CAUTION = 3
"""The seeds' weight in the degrees of freedom. At 1, three seeds that agree by chance lower the coverage to 92%."""
FOLD_WIDENING = 1.25
"""Under folds, a text also trains the others' classifiers, so their errors go together. Measured on Banking77."""


class Estimate(NamedTuple):
    """Where there is no interval, its ends are NaN."""

    value: float
    low: float
    high: float


class Noise(NamedTuple):
    """The variance of a mean, by its source. Each field is a number, or an array with one for each mean."""

    over_seeds: Any
    """What the seeds' own means give. It includes `interaction`, and is NaN for one seed."""
    over_texts: Any
    """What the texts' own means give. It includes `interaction` too, and is 0 where no predictions were kept."""
    interaction: Any
    seeds: Any
    texts: Any

    @classmethod
    def of(cls, by_seed: Any, deviations: np.ndarray | None = None) -> "Noise":
        """From a score for each seed, and the `text_deviations` of each as (seeds, texts)."""
        seeds = len(by_seed)
        over_seeds = np.var(by_seed, ddof=1) / seeds if seeds > 1 else np.nan
        if deviations is None or not deviations.size:
            return cls(over_seeds, 0.0, 0.0, seeds, np.inf)
        over_texts = float(np.square(deviations.mean(0)).sum())
        interaction = max(0, float(np.square(deviations).sum()) / seeds - over_texts) / max(1, seeds - 1)
        return cls(over_seeds, over_texts, interaction, seeds, deviations.shape[1])

    @classmethod
    def stacked(cls, noises: Iterable["Noise"]) -> "Noise":
        return cls(*np.array(list(noises), dtype=float).reshape(-1, len(cls._fields)).T)

    @property
    def seed_effect(self) -> Any:
        return np.maximum(self.over_seeds - self.interaction, 0)

    @property
    def variance(self) -> Any:
        return self.seed_effect + self.over_texts

    @property
    def freedom(self) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            seeds, texts = np.asarray(self.seeds, float) - 1, np.asarray(self.texts, float) - 1
            parts = np.where(self.seed_effect > 0, SEED_CAUTION * self.seed_effect**2 / seeds, 0)
            fewest = np.maximum(np.minimum(seeds, texts), 1)
            return np.fmax(self.variance**2 / (parts + self.over_texts**2 / texts), fewest)

    def margin(self, comparisons: int = 1) -> Any:
        """Half the width of a 95% interval, which holds for all `comparisons` at once."""
        return stdtrit(self.freedom, 1 - ALPHA / 2 / comparisons) * np.sqrt(self.variance)

    def around(self, value: float, comparisons: int = 1) -> Estimate:
        half = self.margin(comparisons)
        return Estimate(float(value), float(value - half), float(value + half))

    def p_value(self, mean: Any) -> Any:
        """Two-sided, against a true mean of zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = np.where(mean == 0, 0, np.abs(mean) / np.sqrt(self.variance))
        return np.where(self.seeds > 1, 2 * stdtr(self.freedom, -statistic), np.nan)

    def with_usual_seed_noise(self, among: np.ndarray) -> "Noise":
        """With no mean's seeds calmer, beside its texts, than the median of those `among` them.

        Of many configurations, some have three seeds that agree by chance, and would get a verdict for it.
        """
        known = among & (self.seeds > 1) & (self.over_texts > 0)
        if not known.any():
            return self
        usual = np.median((self.over_seeds * self.seeds)[known] / self.over_texts[known])
        return self._replace(over_seeds=np.maximum(self.over_seeds, usual * self.over_texts / self.seeds))

    def with_more(self, seeds: Any, texts_factor: Any = 1) -> "Noise":
        """What it would be with that many seeds, and so many times the texts."""
        fewer = self.seeds / seeds
        interaction = self.interaction * fewer / texts_factor
        over_texts = np.maximum(self.over_texts - self.interaction, 0) / texts_factor + interaction
        return Noise(self.seed_effect * fewer + interaction, over_texts, interaction, seeds, self.texts * texts_factor)


def text_deviations(influences: np.ndarray, copies: np.ndarray, scored: int | None = None) -> np.ndarray:
    """Each text's part in a score's error, scaled so that the squares add up to its variance. Copies count as one.

    `influences` is (..., texts). `copies` is the same for a text's copies, which are neighbors. The texts may be a
    sample of those that were `scored`.
    """
    texts, starts = len(copies), np.flatnonzero(np.diff(copies, prepend=-1))
    totals = influences if len(starts) == texts else np.add.reduceat(influences, starts, axis=-1)
    return totals * np.float32(np.sqrt(len(starts) / max(1, len(starts) - 1) / texts / (scored or texts)))


def in_blocks(deviations: np.ndarray, blocks: int) -> np.ndarray:
    """Their sums over at most so many runs of texts. The texts are in random order, so the variance stays."""
    starts = np.unique(np.linspace(0, deviations.shape[-1], blocks, endpoint=False).astype(int))
    return np.add.reduceat(deviations, starts, axis=-1)


def estimate(by_seed: Any, deviations: np.ndarray | None = None, comparisons: int = 1) -> Estimate:
    """The mean of a difference. One seed gives no interval."""
    return Noise.of(by_seed, deviations).around(np.mean(by_seed), comparisons)


def score_estimate(metric: str, value: float, noise: Noise) -> Estimate:
    """A classifier's own score. With one seed, the interval is of that one classifier on new texts."""
    if noise.seeds == 1 and np.isfinite(noise.texts):
        noise = noise._replace(over_seeds=0.0)
    if not np.isfinite(half := noise.margin()) or metric == "loss":
        return Estimate(float(value), float(np.maximum(value - half, 0)), float(value + half))
    # As many independent texts as would give this margin. Wilson's interval then stays right near 0 and 100%.
    texts = value * (1 - value) * (ndtri(1 - ALPHA / 2) / half) ** 2 if half and 0 < value < 1 else noise.texts
    return Estimate(float(value), *map(float, share_interval(value, texts)))


def share_interval(share: Any, texts: Any) -> tuple[Any, Any]:
    """Wilson's 95% interval."""
    weight = ndtri(1 - ALPHA / 2) ** 2 / texts
    half = np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return (share + weight / 2 - half) / (1 + weight), (share + weight / 2 + half) / (1 + weight)


def jackknife_variance(without_each: np.ndarray) -> float:
    """A statistic's variance, from its values with one part of the data left out at a time."""
    return (len(without_each) - 1) * without_each.var() if len(without_each) > 1 else np.nan


def holm(p: np.ndarray, comparisons: int) -> np.ndarray:
    """Holm's adjustment. Comparisons beyond the given ones, and NaNs, count as tests that found nothing."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * (comparisons - np.arange(len(p)))))
    return adjusted


def needed(mean: np.ndarray, noise: Noise, comparisons: int) -> tuple[np.ndarray, np.ndarray]:
    """The seeds, and how many times the texts, that would give a verdict four times in five; or infinity.

    It takes each mean and its noise for the true ones, and asks for more texts only where seeds alone won't do.
    """

    def settles(seeds: Any, texts_factor: Any) -> np.ndarray:
        more = noise.with_more(seeds, texts_factor)
        return np.abs(mean) > more.margin(comparisons) + stdtrit(more.freedom, POWER) * np.sqrt(more.variance)

    alone = _fewest(lambda seeds: settles(seeds, 1), noise.seeds + 1, MAX_SEEDS_NEEDED)
    # Twice the seeds that endless texts would need, which leaves the texts their share of the noise.
    least = _fewest(lambda seeds: settles(seeds, MAX_TEXTS_NEEDED), np.full(len(mean), 2.0), MAX_SEEDS_NEEDED)
    seeds = np.clip(2 * least - 2, noise.seeds, np.maximum(noise.seeds, MAX_SEEDS_NEEDED))
    texts = np.minimum(noise.texts, MAX_TEXTS_NEEDED)
    factor = _fewest(lambda more: settles(seeds, more / texts), texts, MAX_TEXTS_NEEDED) / texts
    by_seeds = (alone <= np.maximum(seeds, AFFORDABLE_SEEDS)) | (noise.over_texts == 0)
    return np.where(by_seeds, alone, np.where(np.isinf(factor), np.inf, seeds)), np.where(by_seeds, 1, factor)


def _fewest(is_enough: Callable[[np.ndarray], np.ndarray], low: np.ndarray, most: int) -> np.ndarray:
    """For each entry, the least whole number from `low` to `most` that is enough, or infinity."""
    high = np.full(len(low), most + 1.0)
    while (is_open := low < high).any():
        enough = is_enough(middle := (low + high) // 2)
        low, high = np.where(is_open & ~enough, middle + 1, low), np.where(is_open & enough, middle, high)
    return np.where(high > most, np.inf, high)
