"""Loading a step's batches from examples that stay on the device."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tune_ssl.corpus.examples import Examples
from tune_ssl.models.base import Encoder
from tune_ssl.models.batch import Batch, Packing
from tune_ssl.training.shapes import choose_shapes, smallest_fitting

INFERENCE_TOKENS = {"cpu": 2048, "cuda": 32_768}
"""On a CPU, a layer's input and output then stay in the cache."""
MOST_SHAPES, STEPS_A_SHAPE, SAMPLED_BATCHES = 8, 20, 2000
"""A shape's graph takes as long to capture as dozens of steps, so a short epoch has few."""


class LoadedBatch(NamedTuple):
    batch: Batch
    rows: Tensor
    """The example that each row of the batch holds."""
    weights: Tensor
    """Each row's share of the batch's loss."""


class BatchLoader:
    """Gives an epoch in a given order, each batch sorted longest first and packed to its own lengths."""

    fixed_shapes = False

    def __init__(self, examples: Examples, batch_size: int, device: torch.device):
        self.filler = len(examples)
        """The number of one more example, a copy of the shortest, that fills up an epoch's last batch."""
        self.batch_size = min(batch_size, len(examples))
        self.steps = -(-len(examples) // self.batch_size)
        self.device = device
        self.generator = torch.Generator(device)
        self.state: list[Tensor] = []
        """The tensors that `next_batch` changes."""
        self.shapes, self.step_shapes = 1, [0] * self.steps
        """The number of shapes that need a step of their own, and that of each batch since `begin`."""
        with_filler = examples[np.append(np.arange(len(examples)), examples.packed_lengths.argmin())]
        self._packed_lengths = with_filler.packed_lengths
        self._tokens, self._lengths, self._labels = (
            torch.from_numpy(array).to(device, torch.long)
            for array in (with_filler.tokens, with_filler.lengths, with_filler.labels)
        )

    def begin(self, order: np.ndarray, seed: int) -> None:
        self.generator.manual_seed(seed)
        self._remaining = iter(self._batches(order))

    def rehearse(self, shape: int) -> None:
        """After `begin`, make the next batches ones of this shape, to prepare a step on."""

    def next_batch(self, shape: int = 0) -> LoadedBatch:
        rows = next(self._remaining)
        rows = rows[rows != self.filler]
        packing = Packing.for_lengths(self._packed_lengths[rows], self.device)
        return self._gather(torch.from_numpy(rows).to(self.device), packing)

    def _filled(self, order: np.ndarray) -> np.ndarray:
        """(steps, batch_size) example numbers."""
        return np.pad(order, (0, -len(order) % self.batch_size), constant_values=self.filler).reshape(self.steps, -1)

    def _batches(self, order: np.ndarray) -> np.ndarray:
        table = self._filled(order)
        return np.take_along_axis(table, np.argsort(-self._packed_lengths[table], axis=1, kind="stable"), axis=1)

    def _gather(self, rows: Tensor, packing: Packing) -> LoadedBatch:
        width, real = len(packing.sizes), (rows != self.filler).float()
        labels = self._labels[:, :width] if self._labels.dim() > 1 else self._labels
        tokens, lengths = self._tokens[:, :width][rows], self._lengths[rows]
        batch = Batch(tokens, lengths, labels[rows], packing, self.generator, real, self.fixed_shapes)
        return LoadedBatch(batch, rows, real / real.sum())


class FixedShapeLoader(BatchLoader):
    """Gives the same batches in a few shapes and with no work on the host, as CUDA graphs need."""

    fixed_shapes = True

    def __init__(self, examples: Examples, batch_size: int, device: torch.device, orders: Iterable[np.ndarray]):
        """`orders` are all that `begin` may get."""
        super().__init__(examples, batch_size, device)
        lengths, largest = self._packed_lengths.astype(np.int32), np.full(self.batch_size, self._packed_lengths.min())
        sample = [largest[None]]
        for order in orders if lengths.max() > largest[0] else ():
            batches = np.sort(lengths[self._filled(order)])[:, ::-1]
            largest = np.maximum(largest, batches.max(0))
            sample.append(batches[: max(0, SAMPLED_BATCHES - self.steps * (len(sample) - 1))].copy())
        most = min(MOST_SHAPES, 1 + self.steps // STEPS_A_SHAPE)
        self._shapes = choose_shapes(np.concatenate(sample), largest, most)
        self._packings = [Packing.for_lengths(shape, device) for shape in self._shapes]
        self.shapes = len(self._shapes)
        # An executor runs two steps to prepare, even where an epoch has one.
        self._table = torch.zeros(max(self.steps, 2), self.batch_size, dtype=torch.long, device=device)
        self._cursor = torch.zeros(1, dtype=torch.long, device=device)
        self.state = [self._cursor]

    def begin(self, order: np.ndarray, seed: int) -> None:
        self.generator.manual_seed(seed)
        batches = self._batches(order)
        if self.shapes > 1:
            self.step_shapes = smallest_fitting(self._shapes, self._packed_lengths[batches]).tolist()
        self._table.copy_(torch.from_numpy(batches), non_blocking=True)
        self._cursor.zero_()

    def rehearse(self, shape: int) -> None:
        # Each row gets another of the longest examples that fit it, or the filler.
        by_length = np.argsort(self._packed_lengths[:-1], kind="stable")
        places = np.searchsorted(self._packed_lengths[by_length], self._shapes[shape], "right") - 1
        rows = np.append(by_length, self.filler)[(places - np.arange(self.batch_size)).clip(-1)]
        self._table.copy_(torch.from_numpy(rows))

    def next_batch(self, shape: int = 0) -> LoadedBatch:
        rows = self._table.index_select(0, self._cursor)[0]
        self._cursor.add_(1)
        return self._gather(rows, self._packings[shape])


def features_of(encoder: Encoder, examples: Examples, device: torch.device) -> Tensor:
    """(examples, feature_size), computed in batches of like length and about as many tokens."""
    order, pieces = np.argsort(-examples.lengths, kind="stable"), []
    tokens, lengths = (
        torch.from_numpy(each[order]).to(device, torch.long) for each in (examples.tokens, examples.lengths)
    )
    sorted_lengths, start, generator = examples.lengths[order], 0, torch.Generator(device)
    while start < len(order):
        longest = sorted_lengths[start]
        rows = slice(start, start := start + max(1, INFERENCE_TOKENS[device.type] // longest))
        packing = Packing.for_lengths(sorted_lengths[rows], device)
        pieces.append(encoder(Batch(tokens[rows, :longest], lengths[rows], lengths[rows], packing, generator)).float())
    return torch.cat(pieces)[torch.from_numpy(order.argsort()).to(device)]
