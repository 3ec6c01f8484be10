"""A bag of words: the sum of a text's word vectors, and no hidden layer. With few labels it is hard to beat."""

from dataclasses import replace

from torch import Tensor

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch


class Bag(Encoder):
    sight = "unordered"
    vector_scale = 0.1  # Vectors of the usual size would drown what few labels can teach.

    def __init__(self, shape: Shape):
        super().__init__(replace(shape, hidden_size=shape.embedding_size))

    def forward(self, batch: Batch) -> Tensor:
        return batch.mean(self.embed(batch)) * batch.lengths[:, None].sqrt()
