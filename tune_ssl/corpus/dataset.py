"""A corpus as token arrays, with the vocabulary that its pretext's text brings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.examples import Examples, Split, padded
from tune_ssl.corpus.pairs import PairSource
from tune_ssl.corpus.pretext_text import TextSource, take
from tune_ssl.corpus.tokenizing import MIN_WORD_COUNT, PAD, SPECIAL_TOKENS, UNKNOWN, Splitter
from tune_ssl.corpus.windows import Pool, WindowSource
from tune_ssl.hashing import digest
from tune_ssl.imported.parts import Imports, Parts
from tune_ssl.spec.settings import Settings


@dataclass(frozen=True)
class Dataset:
    """All that a worker needs beside a trial's settings."""

    vocabulary: list[str]
    classes: list[str]
    width: int
    """Words in the longest labeled text or window."""
    labeled: Split
    unlabeled: Split
    cut_texts: int
    """Labeled texts that were longer than `max_length`."""
    parts: Parts = field(default_factory=Parts)

    @cached_property
    def labeled_words(self) -> np.ndarray:
        """The numbers of the tokens that a labeled stage can meet."""
        tokens = (
            np.arange(len(SPECIAL_TOKENS)),
            self.labeled.train.tokens.ravel(),
            self.labeled.validation.tokens.ravel(),
        )
        return np.bincount(np.concatenate(tokens)).nonzero()[0]

    @property
    def name(self) -> str:
        return digest(self.labeled.fingerprint, self.unlabeled.fingerprint, self.parts.fingerprint)


class _Tokenized:
    """A corpus under one way of splitting it."""

    def __init__(self, corpus: Corpus, splitter: Splitter):
        self.splitter = splitter
        self.train, self.validation = (
            list(map(splitter.tokens, part.texts)) for part in (corpus.train, corpus.validation)
        )


_SPLITTING = ("subwords", "pretrained")
_SOURCE = (*_SPLITTING, "pretrain_on", "newsgroups", "window", "windowing", "extra_word", "max_length")
_ARRAYS = (
    *_SOURCE,
    "pretext_size",
    "pretext_train_share",
    "pretext_validation_share",
    "pretext_split",
    "labels_per_class",
)


def _key(settings: Settings, names: Sequence[str]) -> tuple[Any, ...]:
    return *(getattr(settings, name) for name in names), settings.pretext == "translate"


def on_labeled_text(settings: Settings) -> Settings:
    """The settings with windows that any corpus has, for a dataset whose labeled part alone is wanted."""
    return settings.replace(pretext="masked", pretrain_on="labeled", pretext_size=None, pretext_split="windows")


