"""What every encoder and every training task offers."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import PAD
from tune_ssl.models.batch import Batch
from tune_ssl.models.vectors import WordVectors

TIED_SCALE = 0.1
"""Vectors of this spread give a head's first guesses about even odds."""

SIGHTS = {
    "unordered": "ignores the order of words",
    "whole": "gives no state for each word",
    "forwards": "reads from left to right only",
    "both_ways": "sees both sides of each word",
    "each_way": "reads in two directions that never meet",
}
"""What an encoder's state at a word has seen. It decides which pretexts make sense."""


@dataclass(frozen=True)
class Shape:
    vocabulary_size: int
    width: int
    """Words in the longest text."""
    embedding_size: int
    hidden_size: int
    dropout: float
    layers: int = 1
    architecture: str | None = None
    """Of a published network, as JSON."""


class Scores(NamedTuple):
    """One value for each row of a batch."""

    loss: Tensor
    accuracy: Tensor | None
    """Absent while training, where nobody reads it."""


class Encoder(nn.Module):
    """The part of a network that pretraining hands to fine-tuning."""

    reads_any_length = True
    """Whether it takes a text longer than `shape.width`."""

    sight = "whole"
    """One of `SIGHTS`. The last three promise `states`."""
    vector_scale = 1.0
    """The spread of the word vectors' initial values."""
    first_word = PAD + 1
    """No head predicts a token with a lower number. The padding's vector has to stay zero."""

    def __init__(self, shape: Shape):
        super().__init__()
        self.shape = shape
        self.feature_size = self.state_size = shape.hidden_size
        self.vectors = self.make_vectors()

    def make_vectors(self) -> WordVectors:
        return WordVectors(self.shape.vocabulary_size, self.shape.embedding_size, self.shape.dropout, self.vector_scale)

    def embed(self, batch: Batch) -> Tensor:
        """(packed, embedding_size) word vectors, after dropout."""
        return self.vectors(batch.packed_tokens, batch.generator)

    def forward(self, batch: Batch) -> Tensor:
        """(rows, feature_size) features of whole texts."""
        raise NotImplementedError

    def states(self, batch: Batch) -> Tensor:
        """(packed, state_size) the top layer's state at each word. Under `each_way`, both directions'."""
        raise NotImplementedError(f"{type(self).__name__} has the sight '{self.sight}', and so needs a method `states`")

    def layers(self) -> list[list[nn.Parameter]]:
        """From the embedding up, for freezing and per-layer rates. What is in none is trained like the classifier."""
        parts = (part for child in self.children() for part in (child if isinstance(child, nn.ModuleList) else [child]))
        return [parameters for part in parts if (parameters := list(part.parameters()))]

    def word_table(self) -> Tensor:
        """(vocabulary_size, any) vectors for a head to score words with."""
        return self.vectors.table.weight * (TIED_SCALE / self.vectors.scale)

    def word_projection(self, feature_size: int, vector_size: int) -> nn.Module:
        """What a head puts between a state and `word_table`."""
        return nn.Linear(feature_size, vector_size)

    def word_head(self) -> nn.Module | None:
        """A head of this encoder's own that predicts a run of words, called like `words.WordHeads`; if it has one."""
        return None


class Task(nn.Module):
    """An encoder with a head and a loss: what a stage trains."""

    validation_size = 2

    def __init__(self, encoder: Encoder):
        super().__init__()
        self.encoder = encoder

    def output_weights(self) -> dict[str, Tensor]:
        """The weights that are worth keeping afterwards."""
        return self.encoder.state_dict()

    def forward(self, batch: Batch) -> Scores:
        raise NotImplementedError

    def validate(self, batch: Batch) -> Tensor:
        """(validation_size, rows) each row's loss and accuracy, and then what else the task keeps of it."""
        loss, accuracy = self(batch)
        return torch.stack([loss, loss * torch.nan if accuracy is None else accuracy])
