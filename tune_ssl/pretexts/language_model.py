"""Language models: at every word, predict the next one, or both neighbours."""

import torch
from torch import Tensor

from tune_ssl.corpus.tokenizing import PAD
from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import TiedHead
from tune_ssl.pretexts.base import Brief, Pretext


class Causal(Pretext):
    sights: tuple[str, ...] = ("forwards",)
    directions = 1

    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        self.head = TiedHead(encoder, encoder.state_size // self.directions)

    def guesses(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """For each prediction: the state that it is made from, the word to predict, and its row."""
        rows, before = _neighbours(batch)
        return self.encoder.states(batch).index_select(0, before), batch.packed_tokens[len(batch.tokens) :], rows

    def forward(self, batch: Batch) -> Scores:
        return self.head(self.encoder, *self.guesses(batch), batch)


class BothWays(Causal):
    """ELMo's two language models, which share the embedding and the head."""

    sights = ("each_way",)
    directions = 2

    def guesses(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        (rows, before), first, words = _neighbours(batch), len(batch.tokens), batch.packed_tokens
        ahead, back = self.encoder.states(batch).chunk(2, 1)
        targets = torch.cat([words[first:], words[before] * (words[first:] != PAD)])
        return torch.cat([ahead.index_select(0, before), back[first:]]), targets, rows.repeat(2)


def _neighbours(batch: Batch) -> tuple[Tensor, Tensor]:
    """For each packed token past the first position, its row and the index of the token before."""
    packing, first = batch.packing, len(batch.tokens)
    return packing.row[first:], packing.starts[packing.position[first:] - 1] + packing.row[first:]
