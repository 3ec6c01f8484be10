"""Tell which of the batch's texts another noisy view is of, as in SimCSE."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from tune_ssl.corpus.tokenizing import MASK, PAD
from tune_ssl.models.base import Scores
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import NEVER
from tune_ssl.pretexts.base import Pretext

TEMPERATURE, MASK_RATE = 0.05, 0.15


class Contrastive(Pretext):
    """The views differ in their dropout, and one hides some words, so the task is no less of one without dropout."""

    def forward(self, batch: Batch) -> Scores:
        lots = torch.rand(batch.tokens.shape, generator=batch.generator, device=batch.tokens.device)
        hidden = (lots < (self.options.mask_rate or MASK_RATE)) & (batch.tokens != PAD)
        noisy, whole = self._view(replace(batch, tokens=batch.tokens.masked_fill(hidden, MASK))), self._view(batch)
        with torch.autocast(noisy.device.type, enabled=False):
            logits = noisy @ whole.T / TEMPERATURE
        own = torch.arange(len(logits), device=logits.device)
        if batch.real is not None:
            logits = logits.masked_fill((batch.real == 0) & (own != own[:, None]), NEVER)
        accuracy = None if self.training else (logits.argmax(1) == own).float()
        return Scores(F.cross_entropy(logits, own, reduction="none"), accuracy)

    def _view(self, batch: Batch) -> Tensor:
        return F.normalize(self.encoder(batch).float())
