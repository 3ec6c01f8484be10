"""A bag of words: the mean and the maximum of a text's word vectors. With few labels it is hard to beat."""

from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import WordVectors


class Bag(Encoder):
    def __init__(self, shape: Shape):
        super().__init__(shape)
        self.vectors = WordVectors(shape, scale=0.1)
        self.dense = nn.Linear(shape.embedding_size, shape.hidden_size)

    def forward(self, batch: Batch) -> Tensor:
        vectors = batch.unpack(self.vectors(batch.packed_tokens, batch.generator))
        return self.dense(vectors.sum(0) / batch.lengths[:, None].sqrt())
