"""GloVe: fit the product of two words' vectors to the log of how often they are near each other."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.pretexts.base import Brief
from tune_ssl.pretexts.word_pairs import WordPairs

FULL_WEIGHT_COUNT, WEIGHT_POWER = 100, 0.75


class Glove(WordPairs):
    """It reads windows like any pretext. Each sighting of a pair carries its share of that pair's term, so that an
    epoch sums to GloVe's objective. A validation window is scored on the pairs that training has counted.
    """

    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        table = self.pair_counts
        counts = torch.from_numpy(table.data)
        weights = (counts / FULL_WEIGHT_COUNT).clamp(max=1) ** WEIGHT_POWER
        self.keys = nn.Buffer(
            torch.from_numpy(table.row.astype(np.int64) * len(self.centers) + table.col), persistent=False
        )
        self.logs = nn.Buffer(counts.log(), persistent=False)
        self.shares = nn.Buffer(weights / counts / weights.sum() * len(brief.examples), persistent=False)
        self.biases = nn.Parameter(torch.zeros(len(self.centers), 2))

    def learned(self, words: Tensor) -> Tensor:
        """The two vectors play the same part here, and their sum is steadier than either."""
        return (self.centers + self.contexts)[words]

    def forward(self, batch: Batch) -> Scores:
        bands, losses = self.bands(batch), []
        for band, products in zip(bands, self.products(bands, batch.fixed_shapes).by_pair, strict=True):
            tokens, bias = band.tokens, F.embedding(band.tokens, self.biases)
            keys = tokens[:, :, None] * len(self.centers) + tokens[:, None]
            found = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
            errors = products + bias[:, :, None, 0] + bias[:, None, :, 1] - self.logs[found]
            weights = band.pair_weights(self.reach) * self.shares[found] * (self.keys[found] == keys)
            losses.append((errors.square() * weights).sum((1, 2)))
        return Scores(torch.cat(losses), None)
