"""Hide some words of a window, and predict them in reading order."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from tune_ssl.corpus.tokenizing import MASK, PAD
from tune_ssl.models.base import Encoder, Scores, Task
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import WordHeads


class MaskedWords(Task):
    def __init__(self, encoder: Encoder, masked_tokens: int):
        super().__init__(encoder)
        self.count = masked_tokens
        self.head = encoder.word_head(masked_tokens) or WordHeads(encoder.shape, masked_tokens)

    def hide(self, batch: Batch) -> tuple[Batch, Tensor]:
        """The batch with masks in it, and the (rows, count) words that they hide.

        Where a window has fewer words than that, its last targets are padding, which no loss counts.
        """
        lots = torch.rand(batch.tokens.shape, generator=batch.generator, device=batch.tokens.device)
        where = (lots - (batch.tokens == PAD).float()).topk(min(self.count, lots.shape[1])).indices.sort().values
        targets = batch.tokens.gather(1, where)
        masked = batch.tokens.scatter(1, where, (targets != PAD) * MASK)
        return replace(batch, tokens=masked), F.pad(targets, (0, self.count - targets.shape[1]), value=PAD)

    def forward(self, batch: Batch) -> Scores:
        return self.head(self.encoder, *self.hide(batch))
