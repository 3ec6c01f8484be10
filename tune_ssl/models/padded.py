"""A batch that keeps its padding, so that one traced graph serves any number of rows and positions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Grid(NamedTuple):
    """Stands in for a `Packing`, and for its `sizes`."""

    tokens: Tensor

    @property
    def sizes(self) -> "Grid":
        return self

    @property
    def position(self) -> Tensor:
        return (torch.ones_like(self.tokens).cumsum(1) - 1).T.flatten()

    def recur(self, cell: nn.RNNCellBase, inputs: Tensor) -> Tensor:
        """A cell's states by torch's own layer, which ONNX has an operator for."""
        sequence = inputs.reshape(-1, self.tokens.shape[0], cell.input_size)
        start = torch.zeros_like(self.tokens[None, :, :1], dtype=inputs.dtype).expand(1, -1, cell.hidden_size)
        is_lstm = isinstance(cell, nn.LSTMCell)
        run: Any = torch.lstm if is_lstm else torch.gru
        weights = [cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh]
        states = run(sequence, (start, start) if is_lstm else start, weights, True, 1, 0.0, False, False, False)[0]
        return states.reshape(-1, cell.hidden_size)


class PaddedBatch:
    """What an encoder asks of a `Batch`. Every position of every row is packed, and the rows are in any order."""

    generator = None

    def __init__(self, tokens: Tensor, lengths: Tensor):
        self.tokens, self.lengths, self.packing = tokens, lengths, Grid(tokens)
        self._positions = torch.ones_like(tokens).cumsum(1) - 1
        self.band_words = [self._positions < lengths[:, None]]
        self.packed_tokens = self.packed(tokens)

    @property
    def mirrored_index(self) -> Tensor:
        mirrored = torch.where(self.band_words[0], self.lengths[:, None] - 1 - self._positions, self._positions)
        return self.packed(mirrored * self.tokens.shape[0] + torch.ones_like(self.tokens).cumsum(0) - 1)

    def after(self, token: int) -> "PaddedBatch":
        return PaddedBatch(F.pad(self.tokens, (1, 0), value=token), self.lengths + 1)

    def packed(self, padded: Tensor) -> Tensor:
        return padded.transpose(0, 1).flatten(0, 1)

    def padded(self, packed: Tensor) -> Tensor:
        return self.in_bands(packed)[0] * self.band_words[0][:, :, None]

    def in_bands(self, packed: Tensor) -> list[Tensor]:
        return [packed.reshape(-1, self.tokens.shape[0], *map(int, packed.shape[1:])).transpose(0, 1)]

    def from_bands(self, bands: Sequence[Tensor]) -> Tensor:
        return self.packed(bands[0])

    def last(self, packed: Tensor) -> Tensor:
        return (self.in_bands(packed)[0] * (self._positions == self.lengths[:, None] - 1)[:, :, None]).sum(1)

    def mean(self, packed: Tensor) -> Tensor:
        return self.padded(packed).sum(1) / self.lengths[:, None]

    def max(self, packed: Tensor) -> Tensor:
        return self.in_bands(packed)[0].masked_fill(~self.band_words[0][:, :, None], -torch.inf).amax(1)
