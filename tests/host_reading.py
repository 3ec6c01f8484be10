"""A user's encoder that reads its lengths on the host, as `pack_padded_sequence` makes many do."""

from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from tune_ssl import Encoder


class Packed(Encoder):
    def __init__(self, shape):
        super().__init__(shape)
        self.gru = nn.GRU(shape.embedding_size, shape.hidden_size)

    def forward(self, batch):
        vectors = batch.padded(self.embed(batch))
        return self.gru(pack_padded_sequence(vectors, batch.lengths.cpu(), True, enforce_sorted=False))[1][0]
