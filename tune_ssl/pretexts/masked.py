"""Hide some words of a window, and predict them in reading order."""

from dataclasses import replace

import torch
from torch import Tensor

from tune_ssl.corpus.dataset import MASK
from tune_ssl.models.base import Encoder, Scores, Task
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import WordHeads


class MaskedWords(Task):
    def __init__(self, encoder: Encoder, masked_tokens: int):
        super().__init__(encoder)
        self.count = masked_tokens
        self.head = encoder.word_head(masked_tokens) or WordHeads(encoder.shape, masked_tokens)

    def hide(self, batch: Batch) -> tuple[Batch, Tensor]:
        """The batch with masks in it, and the (rows, count) words that they hide."""
        lots = torch.rand(batch.tokens.shape, generator=batch.generator, device=batch.tokens.device)
        where = lots.topk(self.count).indices.sort().values
        return replace(batch, tokens=batch.tokens.scatter(1, where, MASK)), batch.tokens.gather(1, where)

    def forward(self, batch: Batch) -> Scores:
        return self.head(self.encoder, *self.hide(batch))
