"""A corpus as token arrays, with the vocabulary that its pretext windows bring."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tune_ssl.config import WINDOW, Settings
from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.tokenizing import PAD, SPECIAL_TOKENS, UNKNOWN, Splitter
from tune_ssl.corpus.windows import WindowSource
from tune_ssl.hashing import digest

MIN_WORD_COUNT = 2


@dataclass(frozen=True)
class Examples:
    tokens: np.ndarray
    """(rows, longest) word numbers, padded on the right. Every row has at least one."""
    labels: np.ndarray
    """(rows,) class numbers; zeros for unlabeled text."""

    @classmethod
    def padded(cls, rows: Sequence[Sequence[int]], labels: Sequence[int] | None = None) -> "Examples":
        """A text with no token keeps its row, as one unknown word."""
        rows = [row or [UNKNOWN] for row in rows]
        lengths = np.array([len(row) for row in rows])
        tokens = np.full((len(rows), lengths.max()), PAD, dtype=np.int32)
        tokens[np.arange(tokens.shape[1]) < lengths[:, None]] = [token for row in rows for token in row]
        return cls(tokens, np.array(labels or [0] * len(rows), dtype=np.int32))

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.tokens[rows], self.labels[rows])

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.tokens != PAD).sum(1)

    @cached_property
    def words(self) -> int:
        return int(self.lengths.sum())


@dataclass(frozen=True)
class Split:
    train: Examples
    validation: Examples
    fingerprint: str


@dataclass(frozen=True)
class Dataset:
    vocabulary: list[str]
    classes: list[str]
    width: int
    """Words in the longest labeled text or window."""
    labeled: Split
    unlabeled: Split
    cut_texts: int
    """Labeled texts that were longer than `max_length`."""


class _Tokenized:
    """A corpus under one way of splitting it."""

    def __init__(self, corpus: Corpus, subwords: int | None):
        self.splitter = Splitter(corpus, subwords)
        self.windows = WindowSource(corpus.documents, self.splitter)
        self.train, self.validation = (
            list(map(self.splitter.tokens, part.texts)) for part in (corpus.train, corpus.validation)
        )


class Datasets:
    """Prepares each dataset that a study's settings call for, once."""

    SETTINGS = ("pretext_size", "pretext_split", "labels_per_class", "max_length", "subwords")
    """The settings that decide a dataset."""

    def __init__(self, corpus: Corpus):
        self.corpus = corpus
        self._tokenized: dict[int | None, _Tokenized] = {}
        self._prepared: dict[tuple[Any, ...], Dataset] = {}

    def tokenized(self, subwords: int | None) -> _Tokenized:
        if subwords not in self._tokenized:
            self._tokenized[subwords] = _Tokenized(self.corpus, subwords)
        return self._tokenized[subwords]

    def for_settings(self, settings: Settings) -> Dataset:
        key = tuple(getattr(settings, name) for name in self.SETTINGS)
        if key not in self._prepared:
            self._prepared[key] = self._prepare(settings)
        return self._prepared[key]

    def _prepare(self, settings: Settings) -> Dataset:
        corpus, source = self.corpus, self.tokenized(settings.subwords)
        windows = source.windows.split(settings.pretext_size, by_documents=settings.pretext_split == "documents")
        words, rows = source.windows.words, corpus.train.rows_within(settings.labels_per_class)
        train = [source.train[row] for row in rows]
        counts = Counter(word for text in train for word in text[: settings.max_length])
        counts.update(dict(zip(words, np.bincount(windows[0].spans.ravel()).tolist(), strict=False)))
        frequent = (word for word, count in counts.items() if count >= MIN_WORD_COUNT and word not in SPECIAL_TOKENS)
        vocabulary = source.splitter.vocabulary or [*SPECIAL_TOKENS, *sorted(frequent)]
        numbers = {word: number for number, word in enumerate(vocabulary)}
        classes = {label: number for number, label in enumerate(corpus.classes)}

        def encoded(texts: list[list[str]], labels: list[str]) -> Examples:
            tokens = [[numbers.get(word, UNKNOWN) for word in text[: settings.max_length]] for text in texts]
            return Examples.padded(tokens, [classes[label] for label in labels])

        renumber = np.array([numbers.get(word, UNKNOWN) for word in words], dtype=np.int32)
        unlabeled = [Examples(renumber[part.spans[:, :WINDOW]], np.zeros(len(part), np.int32)) for part in windows]
        labeled = encoded(train, corpus.train.take(rows).labels), encoded(source.validation, corpus.validation.labels)
        width = max(WINDOW, *(part.tokens.shape[1] for part in labeled))

        def fingerprinted(train: Examples, validation: Examples) -> Split:
            arrays = (train.tokens, train.labels, validation.tokens, validation.labels)
            return Split(train, validation, digest(vocabulary, width, *(array.tobytes() for array in arrays)))

        cut = sum(len(text) > settings.max_length for text in train + source.validation)
        return Dataset(vocabulary, corpus.classes, width, fingerprinted(*labeled), fingerprinted(*unlabeled), cut)
