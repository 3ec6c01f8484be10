"""A batch of texts, and the packing that lets a model skip its padding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tune_ssl.corpus.tokenizing import PAD

CHEAP_PADDING = 256
"""So many tokens of padding cost less than another band's calls."""


@dataclass(frozen=True)
class Packing:
    """Where each token goes when rows, sorted longest first, are stored position by position.

    A row may be given room for more tokens than it has words. The spare ones hold padding and change no result, which
    lets one packing serve every batch of a CUDA graph.
    """

    sizes: list[int]
    """The number of rows that reach each position."""
    starts: Tensor
    """(positions,) the index of each position's first packed token."""
    row: Tensor
    """(packed,) the row of each packed token."""
    position: Tensor
    """(packed,) the position of each packed token."""

    @classmethod
    def for_lengths(cls, lengths: np.ndarray, device: torch.device) -> "Packing":
        reached = np.arange(lengths[0])[:, None] < lengths
        sizes = reached.sum(1)
        position, row = reached.nonzero()
        indexes = (torch.from_numpy(index).to(device).contiguous() for index in (sizes.cumsum() - sizes, row, position))
        return cls(sizes.tolist(), *indexes)

    @cached_property
    def bands(self) -> list[tuple[int, int]]:
        """Runs of rows as (rows, positions), each row at least half as long as the first of its run."""
        bands, done, sizes = [], 0, self.sizes
        while done < sizes[0]:
            rest = [size - done for size in sizes if size > done]
            rows = rest[0] if rest[0] * len(rest) - sum(rest) <= CHEAP_PADDING else rest[len(rest) // 2]
            bands.append((rows, len(rest)))
            done += rows
        return bands


def before(values: Tensor, sizes: list[int]) -> Tensor:
    """For each packed token past the first position, the value at the token before it in its row."""
    pieces = zip(values.split(sizes, -2), sizes[1:], strict=False)
    return torch.cat([values[..., :0, :], *(piece[..., :size, :] for piece, size in pieces)], -2)


@dataclass(frozen=True)
class Batch:
    tokens: Tensor
    """(rows, positions), padded on the right, longest row first."""
    lengths: Tensor
    labels: Tensor
    """(rows,) classes; or for translation pairs, (rows, positions) words of the other language."""
    packing: Packing
    generator: torch.Generator
    """For dropout and masks. Each stage has its own, so that stages can run side by side and stay repeatable."""
    real: Tensor | None = None
    """(rows,) 0 for a row that only fills up the batch, and else 1. A loss that compares rows has to heed it."""
    fixed_shapes: bool = False
    """Whether the step is to be a graph, in which no tensor's shape may depend on the batch's values."""

    @property
    def packed_tokens(self) -> Tensor:
        return self.packed(self.tokens)

    @cached_property
    def last_index(self) -> Tensor:
        """(rows,) the packed index of each row's last word."""
        return self.packing.starts[self.lengths - 1] + torch.arange(len(self.lengths), device=self.lengths.device)

    @cached_property
    def mirrored_index(self) -> Tensor:
        """(packed,) the order that reverses each row's words and leaves its padding last. It is its own inverse."""
        position, length = self.packing.position, self.lengths[self.packing.row]
        return self.packing.starts[torch.where(position < length, length - 1 - position, position)] + self.packing.row

    def unpack(self, packed: Tensor) -> Tensor:
        """(packed, features) to (positions, rows, features)."""
        shape = len(self.packing.sizes), len(self.tokens), packed.shape[1]
        if len(packed) == shape[0] * shape[1]:
            return packed.view(shape)
        return packed.new_zeros(shape).index_put((self.packing.position, self.packing.row), packed)

    def padded(self, packed: Tensor) -> Tensor:
        """(packed, features) to (rows, positions, features), with zeros after each text's end."""
        return self.unpack(packed).transpose(0, 1) * (self.tokens != PAD)[:, :, None]

    def packed(self, padded: Tensor) -> Tensor:
        """(rows, positions, ...) to (packed, ...)."""
        return padded[self.packing.row, self.packing.position]

    def after(self, token: int) -> "Batch":
        """With one more token before each text. Those are the first `rows` packed tokens."""
        packing, rows = self.packing, len(self.tokens)
        longer = Packing(
            [rows, *packing.sizes],
            F.pad(packing.starts + rows, (1, 0)),
            torch.cat([packing.row[:rows], packing.row]),
            F.pad(packing.position + 1, (rows, 0)),
        )
        return replace(self, tokens=F.pad(self.tokens, (1, 0), value=token), lengths=self.lengths + 1, packing=longer)

    @cached_property
    def band_words(self) -> list[Tensor]:
        """For each band, (rows, positions) whether there is a word."""
        lengths = self.lengths.split([rows for rows, _ in self.packing.bands])
        return [
            torch.arange(positions, device=each.device) < each[:, None]
            for each, (_, positions) in zip(lengths, self.packing.bands, strict=True)
        ]

    @cached_property
    def _band_index(self) -> Tensor:
        starts, counts = self.packing.starts, [rows for rows, _ in self.packing.bands]
        rows, last = (each[:, None].split(counts) for each in (self.packing.row[: len(self.tokens)], self.last_index))
        return torch.cat(
            [
                torch.where(words, starts[: words.shape[1]] + row, end).flatten()
                for words, row, end in zip(self.band_words, rows, last, strict=True)
            ]
        )

    def in_bands(self, packed: Tensor) -> list[Tensor]:
        """(packed, ...) to each band's (rows, positions, ...), where a row's last word stands in for its padding.

        A layer that needs whole rows then meets little padding, however long the longest text is.
        """
        bands = self.packing.bands
        pieces = packed.index_select(0, self._band_index).split([rows * positions for rows, positions in bands])
        return [piece.unflatten(0, band) for piece, band in zip(pieces, bands, strict=True)]

    def from_bands(self, bands: Sequence[Tensor]) -> Tensor:
        """The inverse of `in_bands`."""
        widths = torch.cat([self.lengths.new_full((rows,), positions) for rows, positions in self.packing.bands])
        index = (widths.cumsum(0) - widths)[self.packing.row] + self.packing.position
        return torch.cat([band.flatten(0, 1) for band in bands]).index_select(0, index)

    def last(self, packed: Tensor) -> Tensor:
        """(packed, features) to (rows, features), at each text's last word."""
        return packed.index_select(0, self.last_index)

    def mean(self, packed: Tensor) -> Tensor:
        """(packed, features) to (rows, features), over each text's words."""
        bands = zip(self.in_bands(packed), self.band_words, strict=True)
        return torch.cat([(band * words[:, :, None]).sum(1) for band, words in bands]) / self.lengths[:, None]

    def max(self, packed: Tensor) -> Tensor:
        """(packed, features) to (rows, features), over each text's words."""
        return torch.cat([band.max(1).values for band in self.in_bands(packed)])
