"""Texts as arrays of word numbers."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xxhash import xxh3_64_intdigest

from tune_ssl.corpus.tokenizing import PAD, UNKNOWN
from tune_ssl.hashing import digest


def padded(rows: Sequence[Sequence[int]], width: int | None = None) -> np.ndarray:
    """Rows of word numbers as one array. A text with no token keeps its row, as one unknown word."""
    rows = [row or [UNKNOWN] for row in rows]
    lengths = np.array([len(row) for row in rows])
    tokens = np.full((len(rows), width or lengths.max()), PAD, dtype=np.int32)
    tokens[np.arange(tokens.shape[1]) < lengths[:, None]] = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
    return tokens


@dataclass(frozen=True)
class Examples:
    tokens: np.ndarray
    """(rows, longest) word numbers, padded on the right. Every row has at least one."""
    labels: np.ndarray
    """(rows,) class numbers; zeros for unlabeled text; or for pairs, (rows, longest) words of the other language."""

    @classmethod
    def unlabeled(cls, tokens: np.ndarray) -> "Examples":
        return cls(tokens, np.zeros(len(tokens), np.int32))

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.tokens[rows], self.labels[rows])

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        width = max(part.tokens.shape[1] for part in parts)
        tokens = [np.pad(part.tokens, ((0, 0), (0, width - part.tokens.shape[1]))) for part in parts]
        return cls(np.concatenate(tokens), np.concatenate([part.labels for part in parts]))

    @cached_property
    def keys(self) -> np.ndarray:
        """A hash of each row's words, by which what was computed for a text is found again."""
        rows = zip(self.tokens, self.lengths, strict=True)
        return np.array([xxh3_64_intdigest(row[:length].tobytes()) >> 1 for row, length in rows], np.int64)

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.tokens != PAD).sum(1)

    @cached_property
    def packed_lengths(self) -> np.ndarray:
        """The packed tokens that each row takes: its length, or that of its translation if that is longer."""
        return np.maximum(self.lengths, (self.labels != PAD).sum(1)) if self.labels.ndim > 1 else self.lengths

    @cached_property
    def words(self) -> int:
        return int(self.packed_lengths.sum())


@dataclass(frozen=True)
class Split:
    train: Examples
    validation: Examples
    fingerprint: str


def distinct(splits: Iterable[Split]) -> Split:
    """Each different text of these splits once, ordered by its key, to train on."""
    parts = [part for split in splits for part in (split.train, split.validation)]
    keys, first = np.unique(np.concatenate([part.keys for part in parts]), return_index=True)
    texts = Examples.unlabeled(Examples.joined(parts).tokens[first])
    return Split(texts, texts[:1], digest(keys.tobytes()))
