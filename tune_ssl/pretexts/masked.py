"""Hide some words of a window, and predict them."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from tune_ssl.corpus.tokenizing import MASK, PAD, SPECIAL_TOKENS
from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import TokenHead, WordHeads
from tune_ssl.pretexts.base import Brief, Pretext

MASKED_SHARE, RANDOM_SHARE = 0.8, 0.1
MOST_HEADS = 10


class MaskedWords(Pretext):
    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        self.count, self.rate = brief.options.masked_tokens or 0, brief.options.mask_rate
        both_ways = encoder.sight == "both_ways"
        # A layer for each hidden word, as in the thesis, needs their number to be fixed and small.
        self.head = encoder.word_head() or (
            TokenHead(encoder, from_states=both_ways)
            if both_ways or self.rate or self.count > MOST_HEADS
            else WordHeads(encoder, self.count)
        )

    def hide(self, batch: Batch) -> tuple[Batch, Tensor, Tensor]:
        """The corrupted batch, and in reading order the (rows, most) hidden words and their positions.

        Where a row hides fewer than the most, its last targets are padding, which no loss counts.
        """
        rows, width = batch.tokens.shape

        def lots(*shape: int) -> Tensor:
            return torch.rand(shape, generator=batch.generator, device=batch.tokens.device)

        most = math.ceil(self.rate * width) if self.rate else min(self.count, width)
        where = (lots(rows, width) - (batch.tokens == PAD).float()).topk(most).indices
        if self.rate:
            # Rounded at random, so that the rate holds on average. The choices left over go to one more column.
            counts = (self.rate * batch.lengths[:, None] + lots(rows, 1)).floor().clamp(min=1)
            where = where.masked_fill(torch.arange(most, device=where.device) >= counts, width)
        tokens, where = F.pad(batch.tokens, (0, 1), value=PAD), where.sort().values
        targets = tokens.gather(1, where)
        shown = torch.full_like(targets, MASK)
        if self.options.masking == "bert":
            words = min(len(SPECIAL_TOKENS), (size := self.encoder.shape.vocabulary_size) - 1), size
            random, lot = torch.empty_like(targets).random_(*words, generator=batch.generator), lots(rows, most)
            shown = shown.where(lot < MASKED_SHARE, random.where(lot < MASKED_SHARE + RANDOM_SHARE, targets))
        real = targets != PAD
        return replace(batch, tokens=tokens.scatter(1, where, shown * real)[:, :width]), targets, where * real

    def forward(self, batch: Batch) -> Scores:
        masked, targets, where = self.hide(batch)
        if not isinstance(self.head, TokenHead):
            return self.head(self.encoder, masked, F.pad(targets, (0, max(0, self.count - targets.shape[1]))))
        # A row's nth target can be a word only if the row is long enough, and the longest rows come first.
        sizes = batch.packing.sizes
        reaching = [sizes[min(int(nth / (self.rate or 1)), len(sizes) - 1)] for nth in range(targets.shape[1])]
        index = batch.packing.starts[where] + batch.packing.row[: len(where), None]
        chosen = (torch.cat([each[:rows, nth] for nth, rows in enumerate(reaching)]) for each in (targets, index))
        return self.head(self.encoder, masked, *chosen)
