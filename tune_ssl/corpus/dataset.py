"""A corpus as token arrays, with the vocabulary that its pretext's text brings."""

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tune_ssl.corpus.copies import text_key
from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.examples import Examples, Split, distinct, padded
from tune_ssl.corpus.pairs import PairSource
from tune_ssl.corpus.pretext_text import TextSource, take
from tune_ssl.corpus.tokenizing import MIN_WORD_COUNT, PAD, SPECIAL_TOKENS, UNKNOWN, Splitter
from tune_ssl.corpus.unlabeled import pieces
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
    folds: tuple["Dataset", ...] = ()
    """Under cross-validation, what each fold trains and is scored on. The dataset itself trains on all the labels."""
    to_guess: Split | None = None
    """Whole unlabeled texts, for self-training. It validates on none of them."""

    def fingerprint_of(self, split: str) -> tuple[str, int]:
        """The fingerprint of `labeled`, `unlabeled` or `to_guess`, and the number of folds that have their own."""
        marks = [getattr(fold, split).fingerprint for fold in self.folds]
        is_shared = all(getattr(fold, split) is getattr(self, split) for fold in self.folds)
        return (getattr(self, split).fingerprint, 1) if is_shared else (digest(marks), len(marks))

    @cached_property
    def labeled_words(self) -> np.ndarray:
        """The numbers of the tokens that a labeled stage can meet."""
        tokens = (
            np.arange(len(SPECIAL_TOKENS)),
            self.labeled.train.tokens.ravel(),
            self.labeled.validation.tokens.ravel(),
        )
        return np.bincount(np.concatenate(tokens)).nonzero()[0]

    @cached_property
    def distinct_texts(self) -> dict[str, Split]:
        """Of `labeled` and of `to_guess`, each different text of any fold once, in an order of their own."""
        by_name = {name: [getattr(each, name) for each in self.folds or [self]] for name in ("labeled", "to_guess")}
        return {
            name: distinct({id(each): each for each in splits}.values())
            for name, splits in by_name.items()
            if splits[0]
        }

    @property
    def name(self) -> str:
        splits = ["labeled", "unlabeled", *["to_guess"] * bool(self.to_guess)]
        return digest(list(map(self.fingerprint_of, splits)), self.parts.fingerprint)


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


def reads_windows(settings: Settings) -> bool:
    """Whether a stage trains on them, or they decide the vocabulary."""
    return settings.pretrains or not settings.pretrained


def on_labeled_text(settings: Settings) -> Settings:
    """The settings with windows that any corpus has, for a dataset whose labeled part alone is wanted."""
    return settings.replace(pretext="masked", pretrain_on="labeled", pretext_size=None, pretext_split="windows")


