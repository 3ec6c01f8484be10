"""One GRU layer, whose last state passes through a dense layer."""

from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.recurrence import PackedGru
from tune_ssl.models.words import WordVectors


class Gru(Encoder):
    def __init__(self, shape: Shape):
        super().__init__(shape)
        self.vectors = WordVectors(shape)
        self.gru = PackedGru(shape.embedding_size, shape.hidden_size)
        self.dense = nn.Linear(shape.hidden_size, shape.hidden_size)

    def forward(self, batch: Batch) -> Tensor:
        states = self.gru.states(self.vectors(batch.packed_tokens, batch.generator), batch.packing.sizes)
        return self.dense(states.index_select(0, batch.last_places)).relu()
