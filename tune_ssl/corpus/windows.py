"""Sliding windows over unlabeled text, split for training and validation."""

import random
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tune_ssl.config import WINDOW
from tune_ssl.corpus.tokenizing import PAD, SPECIAL_TOKENS, Splitter
from tune_ssl.errors import InputError


@dataclass(frozen=True)
class Windows:
    spans: np.ndarray
    """(windows, words) positions in `WindowSource.words`."""
    documents: np.ndarray
    """The number of each window's document."""

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: slice | np.ndarray) -> "Windows":
        return Windows(self.spans[rows], self.documents[rows])


class WindowSource:
    """The windows of the documents in one fixed, shuffled order. It reads only as many documents as are asked for.

    The thesis reads one more word than a window holds, which counts toward the vocabulary only, and drops shorter
    sentences. Of users' text, one shorter than a window is padded to make one.
    """

    def __init__(self, documents: list[str], splitter: Splitter):
        # Sorted first, so that every copy of a corpus gives the same windows whatever its row order.
        self._unread = sorted(documents)
        random.Random(0).shuffle(self._unread)
        self._splitter, self._span = splitter, WINDOW + splitter.thesis_rules
        self._numbers: dict[str, int] = defaultdict(count(PAD + 1).__next__, {SPECIAL_TOKENS[PAD]: PAD})
        self._stream: list[int] = []
        self._starts: list[int] = []
        self._documents: list[int] = []
        self._documents_read = 0

    @property
    def words(self) -> list[str]:
        """The distinct words read so far."""
        return list(self._numbers)

    def available(self, at_most: int) -> int:
        return min(at_most, len(self._read(at_most)))

    def split(self, size: int, by_documents: bool) -> tuple[Windows, Windows]:
        """80% of `size` windows to train on, and 10% to validate on."""
        taken = self._read(size)
        if len(taken) < size:
            raise InputError(
                f"pretext_size={size:,} is more than the {len(taken):,} windows of the unlabeled text. "
                f"Set it to at most {len(taken)}, or add text. The space `starter` fits it to the data."
            )
        train_size, validation_size = size * 8 // 10, size // 10
        if not by_documents:
            shuffled = taken[np.random.RandomState(0).permutation(size)]
            return shuffled[:train_size], shuffled[train_size : train_size + validation_size]
        train = taken[:train_size]
        return train, self._unseen_by(train, validation_size)

    def _unseen_by(self, train: Windows, size: int) -> Windows:
        """Windows of later documents. Reposts and quotes repeat a training window there, and those are skipped."""
        seen = {span.tobytes() for span in train.spans[:, :WINDOW]}
        wanted = len(train) + size
        while True:
            later = self._read(wanted)[len(train) : wanted]
            later = later[later.documents > train.documents[-1]]
            later = later[np.array([span.tobytes() not in seen for span in later.spans[:, :WINDOW]], dtype=bool)]
            if len(later) >= size or (not self._unread and wanted >= len(self._starts)):
                break
            wanted += wanted - len(train)
        if not len(later):
            raise InputError(
                "No unlabeled document is left to validate pretraining on: the training windows use or repeat them "
                "all. Lower pretext_size, add documents, or set pretext_split=windows."
            )
        return later[:size]

    def _read(self, enough: int) -> Windows:
        """All windows so far, after reading on until there are `enough` or no document is left."""
        shortest = self._span if self._splitter.thesis_rules else 2
        while self._unread and len(self._starts) < enough:
            for words in self._splitter.passages(self._unread.pop()):
                if len(words) >= shortest:
                    first = len(self._stream)
                    self._stream.extend(map(self._numbers.__getitem__, words))
                    self._stream.extend([PAD] * (self._span - len(words)))
                    self._starts.extend(range(first, len(self._stream) - self._span + 1))
            self._documents.extend([self._documents_read] * (len(self._starts) - len(self._documents)))
            self._documents_read += 1
        stream = np.array(self._stream + [PAD] * self._span, dtype=np.int32)
        spans = sliding_window_view(stream, self._span)[np.array(self._starts, dtype=np.int64)]
        return Windows(spans, np.array(self._documents, dtype=np.int32))
