"""The configuration and the history of a training run. Nothing here needs torch."""

from dataclasses import dataclass, field
from typing import NamedTuple

DIVERGED_LOSS = 1000
"""No model that is learning has a loss this high: guessing among a million words costs 14 a word."""


@dataclass(frozen=True)
class Hardware:
    device: str
    """`cpu` or `cuda`."""
    precision: str
    """`fp32` or `bf16`."""


PLAIN_CPU = Hardware("cpu", "fp32")


@dataclass(frozen=True)
class TrainConfig:
    lr: float
    batch_size: int
    epochs: int
    patience: int | None
    validation_score: str
    seed: int
    keep_best_weights: bool = False
    fixed_validation_noise: bool = True
    """Whether a task that corrupts its input does so in the same way at every validation."""
    freeze: str | None = None
    unfreeze_every: int | None = None
    layer_lr_decay: float = 1.0
    validation_batch_size: int = 1024
    weight_decay: float = 0.0
    clip_norm: float | None = None
    warmup: float = 0.0
    lr_schedule: str = "constant"
    scheduled_epochs: int | None = None
    """The length that the schedule is laid out for, if it depends on one. Such a run is the start of no longer one."""

    @property
    def horizon(self) -> int:
        """The epochs that a GPU's fixed shapes are fitted to. Rounded up, so that a run can start a longer one."""
        return self.epochs + -self.epochs % 256


class Epoch(NamedTuple):
    train_loss: float
    validation_loss: float
    validation_accuracy: float


@dataclass
class History:
    epochs: list[Epoch] = field(default_factory=list)
    seconds: float = 0.0
    gpu_paths: list[str] = field(default_factory=list)
    """See `Executor.paths`."""

    @property
    def diverged(self) -> bool:
        # A NaN fails the comparison too.
        return bool(self.epochs) and not all(loss < DIVERGED_LOSS for loss in self.epochs[-1][:2])

    @property
    def best_epoch(self) -> int:
        """The first epoch with the lowest validation loss, counted from 1."""
        return 1 + min(range(len(self.epochs)), key=lambda index: self.epochs[index].validation_loss)

    def is_complete(self, config: TrainConfig, settling: int = 0) -> bool:
        """Patience doesn't count the first `settling` epochs."""
        if self.diverged or len(self.epochs) >= config.epochs:
            return True
        return bool(
            self.epochs and config.patience and len(self.epochs) - max(self.best_epoch, settling) >= config.patience
        )
