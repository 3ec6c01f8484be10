"""GRU layers, whose last state passes through a dense layer."""

from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.packed_gru import PackedGru


class Gru(Encoder):
    sight = "forwards"

    def __init__(self, shape: Shape):
        super().__init__(shape)
        self.gru = PackedGru(shape.embedding_size, shape.hidden_size)
        self.upper = nn.ModuleList(PackedGru(shape.hidden_size, shape.hidden_size) for _ in range(shape.layers - 1))
        self.dense = nn.Linear(shape.hidden_size, shape.hidden_size)

    def states(self, batch: Batch) -> Tensor:
        states = self.embed(batch)
        for layer in self.gru, *self.upper:
            states = layer(states, batch.packing.sizes)
        return states

    def forward(self, batch: Batch) -> Tensor:
        return self.dense(batch.last(self.states(batch))).relu()
