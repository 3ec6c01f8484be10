"""Student's t on a few seeds: intervals, tests, and the seeds that a test would need."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MAX_SEEDS_NEEDED = 1000


class Estimate(NamedTuple):
    """With fewer than two seeds there is no interval, and its ends are NaN."""

    value: float
    low: float
    high: float


def margin(standard_error: Any, count: Any, comparisons: int = 1) -> Any:
    """Half the width of a 95% interval, which holds for all `comparisons` at once."""
    return stdtrit(np.asarray(count, dtype=float) - 1, 1 - ALPHA / 2 / comparisons) * standard_error


def estimate(values: Any, comparisons: int = 1) -> Estimate:
    """The mean of one value for each seed."""
    values = np.asarray(values, dtype=float)
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    half, mean = margin(error, len(values), comparisons), values.mean()
    return Estimate(float(mean), float(mean - half), float(mean + half))


def jackknife(whole: float, without_each: np.ndarray, comparisons: int = 1) -> Estimate:
    """A statistic's interval, from its values with one part of the data left out at a time."""
    parts = len(without_each)
    error = np.sqrt((parts - 1) * without_each.var()) if parts > 1 else np.nan
    half = margin(error, parts, comparisons)
    return Estimate(float(whole), float(whole - half), float(whole + half))


def p_values(mean: np.ndarray, deviation: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Two-sided, against a true mean of zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(mean == 0, 0, np.abs(mean) * np.sqrt(count) / deviation)
    return np.where(count > 1, 2 * stdtr(count - 1, -statistic), np.nan)


def holm(p: np.ndarray, comparisons: int) -> np.ndarray:
    """Holm's adjustment. Comparisons beyond the given ones, and NaNs, count as tests that found nothing."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * (comparisons - np.arange(len(p)))))
    return adjusted


def seeds_needed(mean: np.ndarray, deviation: np.ndarray, comparisons: int) -> np.ndarray:
    """The seeds that would give a verdict four times in five, were this mean and spread the true ones; or infinity."""
    counts = np.arange(2.0, MAX_SEEDS_NEEDED + 1)
    detectable = (margin(1, counts, comparisons) + stdtrit(counts - 1, POWER)) / np.sqrt(counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        effect = np.nan_to_num(np.abs(mean) / deviation)
    return np.append(counts, np.inf)[np.searchsorted(-detectable, -effect)]
