"""What every pretext offers, and what it is told."""

from collections.abc import Sequence
from dataclasses import dataclass

from tune_ssl.corpus.examples import Examples
from tune_ssl.models.base import SIGHTS, Encoder, Task
from tune_ssl.spec.catalog import PretextOptions


@dataclass(frozen=True)
class Brief:
    options: PretextOptions
    examples: Examples
    """Those that it will train on, for a task that needs their statistics."""
    vocabulary: Sequence[str]


class Pretext(Task):
    """`forward` takes a batch of windows, and gives each row's loss. The encoder's weights go on to the fine-tune."""

    sights: tuple[str, ...] = tuple(SIGHTS)
    """Of the encoders that it makes sense for."""

    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder)
        self.options = brief.options