class Datasets:
    """Prepares each dataset that a study's settings call for, once."""

    SETTINGS = (*_ARRAYS, "pretext", "preset", "model", "vectors", "embedding_size")
    """The settings that can decide a dataset."""

    def __init__(self, corpus: Corpus, folders: Sequence[Path] = ()):
        self.corpus, self.imports = corpus, Imports(folders)
        self._tokenized: dict[tuple[Any, ...], _Tokenized] = {}
        self._sources: dict[tuple[Any, ...], TextSource] = {}
        self._arrays: dict[tuple[Any, ...], Dataset] = {}
        self._whole: dict[tuple[Any, ...], Dataset] = {}

    def tokenized(self, settings: Settings) -> _Tokenized:
        if (key := (settings.subwords, settings.pretrained)) not in self._tokenized:
            splitter = Splitter(self.corpus.thesis_rules)
            if settings.pretrained:
                splitter.adopt(self.imports.checkpoint(settings.pretrained).tokenizer)
            elif settings.subwords:
                splitter.learn_subwords(self.corpus, settings.subwords)
            self._tokenized[key] = _Tokenized(self.corpus, splitter)
        return self._tokenized[key]

    def source(self, settings: Settings) -> TextSource:
        if (key := _key(settings, _SOURCE)) not in self._sources:
            self._sources[key] = self._open_source(settings)
        return self._sources[key]

    def for_settings(self, settings: Settings) -> Dataset:
        if settings.pretrained and not settings.pretrains:
            settings = on_labeled_text(settings)  # No stage reads the windows, and they don't decide this vocabulary.
        if (whole := _key(settings, self.SETTINGS)) not in self._whole:
            if (key := _key(settings, _ARRAYS)) not in self._arrays:
                self._arrays[key] = self._prepare(settings)
            dataset = self._arrays[key]
            words = [""] * len(SPECIAL_TOKENS) + dataset.vocabulary[len(SPECIAL_TOKENS) :]
            self._whole[whole] = replace(dataset, parts=self.imports.parts(settings, words))
        return self._whole[whole]

    def fingerprints(self, settings: Settings) -> dict[str, str]:
        """The fingerprints of inputs that only some trials read, by the `setting=value` that names them."""
        found = self.imports.fingerprints(settings)
        if settings.pretext == "translate":
            found["pretext=translate"] = self.corpus.pairs_fingerprint
        if settings.newsgroups == 20:
            found["newsgroups=20"] = self.corpus.more_documents_fingerprint
        return found

    def _open_source(self, settings: Settings) -> TextSource:
        corpus, splitter = self.corpus, self.tokenized(settings).splitter
        if settings.pretext == "translate":
            return PairSource(corpus.pairs, splitter, settings.max_length)
        window, slides = settings.window, bool(settings.window) and settings.windowing == "sliding"
        extra = int(slides and corpus.thesis_rules and settings.extra_word == "counted")
        pools = []
        if settings.pretrain_on != "labeled":
            documents = corpus.documents + (corpus.more_documents if settings.newsgroups == 20 else [])
            # The thesis drops a sentence that doesn't fill a window.
            shortest = window + extra if window and slides and corpus.thesis_rules else 2
            pools.append(Pool(documents, splitter.passages if window else splitter.sentences, shortest, extra))
        if settings.pretrain_on != "unlabeled":
            pools.append(Pool(list(set(corpus.train.texts)), lambda text: [splitter.tokens(text)]))
        return WindowSource(pools, window or settings.max_length, slides, "windows" if window else "sentences")

    def _prepare(self, settings: Settings) -> Dataset:
        corpus, tokenized, text = self.corpus, self.tokenized(settings), take(self.source(settings), settings)
        rows = corpus.train.rows_within(settings.labels_per_class)
        train = [tokenized.train[row] for row in rows]
        counts = Counter(word for words in train for word in words[: settings.max_length])
        counts.update(dict(zip(text.words, np.bincount(text.counted.ravel()).tolist(), strict=False)))
        frequent = (word for word, count in counts.items() if count >= MIN_WORD_COUNT and word not in SPECIAL_TOKENS)
        vocabulary = tokenized.splitter.vocabulary or [*SPECIAL_TOKENS, *sorted(frequent)]
        numbers = {word: number for number, word in enumerate(vocabulary)}
        classes = {label: number for number, label in enumerate(corpus.classes)}

        def encoded(texts: list[list[str]], labels: list[str]) -> Examples:
            tokens = [[numbers.get(word, UNKNOWN) for word in words[: settings.max_length]] for words in texts]
            return Examples(padded(tokens), np.array([classes[label] for label in labels], dtype=np.int32))

        renumber = np.array([PAD, *(numbers.get(word, UNKNOWN) for word in text.words[1:])], dtype=np.int32)
        unlabeled = [Examples.unlabeled(renumber[part]) for part in text.rows]
        if text.translations:
            unlabeled = [Examples(part.tokens, other) for part, other in zip(unlabeled, text.translations, strict=True)]
        labeled = (
            encoded(train, corpus.train.take(rows).labels),
            encoded(tokenized.validation, corpus.validation.labels),
        )
        width = max(part.tokens.shape[1] for part in (*labeled, *unlabeled))

        def fingerprinted(train: Examples, validation: Examples, width: int) -> Split:
            arrays = (train.tokens, train.labels, validation.tokens, validation.labels)
            return Split(train, validation, digest(vocabulary, width, *(array.tobytes() for array in arrays)))

        # The width shapes no published classifier, so its supervised stage is the same beside any windows.
        splits = (
            fingerprinted(*labeled, 0 if settings.pretrained else width),
            fingerprinted(unlabeled[0], unlabeled[1], width),
        )
        cut = sum(len(words) > settings.max_length for words in train + tokenized.validation)
        return Dataset(vocabulary, corpus.classes, width, *splits, cut)
