"""word2vec's skip-gram with negative sampling: tell the words near a center word from random ones."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.pretexts.base import Brief
from tune_ssl.pretexts.word_pairs import Band, WordPairs, by_band

NEGATIVES_A_PAIR = 5
DRAWN = 128
"""Random words that a batch's pairs share, so that scoring them is one matrix product."""
NOISE_POWER, FEWEST_KEPT = 0.75, 3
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
        lots = torch.rand(
            math.ceil(DRAWN * self.options.subsample), generator=batch.generator, device=batch.tokens.device
        )
        drawn = F.embedding(torch.searchsorted(self.noise, lots, right=True), self.contexts)
        bands = [band._replace(weights=band.weights * self.kept[band.tokens]) for band in self.bands(batch)]
        if self.training:
            bands = [subsampled(band, self.options.subsample, batch.generator) for band in bands]
        by_pair, centers, places = self.products(bands, batch.fixed_shapes)
        of_words = NEGATIVES_A_PAIR * F.softplus((centers @ drawn.T).float()).mean(1, keepdim=True)
        of_noise, losses = F.embedding(places, of_words), []
        for band, products, noise in zip(bands, by_pair, by_band(of_noise, bands), strict=True):
            weights = band.pair_weights(self.reach)
            total = (weights * (F.softplus(-products) + noise)).sum((1, 2))
            losses.append(total / weights.sum((1, 2)).clamp(min=1e-30))  # A subsample may hold no pair.
        return Scores(torch.cat(losses), None)


def subsampled(band: Band, share: float, generator: torch.Generator) -> Band:
    """That share of each row's places, by Duffield, Lund and Thorup's priority sampling.

    Every pair keeps its weight on average, and unlike word2vec's skipping, it leaves the shape fixed, as a graph needs.
    """
    if (count := max(FEWEST_KEPT, round(share * band.tokens.shape[1]))) >= band.tokens.shape[1]:
        return band
    lots = 1 - torch.rand(band.tokens.shape, generator=generator, device=band.tokens.device)
    priorities, places = (band.weights / lots).topk(count + 1)
    places, threshold = places[:, :count], priorities[:, count:]
    return Band(band.tokens.gather(1, places), places, band.weights.gather(1, places).maximum(threshold))
