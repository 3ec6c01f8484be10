"""CoVe: bidirectional LSTM layers, whose top states are features beside the embedding."""

import torch
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.directions import Directions, side_by_side
from tune_ssl.models.packed_lstm import PackedLstm


class Cove(Encoder):
    sight = "both_ways"
    vector_scale = 0.3

    def __init__(self, shape: Shape):
        super().__init__(shape)
        self.state_size = 2 * shape.hidden_size
        inputs = [shape.embedding_size, *[self.state_size] * (shape.layers - 1)]
        self.stack = nn.ModuleList(Directions(PackedLstm, size, shape.hidden_size) for size in inputs)
        self.reader = nn.Linear(shape.embedding_size + self.state_size, shape.hidden_size)

    def _read(self, states: Tensor, batch: Batch) -> Tensor:
        for layer in self.stack:
            ahead, back = layer(states, batch)
            states = side_by_side(ahead, back, batch)
        return states

    def states(self, batch: Batch) -> Tensor:
        return self._read(self.embed(batch), batch)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embed(batch)
        return batch.max(self.reader(torch.cat([vectors, self._read(vectors, batch)], 1))).relu()

    def layers(self) -> list[list[nn.Parameter]]:
        """The reader belongs to the classifier."""
        return super().layers()[:-1]
