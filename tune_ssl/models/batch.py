"""A batch of texts, and the packing that lets a model skip its padding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Packing:
    """Where each token goes when rows, sorted longest first, are stored position by position.

    A row may be given more places than it has words. The spare ones hold padding and change no result, which
    lets one packing serve every batch of a CUDA graph.
    """

    sizes: list[int]
    """The number of rows that reach each position."""
    starts: Tensor
    """(positions,) the first place of each position."""
    row: Tensor
    """(places,) the row of each place."""
    position: Tensor
    """(places,) the position of each place."""

    @classmethod
    def for_lengths(cls, lengths: np.ndarray, device: torch.device) -> "Packing":
        reached = np.arange(lengths[0])[:, None] < lengths
        sizes = reached.sum(1)
        position, row = reached.nonzero()
        indexes = (torch.from_numpy(index).to(device).contiguous() for index in (sizes.cumsum() - sizes, row, position))
        return cls(sizes.tolist(), *indexes)


@dataclass(frozen=True)
class Batch:
    tokens: Tensor
    """(rows, positions), padded on the right, longest row first."""
    lengths: Tensor
    labels: Tensor
    packing: Packing
    generator: torch.Generator
    """For dropout and masks. Each stage has its own, so that stages can run side by side and stay repeatable."""

    @property
    def packed_tokens(self) -> Tensor:
        return self.tokens[self.packing.row, self.packing.position]

    @cached_property
    def last_places(self) -> Tensor:
        """(rows,) the place of each row's last word."""
        return self.packing.starts[self.lengths - 1] + torch.arange(len(self.lengths), device=self.lengths.device)

    @cached_property
    def mirrored_places(self) -> Tensor:
        """(places,) the order that reverses each row's words and leaves its padding last. It is its own inverse."""
        position, length = self.packing.position, self.lengths[self.packing.row]
        return self.packing.starts[torch.where(position < length, length - 1 - position, position)] + self.packing.row

    def unpack(self, packed: Tensor) -> Tensor:
        """(places, features) to (positions, rows, features)."""
        shape = len(self.packing.sizes), len(self.tokens), packed.shape[1]
        if len(packed) == shape[0] * shape[1]:
            return packed.view(shape)
        return packed.new_zeros(shape).index_put((self.packing.position, self.packing.row), packed)
