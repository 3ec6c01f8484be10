"""Heads that predict words, and their loss."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import PAD
from tune_ssl.models.base import Encoder, Scores
from tune_ssl.models.batch import Batch
from tune_ssl.models.fused import Fused

TENSOR_CORE_MULTIPLE = 64
NEVER = -1e30


class WordLogits(nn.Linear):
    """`count` linear layers onto the vocabulary, as one product: (rows, hidden) to (rows, count, words).

    Tensor cores want a round number of words. The extra ones have a bias so low that their probability and their
    gradient are exactly zero.
    """

    def __init__(self, feature_size: int, vocabulary_size: int, count: int):
        words = vocabulary_size + -vocabulary_size % TENSOR_CORE_MULTIPLE
        super().__init__(feature_size, count * words)
        self.count = count
        with torch.no_grad():
            self.bias.view(count, words)[:, vocabulary_size:] = NEVER

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).unflatten(1, (self.count, -1))


class WordHeads(nn.Module):
    """One linear layer for each word to predict, on the encoder's features. Their losses are summed."""

    def __init__(self, encoder: Encoder, count: int):
        super().__init__()
        self.logits = WordLogits(encoder.feature_size, encoder.shape.vocabulary_size, count)

    def forward(self, encoder: Encoder, batch: Batch, targets: Tensor) -> Scores:
        """`targets` is (rows, count)."""
        logits = self.logits(encoder(batch))
        accuracy = None if self.training else mean_over_words(likeliest(logits) == targets, targets)
        return Scores((word_loss(logits, targets) * (targets != PAD)).sum(1), accuracy)


class TiedHead(nn.Module):
    """Scores words by the encoder's own word vectors, so that predicting a word also teaches its vector."""

    def __init__(self, encoder: Encoder, feature_size: int):
        super().__init__()
        words, size = encoder.word_table().shape
        self.project = encoder.word_projection(feature_size, size)
        self.bias = nn.Parameter(F.pad(torch.zeros(words), (0, -words % TENSOR_CORE_MULTIPLE), value=NEVER))
        self.bias.detach()[: encoder.first_word] = NEVER
        self.own_table: Tensor | None = None
        """That of a published network whose head is not tied to its embedding."""

    def forward(self, encoder: Encoder, features: Tensor, targets: Tensor, rows: Tensor, batch: Batch) -> Scores:
        """For each of the `features`, its word in `targets` and its row of the batch in `rows`."""
        table = encoder.word_table() if self.own_table is None else self.own_table
        logits = F.linear(self.project(features), F.pad(table, (0, 0, 0, len(self.bias) - len(table))), self.bias)
        return scores_by_row(logits, targets, rows, batch, self.training)


class TokenHead(nn.Module):
    """Predicts the words at chosen packed tokens: from their states, or from the text's features and the position."""

    def __init__(self, encoder: Encoder, from_states: bool):
        super().__init__()
        size = encoder.state_size if from_states else encoder.shape.hidden_size
        self.from_states, self.words = from_states, TiedHead(encoder, size)
        if not from_states:
            self.text = nn.Linear(encoder.feature_size, size)
            self.positions = nn.Embedding(encoder.shape.width, size)

    def forward(self, encoder: Encoder, batch: Batch, targets: Tensor, index: Tensor) -> Scores:
        rows = batch.packing.row[index]
        if self.from_states:
            features = encoder.states(batch).index_select(0, index)
        else:
            # As an embedding, whose gradient a GPU adds in a fixed order.
            text = F.embedding(rows, self.text(encoder(batch)).float())
            features = F.gelu(text + self.positions(batch.packing.position[index]))
        return self.words(encoder, features, targets, rows, batch)


def scores_by_row(logits: Tensor, targets: Tensor, rows: Tensor, batch: Batch, training: bool) -> Scores:
    """Means over each row's words, from (words, vocabulary) logits. A target that is padding doesn't count."""
    real = (targets != PAD).float()

    def by_row(values: Tensor) -> Tensor:
        return real.new_zeros(len(batch.tokens)).index_put((rows,), values, accumulate=True)  # In a fixed order.

    shares = real / by_row(real).clamp(min=1)[rows]
    loss = by_row(word_loss(logits, targets) * shares)
    return Scores(loss, None if training else by_row((likeliest(logits) == targets) * shares))


def mean_over_words(values: Tensor, targets: Tensor) -> Tensor:
    """(rows, count) to (rows,), without the entries whose target is padding."""
    real = (targets != PAD).float()
    return (values * real).sum(1) / real.sum(1).clamp(min=1)


def likeliest(logits: Tensor) -> Tensor:
    """As `argmax` over the last dimension, which takes five times as long on a CPU."""
    return logits.detach().max(-1).indices


def word_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy over the last dimension, in fp32 and with the shape of `targets`."""
    return cross_entropy(logits, targets.unsqueeze(-1)).squeeze(-1)


class _WordLoss(torch.autograd.Function):
    """The logits are a step's largest tensor. This makes one more of their size and type, where torch makes three."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(logits.device.type, enabled=False):
            probabilities = logits.softmax(-1)
            # A target's own probability can underflow; the likeliest word's can't.
            log_total = logits.amax(-1, keepdim=True).float() - probabilities.amax(-1, keepdim=True).float().log()
            loss = log_total - logits.gather(-1, targets).float()
        ctx.save_for_backward(probabilities, targets, loss)
        return loss

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        probabilities, targets, loss = ctx.saved_tensors
        at_target = (gradient * (-loss).expm1()).to(probabilities.dtype)
        # `scatter_` would pass all of it through fp32 on a CPU.
        index = torch.arange(0, probabilities.numel(), probabilities.shape[-1], device=targets.device)
        probabilities.mul_(gradient.to(probabilities.dtype)).view(-1)[index + targets.flatten()] = at_target.flatten()
        return probabilities, None


cross_entropy = Fused(_WordLoss.apply, "WordLoss", lambda logits, targets: (logits[:16], targets[:16]))
