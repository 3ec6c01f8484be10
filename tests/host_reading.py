"""Users' encoders whose steps can't be CUDA graphs."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from tune_ssl import Encoder


class Packed(Encoder):
    """It reads its lengths on the host, as `pack_padded_sequence` makes many do."""

    def __init__(self, shape):
        super().__init__(shape)
        self.gru = nn.GRU(shape.embedding_size, shape.hidden_size)

    def forward(self, batch):
        vectors = batch.padded(self.embed(batch))
        return self.gru(pack_padded_sequence(vectors, batch.lengths.cpu(), True, enforce_sorted=False))[1][0]


class Querying(Encoder):
    """It breaks a capture off, by a call that torch doesn't count as waiting."""

    def __init__(self, shape):
        super().__init__(shape)
        self.feature_size = shape.embedding_size

    def forward(self, batch):
        if batch.tokens.is_cuda:
            torch.cuda.current_stream().query()
        return batch.mean(self.embed(batch))


class Alternating(Querying):
    """Its Python differs from one step to the next."""

    calls = 0

    def forward(self, batch):
        self.calls += self.training
        return batch.mean(self.embed(batch)) * (-5 if self.training and self.calls % 2 else 1)
