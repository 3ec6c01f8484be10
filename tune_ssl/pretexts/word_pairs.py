"""What skip-gram and GloVe share: they learn word vectors from pairs of nearby words, and run no other layer."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import PAD
from tune_ssl.models.base import Encoder
from tune_ssl.models.batch import Batch
from tune_ssl.pretexts.base import Brief, Pretext
from tune_ssl.pretexts.weighting import informativeness, weighted

FIRST_LENGTH = 0.3
"""Of a vector. Training never removes what noise it starts with."""
TABLE_CELLS_A_PAIR = 5
"""Up to so many, one product of all a batch's words with each other is quicker than one for each row."""


class Band(NamedTuple):
    """Rows of like length. Each tensor is (rows, words)."""

    tokens: Tensor
    positions: Tensor
    weights: Tensor
    """0 for padding."""

    def pair_weights(self, reach: int) -> Tensor:
        """(rows, words, words) the product of each two words' weights, or 0 where they are too far apart."""
        distance = (self.positions[:, None] - self.positions[:, :, None]).abs()
        return ((distance > 0) & (distance <= reach)) * self.weights[:, None] * self.weights[:, :, None]


class Products(NamedTuple):
    by_pair: list[Tensor]
    """For each band, (rows, words, words) each word's vector as the center times each other's as the context."""
    centers: Tensor
    places: Tensor
    """For the words of all bands in turn, their rows of `centers`."""


def by_band(values: Tensor, bands: Sequence[Band]) -> list[Tensor]:
    """From a value for each word of all bands in turn, to each band's (rows, words, ...)."""
    pieces = values.split([band.tokens.numel() for band in bands])
    return [piece.unflatten(0, band.tokens.shape) for piece, band in zip(pieces, bands, strict=True)]


class WordPairs(Pretext):
    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder.requires_grad_(False), brief)
        table, self.reach = encoder.vectors.table.weight, brief.options.context_words or 0
        self.centers = nn.Parameter(table * FIRST_LENGTH / encoder.vectors.scale / table.shape[1] ** 0.5)
        self.contexts = nn.Parameter(torch.zeros_like(table))
        self.word_counts = torch.from_numpy(np.bincount(brief.examples.tokens.ravel(), minlength=len(table)))
        self.word_counts[PAD] = 0
        self.known = self.word_counts > 0
        """The words that get a vector. The others keep their initial one."""
        self._windows = brief.examples.tokens

    @cached_property
    def pair_counts(self) -> sparse.coo_array:
        """How often each two words are within reach in a window, sorted by the first and then the second."""
        tokens, shape = self._windows, (len(self.centers),) * 2
        counts = sparse.csr_array(shape, dtype=np.float32)
        for distance in range(1, min(self.reach + 1, tokens.shape[1])):
            real = tokens[:, distance:] != PAD
            pairs = tokens[:, :-distance][real], tokens[:, distance:][real]
            counts += sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape)
        return (counts + counts.T).tocsr().sorted_indices().tocoo()

    def as_centers(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.centers)

    def learned(self, words: Tensor) -> Tensor:
        return self.as_centers(words)

    def bands(self, batch: Batch) -> list[Band]:
        return [
            Band(tokens, torch.arange(tokens.shape[1], device=tokens.device)[None], real.float())
            for tokens, real in zip(batch.in_bands(batch.packed_tokens), batch.band_words, strict=True)
        ]

    def products(self, bands: Sequence[Band], fixed_shapes: bool) -> Products:
        """A batch repeats its words many times, so each one's vectors are made once."""
        words, places = self._distinct(torch.cat([band.tokens.flatten() for band in bands]), fixed_shapes)
        # All gathering is in fp32. In bf16, the sum of a common word's gradients would stop growing.
        centers, contexts = self.as_centers(words), F.embedding(words, self.contexts)
        rows = by_band(places, bands)
        pairs = [each.numel() * each.shape[1] for each in rows]
        if fixed_shapes or len(words) ** 2 > TABLE_CELLS_A_PAIR * sum(pairs):
            by_pair = [F.embedding(each, centers) @ F.embedding(each, contexts).mT for each in rows]
        else:
            cells = torch.cat([(each[:, :, None] * len(words) + each[:, None]).flatten() for each in rows])
            pieces = (centers @ contexts.T).float().take(cells).split(pairs)
            by_pair = [piece.view(*each.shape, -1) for piece, each in zip(pieces, rows, strict=True)]
        return Products([each.float() for each in by_pair], centers, places)

    def _distinct(self, tokens: Tensor, fixed_shapes: bool) -> tuple[Tensor, Tensor]:
        """Some words, and each token's place among them. With fixed shapes: the tokens or the vocabulary, if fewer."""
        if not fixed_shapes:
            return tokens.unique(return_inverse=True)
        numbers = torch.arange(min(len(tokens), len(self.centers)), device=tokens.device)
        return (tokens, numbers) if len(numbers) == len(tokens) else (numbers, tokens)

    @torch.no_grad()
    def output_weights(self) -> dict[str, Tensor]:
        seen = self.known.nonzero()[:, 0]
        words = seen.to(self.centers.device)
        vectors = self.learned(words)
        if self.options.vector_weighting == "information" and vectors.isfinite().all():
            information, counted = torch.from_numpy(informativeness(self.pair_counts)), self.word_counts > 0
            vectors = weighted(vectors, information.where(counted, information[counted].median())[seen].to(vectors))
        return super().output_weights() | {"vectors.table.weight": self.encoder.vectors.table_with(words, vectors)}
