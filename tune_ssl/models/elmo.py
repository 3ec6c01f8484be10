"""ELMo: a stack of LSTM layers in each direction, and a learned mix of all layers as features."""

import torch
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.directions import side_by_side
from tune_ssl.models.packed_lstm import PackedLstm


class Elmo(Encoder):
    sight = "each_way"
    vector_scale = 0.3

    def __init__(self, shape: Shape):
        super().__init__(shape)
        hidden, self.state_size = shape.hidden_size, 2 * shape.hidden_size
        self.project = nn.Linear(shape.embedding_size, hidden)
        self.forwards, self.backwards = (
            nn.ModuleList(PackedLstm(hidden, hidden) for _ in range(shape.layers)) for _ in range(2)
        )
        self.mix = nn.Parameter(torch.zeros(1 + shape.layers))
        self.scale = nn.Parameter(torch.ones(()))
        self.reader = nn.Linear(self.state_size, hidden)

    def _every_layer(self, batch: Batch) -> list[Tensor]:
        ahead = self.project(self.embed(batch))
        back, sizes = ahead.index_select(0, batch.mirrored_index), batch.packing.sizes
        layers = [torch.cat([ahead, ahead], 1)]
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            ahead, back = forwards(ahead, sizes), backwards(back, sizes)
            layers.append(side_by_side(ahead, back, batch))
        return layers

    def states(self, batch: Batch) -> Tensor:
        return self._every_layer(batch)[-1]

    def forward(self, batch: Batch) -> Tensor:
        weights = (self.scale * self.mix.softmax(0)).unbind()
        mixed = sum(weight * layer for weight, layer in zip(weights, self._every_layer(batch), strict=True))
        return batch.max(self.reader(mixed)).relu()

    def layers(self) -> list[list[nn.Parameter]]:
        """The mix and the reader belong to the classifier."""
        stack = [
            [*ahead.parameters(), *back.parameters()] for ahead, back in zip(self.forwards, self.backwards, strict=True)
        ]
        return [list(self.vectors.parameters()), [*self.project.parameters(), *stack[0]], *stack[1:]]
