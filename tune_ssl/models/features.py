"""Features that were computed once, behind the interface of an encoder."""

from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.vectors import WordVectors, dropout


class StoredFeatures(Encoder):
    """A text is one token: the number of its row in `table`, counted from 1."""

    def __init__(self, shape: Shape, table: Tensor):
        super().__init__(shape)
        self.table = nn.Buffer(table, persistent=False)

    def make_vectors(self) -> WordVectors:
        return WordVectors(1, 0, 0)

    def forward(self, batch: Batch) -> Tensor:
        features = self.table.index_select(0, batch.tokens[:, 0] - 1)
        return dropout(features, self.shape.dropout * self.training, batch.generator)
