"""The text that a pretext learns from, before there is a vocabulary, and its division into training and validation."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tune_ssl.errors import InputError
from tune_ssl.spec.settings import MAX_WINDOWS, Settings

MAX_TOKENS = 400_000_000
"""Of all examples of a pretext, with their padding."""


class TooLittleText(InputError):
    """There is not enough text to pretrain and validate on."""


@dataclass(frozen=True)
class PretextText:
    words: list[str]
    """What the numbers in the arrays stand for. The first is padding."""
    counted: np.ndarray
    """The words that count toward the vocabulary."""
    rows: tuple[np.ndarray, np.ndarray]
    """To train and to validate on."""
    translations: tuple[np.ndarray, np.ndarray] | None = None
    """Of those rows, numbered by a vocabulary of their own."""


class TextSource(Protocol):
    unit: str
    width: int

    def available(self, at_most: int) -> int: ...

    def split(self, train_size: int, validation_size: int, size: int, by_documents: bool) -> PretextText: ...


def take(source: TextSource, settings: Settings) -> PretextText:
    most = min(MAX_WINDOWS, MAX_TOKENS // source.width)
    if (settings.pretext_size or 0) > most:
        raise InputError(f"pretext_size can be at most {most:,} for {source.unit} of up to {source.width:,} tokens.")
    size = source.available(settings.pretext_size or most)
    if size < 2:
        raise InputError(f"There are no {source.unit} to pretrain and validate on. Add text, or shorten the window.")
    if size < (settings.pretext_size or 0):
        raise InputError(
            f"pretext_size={settings.pretext_size:,} is more than the {size:,} {source.unit} to pretrain on. "
            f"Set it to at most {size} or to none, which takes all; or add text."
        )
    # The margin undoes the rounding of a product such as 0.29 * 100.
    train, validation = (
        max(1, math.floor(size * share + 1e-6))
        for share in (settings.pretext_train_share, settings.pretext_validation_share)
    )
    return source.split(min(train, size - validation), validation, size, settings.pretext_split == "documents")
