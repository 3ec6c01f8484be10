"""Sliding windows or whole sentences of unlabeled text."""

import random
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tune_ssl.corpus.pretext_text import PretextText, TooLittleText
from tune_ssl.corpus.tokenizing import PAD, SPECIAL_TOKENS


@dataclass(frozen=True)
class Windows:
    spans: np.ndarray
    """(windows, words) positions in the source's list of words."""
    documents: np.ndarray
    """The number of each window's document."""

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: slice | np.ndarray) -> "Windows":
        return Windows(self.spans[rows], self.documents[rows])


@dataclass
class Pool:
    """Documents of one kind, in a fixed shuffled order."""

    unread: list[str]
    passages: Callable[[str], list[list[str]]]
    """The runs of tokens in a document that windows slide over."""
    shortest: int = 2
    """A shorter passage is dropped. Any other that is shorter than a window is padded to make one."""
    extra: int = 0
    """Words that have to follow a window. They count toward the vocabulary."""
    windows: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        # Sorted first, so that every copy of a corpus gives the same windows whatever its row order.
        self.unread = sorted(self.unread)
        random.Random(0).shuffle(self.unread)


class WindowSource:
    """It reads only as many documents as are asked for, each from the pool that has given the fewest windows."""

    def __init__(self, pools: Sequence[Pool], width: int, slides: bool, unit: str):
        """Without sliding, a passage is cut in pieces of `width`."""
        self.unit, self.width = unit, width
        self._pools, self._slides, self._span = pools, slides, width + max(pool.extra for pool in pools)
        self._numbers: dict[str, int] = defaultdict(count(PAD + 1).__next__)
        self._stream, self._starts, self._ends, self._documents = (array("i") for _ in range(4))
        self._documents_read = 0

    def available(self, at_most: int) -> int:
        self._read_on(at_most)
        return min(at_most, len(self._starts))

    def split(self, train_size: int, validation_size: int, size: int, by_documents: bool) -> PretextText:
        if by_documents:
            train = self._windows(0, train_size)
            validation = self._unseen_by(train, validation_size)
        else:
            shuffled = self._windows(0, size)[np.random.RandomState(0).permutation(size)]
            train, validation = shuffled[:train_size], shuffled[train_size : train_size + validation_size]
        widths = (self.width if self._slides else (part.spans != PAD).sum(1).max() for part in (train, validation))
        rows = train.spans[:, : next(widths)], validation.spans[:, : next(widths)]
        return PretextText([SPECIAL_TOKENS[PAD], *self._numbers], train.spans, rows)

    def _unseen_by(self, train: Windows, size: int) -> Windows:
        """Windows of later documents. Reposts and quotes repeat a training window there, and those are skipped."""
        seen = {span.tobytes() for span in train.spans[:, : self.width]}
        wanted = len(train) + size
        while True:
            later = self._windows(len(train), wanted)
            ran_out = len(train) + len(later) < wanted
            later = later[later.documents > train.documents[-1]]
            later = later[np.array([span.tobytes() not in seen for span in later.spans[:, : self.width]], dtype=bool)]
            if len(later) >= size or ran_out:
                break
            wanted += wanted - len(train)
        if not len(later):
            raise TooLittleText(
                "No unlabeled document is left to validate pretraining on: the training windows use or repeat them "
                "all. Lower pretext_size, add documents, or set pretext_split=windows."
            )
        return later[:size]

    def _windows(self, first: int, last: int) -> Windows:
        self._read_on(last)
        starts, ends, documents = (np.array(each[first:last]) for each in (self._starts, self._ends, self._documents))
        spans = sliding_window_view(np.pad(self._stream, (0, self._span)), self._span)[starts]
        spans[np.arange(self._span) >= (ends - starts)[:, None]] = PAD
        return Windows(spans, documents)

    def _read_on(self, enough: int) -> None:
        while len(self._starts) < enough and (pools := [pool for pool in self._pools if pool.unread]):
            pool = min(pools, key=lambda pool: pool.windows)
            for words in pool.passages(pool.unread.pop()):
                if len(words) >= pool.shortest:
                    first, end = len(self._stream), len(self._stream) + len(words)
                    self._stream.extend(map(self._numbers.__getitem__, words))
                    starts = (
                        range(first, max(first, end - self.width - pool.extra) + 1)
                        if self._slides
                        else range(first, end - 1, self._span)
                    )
                    self._starts.extend(starts)
                    self._ends.extend([end] * len(starts))
                    self._documents.extend([self._documents_read] * len(starts))
                    pool.windows += len(starts)
            self._documents_read += 1
