"""Layers that span the vocabulary: words to vectors, and features to words."""

from typing import Any

import torch
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import PAD
from tune_ssl.models.base import Encoder, Scores, Shape
from tune_ssl.models.batch import Batch

TENSOR_CORE_MULTIPLE = 64
LOTS = 2**16


class WordVectors(nn.Module):
    """An embedding, then dropout from the batch's own generator."""

    def __init__(self, shape: Shape, scale: float = 1.0):
        """`scale` is the spread of the initial values."""
        super().__init__()
        self.table = nn.Embedding(shape.vocabulary_size, shape.embedding_size, padding_idx=PAD)
        self.table.weight.detach().mul_(scale)
        self.dropped_lots = min(round(shape.dropout * LOTS), LOTS - 1)

    def forward(self, tokens: Tensor, generator: torch.Generator) -> Tensor:
        vectors = self.table(tokens)
        if self.training and self.dropped_lots:
            # Drawing is most of dropout's cost, so each 64-bit draw serves four entries.
            draws = tokens.new_empty(-(-vectors.numel() // 4)).random_(-(2**63), None, generator=generator)
            lots = draws.view(torch.int16)[: vectors.numel()].view_as(vectors).float()
            vectors = vectors * lots.ge_(self.dropped_lots - LOTS // 2).mul_(LOTS / (LOTS - self.dropped_lots))
        device = vectors.device.type
        return vectors.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else vectors


class WordLogits(nn.Linear):
    """`count` linear layers onto the vocabulary, as one product: (rows, hidden) to (rows, count, words).

    Tensor cores want a round number of words. The extra ones have a bias so low that their probability and their
    gradient are exactly zero.
    """

    def __init__(self, shape: Shape, count: int):
        words = shape.vocabulary_size + -shape.vocabulary_size % TENSOR_CORE_MULTIPLE
        super().__init__(shape.hidden_size, count * words)
        self.count = count
        with torch.no_grad():
            self.bias.view(count, words)[:, shape.vocabulary_size :] = -1e30

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).unflatten(1, (self.count, -1))


class WordHeads(nn.Module):
    """One linear layer for each word to predict, on the encoder's features. Their losses are summed."""

    def __init__(self, shape: Shape, count: int):
        super().__init__()
        self.logits = WordLogits(shape, count)

    def forward(self, encoder: Encoder, batch: Batch, targets: Tensor) -> Scores:
        """`targets` is (rows, count)."""
        logits = self.logits(encoder(batch))
        accuracy = None if self.training else mean_over_words(logits.argmax(2) == targets, targets)
        return Scores((word_loss(logits, targets) * (targets != PAD)).sum(1), accuracy)


def mean_over_words(values: Tensor, targets: Tensor) -> Tensor:
    """(rows, count) to (rows,), without the places whose target is padding."""
    real = (targets != PAD).float()
    return (values * real).sum(1) / real.sum(1).clamp(min=1)


def word_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy over the last dimension, in fp32 and with the shape of `targets`."""
    return _WordLoss.apply(logits, targets.unsqueeze(-1)).squeeze(-1)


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
        return probabilities.mul_(gradient.to(probabilities.dtype)).scatter_(-1, targets, at_target), None
