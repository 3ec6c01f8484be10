"""A learning rate's rise and fall."""

import math

import torch
from torch import Tensor

from tune_ssl.training.config import TrainConfig


class Schedule:
    """It counts its steps in a tensor, since a CUDA graph would repeat a Python number's first value for ever."""

    def __init__(self, config: TrainConfig, steps_an_epoch: int, device: torch.device):
        self.steps_done = torch.zeros((), device=device, dtype=torch.float64)
        total, self._shape = (config.scheduled_epochs or 0) * steps_an_epoch, config.lr_schedule
        self._rising = round(config.warmup * total if config.warmup < 1 else config.warmup)
        self._falling = max(1, total - self._rising)
        self.warmup_epochs = self._rising // steps_an_epoch

    def next_factor(self) -> Tensor:
        """The share of the full rate that the next step takes."""
        past = ((self.steps_done - self._rising) / self._falling).clamp(0, 1)
        risen = (self.steps_done / self._rising).clamp(max=1) if self._rising else torch.ones_like(past)
        self.steps_done.add_(1)
        if self._shape == "constant":
            return risen.float()
        return (risen * (1 - past if self._shape == "linear" else (1 + (math.pi * past).cos()) / 2)).float()
