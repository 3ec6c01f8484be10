"""Predict a window's last word from the others."""

from dataclasses import replace

from tune_ssl.corpus.tokenizing import PAD
from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import WordHeads
from tune_ssl.pretexts.base import Brief, Pretext


class NextWord(Pretext):
    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        self.head = encoder.word_head() or WordHeads(encoder, 1)

    def forward(self, batch: Batch) -> Scores:
        last = batch.lengths[:, None] - 1
        before = replace(batch, tokens=batch.tokens.scatter(1, last, PAD), lengths=batch.lengths - 1)
        return self.head(self.encoder, before, batch.tokens.gather(1, last))
