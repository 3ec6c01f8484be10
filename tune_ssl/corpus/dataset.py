"""A corpus as token arrays, with the vocabulary that its pretext windows bring."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tune_ssl.config import WINDOW, Settings
from tune_ssl.corpus.cleaning import labeled_words
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.windows import WindowSource
from tune_ssl.hashing import digest

# Cleaning deletes angle brackets, so no word can be taken for one of these.
SPECIAL_TOKENS = ("<pad>", "<unknown>", "<start>", "<mask>")
PAD, UNKNOWN, START, MASK = range(len(SPECIAL_TOKENS))
MIN_WORD_COUNT = 2


@dataclass(frozen=True)
class Examples:
    tokens: np.ndarray
    """(rows, longest) word numbers, padded on the right. Every row has at least one."""
    labels: np.ndarray
    """(rows,) class numbers; zeros for unlabeled text."""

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


class Datasets:
    """Prepares each dataset that a study's settings call for, once."""

    SETTINGS = ("pretext_size", "pretext_split")
    """The settings that decide a dataset."""

    def __init__(self, corpus: Corpus):
        self.corpus = corpus
        self._windows = WindowSource(corpus.documents)
        self._train_words = [labeled_words(text) for text in corpus.train.texts]
        self._validation_words = [labeled_words(text) for text in corpus.validation.texts]
        self._prepared: dict[tuple[Any, ...], Dataset] = {}

    def for_settings(self, settings: Settings) -> Dataset:
        key = tuple(getattr(settings, name) for name in self.SETTINGS)
        if key not in self._prepared:
            self._prepared[key] = self._prepare(*key)
        return self._prepared[key]

    def _prepare(self, size: int, split: str) -> Dataset:
        windows = self._windows.split(size, by_documents=split == "documents")
        words = self._windows.words
        counts = Counter(word for text in self._train_words for word in text)
        counts.update(dict(zip(words, np.bincount(windows[0].spans.ravel()).tolist(), strict=False)))
        vocabulary = [*SPECIAL_TOKENS, *sorted(word for word, count in counts.items() if count >= MIN_WORD_COUNT)]
        numbers = {word: number for number, word in enumerate(vocabulary)}

        renumber = np.array([numbers.get(word, UNKNOWN) for word in words], dtype=np.int32)
        unlabeled = [Examples(renumber[part.spans[:, :WINDOW]], np.zeros(len(part), np.int32)) for part in windows]
        labeled = [
            self._encode(self._train_words, self.corpus.train, numbers),
            self._encode(self._validation_words, self.corpus.validation, numbers),
        ]
        width = max(WINDOW, *(part.tokens.shape[1] for part in labeled))

        def fingerprinted(train: Examples, validation: Examples) -> Split:
            arrays = (train.tokens, train.labels, validation.tokens, validation.labels)
            return Split(train, validation, digest(vocabulary, width, *(array.tobytes() for array in arrays)))

        return Dataset(vocabulary, self.corpus.classes, width, fingerprinted(*labeled), fingerprinted(*unlabeled))

    def _encode(self, texts: list[list[str]], source: LabeledTexts, numbers: dict[str, int]) -> Examples:
        # A text that cleaning empties keeps its row, as one unknown word.
        rows = [[numbers.get(word, UNKNOWN) for word in text] or [UNKNOWN] for text in texts]
        lengths = np.array([len(row) for row in rows])
        tokens = np.full((len(rows), lengths.max()), PAD, dtype=np.int32)
        tokens[np.arange(tokens.shape[1]) < lengths[:, None]] = [token for row in rows for token in row]
        classes = {label: number for number, label in enumerate(self.corpus.classes)}
        return Examples(tokens, np.array([classes[label] for label in source.labels], dtype=np.int32))
