"""Finishing learned word vectors for a classifier that has few labels to learn which words and directions matter."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

PRIOR_NEIGHBOURS = 20
"""Every word is credited with so many average neighbours, or a rare one would seem to say the most."""


def informativeness(pairs: sparse.coo_array) -> np.ndarray:
    """For each word, how far its neighbours are from those of all words, as a Kullback-Leibler divergence."""
    totals = pairs.sum(1, dtype=float)
    usual, smoothed = totals[pairs.col] / totals.sum(), totals + PRIOR_NEIGHBOURS
    shares = (pairs.data + PRIOR_NEIGHBOURS * usual) / smoothed[pairs.row]
    seen, covered = (np.bincount(pairs.row, each, len(totals)) for each in (shares * np.log(shares / usual), usual))
    prior_share = PRIOR_NEIGHBOURS / smoothed
    return (seen + (1 - covered) * prior_share * np.log(prior_share)).clip(0)


def weighted(vectors: Tensor, information: Tensor) -> Tensor:
    """With their directions' spreads evened out halfway, and each one's squared length its word's information."""
    centered = vectors - vectors.mean(0)
    variances, directions = torch.linalg.eigh((centered.T @ centered).double())
    evened = (
        centered @ (directions * variances.clamp(min=1e-6 * variances[-1]).add(1e-30) ** -0.25 @ directions.T).float()
    )
    return F.normalize(evened) * information[:, None].sqrt()
