"""LSTM layers, read as in ULMFiT: the last state, beside the mean and the maximum of all states."""

import torch
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.packed_lstm import PackedLstm


class Lstm(Encoder):
    sight = "forwards"
    vector_scale = 0.3

    def __init__(self, shape: Shape):
        super().__init__(shape)
        self.feature_size = 3 * shape.hidden_size
        inputs = [shape.embedding_size, *[shape.hidden_size] * (shape.layers - 1)]
        self.stack = nn.ModuleList(PackedLstm(size, shape.hidden_size) for size in inputs)

    def states(self, batch: Batch) -> Tensor:
        states = self.embed(batch)
        for layer in self.stack:
            states = layer(states, batch.packing.sizes)
        return states

    def forward(self, batch: Batch) -> Tensor:
        states = self.states(batch)
        return torch.cat([batch.last(states), batch.mean(states), batch.max(states)], 1)
