"""The labeled task."""

import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Scores, Task
from tune_ssl.models.batch import Batch


class Classifier(Task):
    def __init__(self, encoder: Encoder, classes: int):
        super().__init__(encoder)
        self.output = nn.Linear(encoder.feature_size, classes)

    def output_weights(self) -> dict[str, Tensor]:
        return self.state_dict() | {"encoder.vectors.table.weight": self.encoder.vectors.whole_table()}

    def logits(self, batch: Batch) -> Tensor:
        return self.output(self.encoder(batch)).float()

    def forward(self, batch: Batch) -> Scores:
        logits = self.logits(batch)
        loss = F.cross_entropy(logits, batch.labels, reduction="none")
        return Scores(loss, None if self.training else (logits.argmax(1) == batch.labels).float())
