"""Features that were computed once, behind the interface of an encoder."""

import torch
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.vectors import WordVectors, dropout


class StoredFeatures(Encoder):
    """A text is one token: the number of its row in the tables laid end to end, counted from 1."""

    def __init__(self, shape: Shape, tables: list[Tensor]):
        super().__init__(shape)
        self.labeled, self.unlabeled = (nn.Buffer(each, persistent=False) for each in (tables[0], tables[-1]))
        self._has_both = len(tables) > 1

    def make_vectors(self) -> WordVectors:
        return WordVectors(1, 0, 0)

    def forward(self, batch: Batch) -> Tensor:
        rows, labeled = batch.tokens[:, 0] - 1, len(self.labeled)
        features = self.labeled.index_select(0, rows.clamp(max=labeled - 1))
        if self._has_both:  # Every fold shares the two tables, which one joined table would be a copy of.
            others = self.unlabeled.index_select(0, (rows - labeled).clamp(min=0))
            features = torch.where((rows < labeled)[:, None], features, others)
        return dropout(features, self.shape.dropout * self.training, batch.generator)
