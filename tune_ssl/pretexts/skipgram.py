"""word2vec's skip-gram with negative sampling: tell the words near a center word from random ones."""

import torch
import torch.nn.functional as F
from torch import nn

from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.pretexts.base import Brief
from tune_ssl.pretexts.word_pairs import WordPairs

NEGATIVES_A_PAIR = 5
DRAWN = 128
"""Random words that a batch's pairs share, so that scoring them is one matrix product."""
NOISE_POWER = 0.75
COMMON = 1e-4
"""A word with a greater share of the text counts for less, by the odds that word2vec would skip it."""


class SkipGram(WordPairs):
    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        noise = (self.word_counts.double() ** NOISE_POWER).cumsum(0)
        self.noise = nn.Buffer((noise / noise[-1]).float(), persistent=False)
        self.kept = nn.Buffer(
            (COMMON * self.word_counts.sum() / self.word_counts).sqrt().clamp(max=1), persistent=False
        )

    def forward(self, batch: Batch) -> Scores:
        lots = torch.rand(DRAWN, generator=batch.generator, device=batch.tokens.device)
        drawn = F.embedding(torch.searchsorted(self.noise, lots, right=True), self.contexts)
        centers = self.as_centers(batch.packed_tokens)
        of_noise = batch.in_bands(NEGATIVES_A_PAIR * F.softplus((centers @ drawn.T).float()).mean(1))
        losses = []
        for (tokens, products, near), noise in zip(self.pairs(batch, centers), of_noise, strict=True):
            kept = self.kept[tokens]
            weights = near * kept[:, None] * kept[:, :, None]
            losses.append((weights * (F.softplus(-products) + noise[:, :, None])).sum((1, 2)) / weights.sum((1, 2)))
        return Scores(torch.cat(losses), None)
