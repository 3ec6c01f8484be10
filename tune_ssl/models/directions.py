"""Recurrent layers that read a text from both ends."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from tune_ssl.models.batch import Batch
from tune_ssl.models.packed_gru import PackedGru, is_fused, read_together


def read_each_way(forwards: nn.Module, backwards: nn.Module, inputs: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each direction's states, in the order that it read them."""
    sizes, mirrored = batch.packing.sizes, inputs.index_select(0, batch.mirrored_index)
    if isinstance(forwards, PackedGru) and is_fused(inputs):
        ahead, back = read_together([forwards, backwards], torch.stack([inputs, mirrored]), sizes)
        return ahead, back
    return forwards(inputs, sizes), backwards(mirrored, sizes)


def side_by_side(ahead: Tensor, back: Tensor, batch: Batch) -> Tensor:
    """Both directions' states at each word."""
    return torch.cat([ahead, back.index_select(0, batch.mirrored_index)], 1)


class Directions(nn.Module):
    def __init__(self, kind: Callable[[int, int], nn.Module], input_size: int, hidden_size: int):
        super().__init__()
        self.forwards, self.backwards = kind(input_size, hidden_size), kind(input_size, hidden_size)

    def forward(self, inputs: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        return read_each_way(self.forwards, self.backwards, inputs, batch)
