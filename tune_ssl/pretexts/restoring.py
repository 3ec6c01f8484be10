"""Give back every word of a window: from the window itself, or from its words in a random order."""

from dataclasses import replace

import torch

from tune_ssl.corpus.tokenizing import PAD
from tune_ssl.models.base import SIGHTS, Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import TokenHead
from tune_ssl.pretexts.base import Brief, Pretext


class Autoencode(Pretext):
    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        # From the text's features. The state at a word could simply copy it.
        self.head = encoder.word_head() or TokenHead(encoder, from_states=False)

    def corrupt(self, batch: Batch) -> Batch:
        return batch

    def forward(self, batch: Batch) -> Scores:
        if not isinstance(self.head, TokenHead):
            return self.head(self.encoder, self.corrupt(batch), batch.tokens)
        words = batch.packed_tokens
        return self.head(self.encoder, self.corrupt(batch), words, torch.arange(len(words), device=words.device))


class Reorder(Autoencode):
    sights = tuple(sight for sight in SIGHTS if sight != "unordered")

    def corrupt(self, batch: Batch) -> Batch:
        lots = torch.rand(batch.tokens.shape, generator=batch.generator, device=batch.tokens.device)
        return replace(batch, tokens=batch.tokens.gather(1, (lots + 2 * (batch.tokens == PAD)).argsort(1)))