class Datasets:
    """Prepares each dataset that a study's settings call for, once."""

    SETTINGS = (
        *_ARRAYS,
        "pretext",
        "preset",
        "model",
        "vectors",
        "embedding_size",
        "self_training",
        "self_training_size",
    )
    """The settings that can decide a dataset."""

    def __init__(self, corpus: Corpus, folders: Sequence[Path] = ()):
        self.corpus, self.imports = corpus, Imports(folders)
        self._tokenized: dict[tuple[Any, ...], _Tokenized] = {}
        self._sources: dict[tuple[Any, ...], TextSource] = {}
        self._arrays: dict[tuple[Any, ...], Dataset] = {}
        self._whole: dict[tuple[Any, ...], Dataset] = {}
        self._to_guess: dict[tuple[Any, ...], list[tuple[str, ...]]] = {}

    @cached_property
    def _apart(self) -> list["Datasets"]:
        """Those of all the labels, and then of each fold, with nothing in common."""
        return [self.of(corpus) for corpus in (self.corpus.with_all_labels(), *self.corpus.folds)]

    def of(self, corpus: Corpus) -> "Datasets":
        """Those of another corpus, with the same imports."""
        (other := Datasets(corpus)).imports = self.imports
        return other

    def _keeps_folds_apart(self, settings: Settings) -> bool:
        """Whether the windows hold labeled texts, which each fold may see only the training ones of."""
        reads_labeled = self.corpus.pretrains_on_train or settings.pretrain_on != "unlabeled"
        return (
            bool(self.corpus.fold_sizes)
            and reads_labeled
            and settings.pretext != "translate"
            and reads_windows(settings)
        )

    def available(self, settings: Settings, at_most: int) -> tuple[int, str]:
        """How many examples there are to pretrain on in every fold, and what they are called."""
        sources = [each.source(settings) for each in (self._apart if self._keeps_folds_apart(settings) else [self])]
        return min(source.available(at_most) for source in sources), sources[0].unit

    def tokenized(self, settings: Settings) -> _Tokenized:
        if self._keeps_folds_apart(settings):
            return self._apart[0].tokenized(settings)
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
        settings = settings if reads_windows(settings) else on_labeled_text(settings)
        if (whole := (*_key(settings, self.SETTINGS), reads_windows(settings))) in self._whole:
            return self._whole[whole]
        if self._keeps_folds_apart(settings):
            *folds, dataset = (each.for_settings(settings) for each in (*self._apart[1:], self._apart[0]))
        else:
            if (key := _key(settings, _ARRAYS)) not in self._arrays:
                self._arrays[key] = self._prepare(settings)
            dataset = self._arrays[key]
            words = [""] * len(SPECIAL_TOKENS) + dataset.vocabulary[len(SPECIAL_TOKENS) :]
            dataset = replace(dataset, parts=self.imports.parts(settings, words))
            folds = [replace(fold, parts=dataset.parts) for fold in dataset.folds]
            if settings.self_training:
                dataset, *folds = self._with_texts_to_guess([dataset, *folds], settings)
        self._whole[whole] = replace(dataset, folds=tuple(folds))
        return self._whole[whole]

    def texts_to_guess(self, settings: Settings) -> list[tuple[str, ...]]:
        """For all the labels and then for each fold: a fixed sample of the unlabeled texts, without those it learns."""
        if (key := (settings.labels_per_class, settings.self_training_size)) not in self._to_guess:
            corpora = [self.corpus.with_all_labels(), *self.corpus.folds] if self.corpus.fold_sizes else [self.corpus]
            lists = {id(each.documents): each.documents for each in corpora}
            most = key[1] + len(self.corpus.train)
            shuffled = {
                name: heapq.nsmallest(most, filter(str.strip, texts), text_key) for name, texts in lists.items()
            }
            self._to_guess[key] = []
            for corpus in corpora:
                labeled = {each for text in corpus.train.limited(key[0]).texts for each in (text, *pieces(text))}
                others = (text for text in shuffled[id(corpus.documents)] if text not in labeled)
                self._to_guess[key].append(tuple(itertools.islice(others, key[1])))
        return self._to_guess[key]

    def _with_texts_to_guess(self, datasets: list[Dataset], settings: Settings) -> list[Dataset]:
        numbers = {word: number for number, word in enumerate(datasets[0].vocabulary)}
        splitter, width = self.tokenized(settings).splitter, settings.max_length
        width = width if settings.pretrained else min(width, datasets[0].width)

        @functools.cache
        def row(text: str) -> list[int]:
            return [numbers.get(word, UNKNOWN) for word in splitter.tokens(text)[:width]]

        @functools.cache
        def split(texts: tuple[str, ...]) -> Split:
            examples = Examples.unlabeled(padded(list(map(row, texts))))
            return Split(examples, examples[:0], digest(examples.tokens.shape, examples.tokens.tobytes()))

        samples = self.texts_to_guess(settings)
        return [replace(each, to_guess=split(texts)) for each, texts in zip(datasets, samples, strict=True)]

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
        in_windows = Counter(dict(zip(text.words, np.bincount(text.counted.ravel()).tolist(), strict=False)))
        texts, scored = (
            [words[: settings.max_length] for words in part] for part in (tokenized.train, tokenized.validation)
        )

        def known_words(rows: Sequence[int]) -> list[str]:
            if tokenized.splitter.vocabulary:
                return tokenized.splitter.vocabulary
            counts = Counter(word for row in rows for word in texts[row]) + in_windows
            frequent = (word for word, count in counts.items() if count >= MIN_WORD_COUNT)
            return [*SPECIAL_TOKENS, *sorted(word for word in frequent if word not in SPECIAL_TOKENS)]

        rows = corpus.train.rows_within(settings.labels_per_class)
        vocabulary = known_words(rows)
        numbers = {word: number for number, word in enumerate(vocabulary)}
        classes = {label: number for number, label in enumerate(corpus.classes)}

        def encoded(
            texts: list[list[str]], labels: list[str], rows: Sequence[int], known: Mapping[str, int]
        ) -> Examples:
            tokens = [[known.get(word, UNKNOWN) for word in texts[row]] for row in rows]
            return Examples(padded(tokens), np.array([classes[labels[row]] for row in rows], dtype=np.int32))

        def labeled(rows: Sequence[int], validated: range, known: Mapping[str, int]) -> tuple[Examples, Examples]:
            train = encoded(texts, corpus.train.labels, rows, known)
            return train, encoded(scored, corpus.validation.labels, validated, known)

        parts = [labeled(rows, range(len(scored)), numbers)]
        for fold, validated in zip(corpus.folds, corpus.fold_rows, strict=False):
            kept = fold.train.rows_within(settings.labels_per_class)
            own = [row + len(validated) * (row >= validated.start) for row in kept]
            # A word that is known only through a scored text is unknown to its fold, as it would be in a new text.
            parts.append(labeled(own, validated, {word: numbers[word] for word in known_words(own) if word in numbers}))

        renumber = np.array([PAD, *(numbers.get(word, UNKNOWN) for word in text.words[1:])], dtype=np.int32)
        unlabeled = [Examples.unlabeled(renumber[part]) for part in text.rows]
        if text.translations:
            unlabeled = [Examples(part.tokens, other) for part, other in zip(unlabeled, text.translations, strict=True)]
        width = max(part.tokens.shape[1] for part in (*itertools.chain(*parts), *unlabeled))

        def fingerprinted(train: Examples, validation: Examples, width: int) -> Split:
            arrays = (train.tokens, train.labels, validation.tokens, validation.labels)
            return Split(train, validation, digest(vocabulary, width, *(array.tobytes() for array in arrays)))

        read = tokenized.train if corpus.fold_sizes else [tokenized.train[row] for row in rows] + tokenized.validation
        cut = sum(len(words) > settings.max_length for words in read)
        windows = fingerprinted(unlabeled[0], unlabeled[1], width)
        # The width shapes no published classifier, so its supervised stage is the same beside any windows.
        whole, *folds = (
            Dataset(
                vocabulary,
                corpus.classes,
                width,
                fingerprinted(*part, 0 if settings.pretrained else width),
                windows,
                cut,
            )
            for part in parts
        )
        return replace(whole, folds=tuple(folds))
