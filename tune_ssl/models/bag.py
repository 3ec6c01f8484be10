"""A bag of words: the sum of a text's word vectors, and no hidden layer. With few labels it is hard to beat."""

from dataclasses import replace

from torch import Tensor

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.words import WordVectors


class Bag(Encoder):
    def __init__(self, shape: Shape):
        super().__init__(replace(shape, hidden_size=shape.embedding_size))
        # Vectors of the usual size would drown what few labels can teach.
        self.vectors = WordVectors(shape, scale=0.1)

    def forward(self, batch: Batch) -> Tensor:
        vectors = batch.unpack(self.vectors(batch.packed_tokens, batch.generator))
        return vectors.sum(0) / batch.lengths[:, None].sqrt()
