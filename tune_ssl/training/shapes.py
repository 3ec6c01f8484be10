"""A few fixed shapes, one of which fits each batch of a run with little to spare.

A batch's shape is its rows' lengths, longest first. At batch 32, one shape for all would double the tokens.
"""

import numpy as np

QUANTILES = 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995
LEAST_SAVING = 0.01
"""The share of the tokens that one more shape has to save."""


def choose_shapes(sample: np.ndarray, largest: np.ndarray, most: int) -> np.ndarray:
    """(shapes, rows) for batches like those of the (batches, rows) `sample`. The last is `largest`, which fits all.

    A candidate takes one quantile of the longest rows' lengths and another of the rest's. The best are added in turn.
    """
    chosen, tokens = [largest], np.full(len(sample), largest.sum())
    if most > 1:
        levels, rows = np.quantile(sample, QUANTILES, axis=0, method="higher"), len(largest)
        joined = [
            np.r_[one[:cut], other[cut:]] for one in levels for other in levels for cut in (1, rows // 8, rows // 3)
        ]
        candidates = np.maximum.accumulate(np.array(joined)[:, ::-1], axis=1)[:, ::-1]
        costs = np.array([np.where((sample <= each).all(1), each.sum(), largest.sum()) for each in candidates])
        while len(chosen) < most:
            best = (then := np.minimum(costs, tokens)).sum(1).argmin()
            if then[best].sum() > (1 - LEAST_SAVING) * tokens.sum():
                break
            chosen, tokens = [*chosen, candidates[best]], then[best]
    return np.array(sorted(chosen, key=np.sum))


def smallest_fitting(shapes: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """For each batch, the number of its shape."""
    return np.array([(batches <= shape).all(1) for shape in shapes]).argmax(0)
