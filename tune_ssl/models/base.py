"""What every encoder and every training task offers."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from tune_ssl.models.batch import Batch


@dataclass(frozen=True)
class Shape:
    vocabulary_size: int
    width: int
    """Words in the longest text."""
    embedding_size: int
    hidden_size: int
    dropout: float


class Scores(NamedTuple):
    """One value for each row of a batch."""

    loss: Tensor
    accuracy: Tensor | None
    """Absent while training, where nobody reads it."""


class Encoder(nn.Module):
    """The part of a network that pretraining hands to fine-tuning."""

    reads_any_length = True
    """Whether it takes a text longer than `shape.width`."""

    def __init__(self, shape: Shape):
        super().__init__()
        self.shape = shape

    def forward(self, batch: Batch) -> Tensor:
        """(rows, hidden_size) features of whole texts."""
        raise NotImplementedError

    def word_head(self, count: int) -> nn.Module | None:
        """A head of this encoder's own that predicts `count` words, called like `words.WordHeads`; if it has one."""
        return None


class Task(nn.Module):
    """An encoder with a head and a loss: what a stage trains."""

    def __init__(self, encoder: Encoder):
        super().__init__()
        self.encoder = encoder

    @property
    def product(self) -> nn.Module:
        """What is worth keeping of it afterwards."""
        return self.encoder

    def forward(self, batch: Batch) -> Scores:
        raise NotImplementedError
