"""CoVe's task: the encoder reads a text, and a decoder that attends to it writes the translation."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import PAD, START
from tune_ssl.models.attention import attend
from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.models.packed_gru import PackedGru
from tune_ssl.models.vectors import WordVectors
from tune_ssl.models.words import WordLogits, scores_by_row
from tune_ssl.pretexts.base import Brief, Pretext


class Translate(Pretext):
    """A row has room for the longer of its two texts, so one packing serves both."""

    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        shape, words = encoder.shape, max(START, int(brief.examples.labels.max())) + 1
        self.attends = encoder.sight not in ("unordered", "whole")
        self.vectors = WordVectors(words, shape.embedding_size, shape.dropout)
        self.decoder = PackedGru(shape.embedding_size, shape.hidden_size)
        self.memory = nn.Linear(encoder.state_size if self.attends else encoder.feature_size, shape.hidden_size)
        self.merge = nn.Linear(2 * shape.hidden_size, shape.hidden_size)
        self.logits = WordLogits(shape.hidden_size, words, 1)

    def forward(self, batch: Batch) -> Scores:
        previous = batch.packed(F.pad(batch.labels, (1, 0), value=START))
        states = self.decoder(self.vectors(previous, batch.generator), batch.packing.sizes)
        if self.attends:
            memories = batch.in_bands(self.memory(self.encoder.states(batch)))
            translations = replace(batch, lengths=(batch.labels != PAD).sum(1))
            bands = zip(translations.in_bands(states), memories, batch.band_words, strict=True)
            context = batch.from_bands([_context(query, memory, words) for query, memory, words in bands])
        else:
            context = F.embedding(batch.packing.row, self.memory(self.encoder(batch)).float())
        logits = self.logits(self.merge(torch.cat([states, context], 1)).tanh())[:, 0]
        return scores_by_row(logits, batch.packed(batch.labels), batch.packing.row, batch, self.training)


def _context(queries: Tensor, memory: Tensor, words: Tensor) -> Tensor:
    queries, memory = queries[:, None], memory[:, None]  # One head.
    return attend(queries, memory, memory, words[:, None, None])[:, 0]
