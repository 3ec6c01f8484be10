"""Two sigmoid layers on a text's word vectors, laid end to end and padded to the longest text."""

from typing import Any

import torch
from torch import Tensor, nn

from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.padded import Grid


class FeedForward(Encoder):
    reads_any_length = False

    def __init__(self, shape: Shape):
        super().__init__(shape)
        # An `nn.Linear` on the flattened text, with its initial values, stored as one matrix for each position.
        bound = (shape.width * shape.embedding_size) ** -0.5
        by_position = torch.empty(shape.width, shape.embedding_size, shape.hidden_size)
        self.first_weight = nn.Parameter(by_position.uniform_(-bound, bound))
        self.first_bias = nn.Parameter(torch.empty(shape.hidden_size).uniform_(-bound, bound))
        self.second = nn.Linear(shape.hidden_size, shape.hidden_size)
        self.upper = nn.ModuleList(nn.Linear(shape.hidden_size, shape.hidden_size) for _ in range(shape.layers - 1))

    def forward(self, batch: Batch) -> Tensor:
        vectors, sizes = self.embed(batch), batch.packing.sizes
        if isinstance(sizes, Grid):
            padded = batch.padded(vectors)
            first = padded.flatten(1) @ self.first_weight[: padded.shape[1]].flatten(0, 1)
        elif vectors.is_cuda:  # One product that includes the padding is quicker there than one for each position.
            padded = vectors.new_zeros(sizes[0], len(sizes), vectors.shape[1])
            padded[batch.packing.row, batch.packing.position] = vectors
            reached = self.first_weight if len(sizes) == self.shape.width else self.first_weight[: len(sizes)]
            first = padded.flatten(1) @ reached.flatten(0, 1)
        else:
            first = _SumOverPositions.apply(vectors, self.first_weight, sizes)
        features = (first + self.first_bias).sigmoid()
        for layer in self.second, *self.upper:
            features = layer(features).sigmoid()
        return features

    def layers(self) -> list[list[nn.Parameter]]:
        embedding, *above = super().layers()
        return [embedding, [self.first_weight, self.first_bias], *above]


class _SumOverPositions(torch.autograd.Function):
    """Padding embeds to zero, so each position's matrix need only meet the rows that reach it."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, weight: Tensor, sizes: list[int]) -> Tensor:
        reached = weight[: len(sizes)].to(vectors.dtype)
        total = weight.new_zeros(sizes[0], weight.shape[2])
        for piece, matrix in zip(vectors.split(sizes), reached, strict=True):
            total[: len(piece)].add_(piece @ matrix)
        ctx.save_for_backward(vectors, reached)
        ctx.sizes, ctx.width = sizes, len(weight)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        vectors, reached = ctx.saved_tensors
        gradient = gradient.to(vectors.dtype)
        of_vectors, of_weight = torch.empty_like(vectors), reached.new_empty(ctx.width, *reached.shape[1:])
        of_weight[len(reached) :].zero_()
        for position, (piece, of_piece) in enumerate(
            zip(vectors.split(ctx.sizes), of_vectors.split(ctx.sizes), strict=True)
        ):
            torch.mm(gradient[: len(piece)], reached[position].T, out=of_piece)
            torch.mm(piece.T, gradient[: len(piece)], out=of_weight[position])
        return of_vectors, of_weight, None
