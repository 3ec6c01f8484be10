"""The labeled task."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Scores, Task
from tune_ssl.models.batch import Batch
from tune_ssl.scoring.predictions import LIKELIEST


class Classifier(Task):
    def __init__(self, encoder: Encoder, classes: int, class_weights: Tensor | None = None):
        """`class_weights` weigh the training loss alone."""
        super().__init__(encoder)
        self.output = nn.Linear(encoder.feature_size, classes)
        self.class_weights = None if class_weights is None else nn.Buffer(class_weights, persistent=False)
        self._likeliest = min(classes, LIKELIEST)
        self.validation_size = 3 + self._likeliest

    def output_weights(self) -> dict[str, Tensor]:
        return self.state_dict() | {"encoder.vectors.table.weight": self.encoder.vectors.whole_table()}

    def logits(self, batch: Batch) -> Tensor:
        return self.output(self.encoder(batch)).float()

    def forward(self, batch: Batch) -> Scores:
        return Scores(F.cross_entropy(self.logits(batch), batch.labels, self.class_weights, reduction="none"), None)

    def validate(self, batch: Batch) -> Tensor:
        """Each row's loss, accuracy and predicted class, and its highest log-probabilities."""
        predicted, scores = (logits := self.logits(batch)).argmax(1), logits.log_softmax(1)
        loss = F.nll_loss(scores, batch.labels, reduction="none")
        firsts = torch.stack([loss, (predicted == batch.labels).float(), predicted.float()])
        return torch.cat([firsts, scores.topk(self._likeliest).values.T])


class Student(Classifier):
    """It trains toward a weighted mix of classes for each example, which a batch's labels are the numbers of."""

    def __init__(self, encoder: Encoder, classes: int, wanted: Tensor, shares: Tensor):
        """Both are (examples, any): some classes, and each one's weight in the loss."""
        super().__init__(encoder, classes)
        self.wanted, self.shares = nn.Buffer(wanted, persistent=False), nn.Buffer(shares, persistent=False)

    def forward(self, batch: Batch) -> Scores:
        wanted, shares = (each.index_select(0, batch.labels) for each in (self.wanted, self.shares))
        return Scores(-(self.logits(batch).log_softmax(1).gather(1, wanted) * shares).sum(1), None)
