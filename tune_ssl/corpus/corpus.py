"""The text of a study, as it was read."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tune_ssl.corpus.copies import text_key
from tune_ssl.errors import InputError
from tune_ssl.hashing import digest

INVISIBLE = "[\u00ad\u061c\u200b\u200c\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]|\u200d(?=\\w)"
"""Soft hyphens, and zero-width and direction marks; but not the joiner within an emoji. Tokens leave them out."""
TURKISH_I = "[\u0130\u0131]"
"""The capital with a dot and the small letter without. Tokens have i for both, since I lowers to either letter."""
_RESPELLED = re.compile(f"{INVISIBLE}|{TURKISH_I}")


@dataclass(frozen=True)
class LabeledTexts:
    texts: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> "LabeledTexts":
        rows = list(rows)
        return LabeledTexts([self.texts[row] for row in rows], [self.labels[row] for row in rows])

    def __add__(self, other: "LabeledTexts") -> "LabeledTexts":
        return LabeledTexts(self.texts + other.texts, self.labels + other.labels)

    def rows_within(self, per_class: int | None) -> list[int]:
        """At most that many rows of each class. A smaller budget's rows are among those of a larger one."""
        if per_class is None:
            return list(range(len(self)))
        taken, rows = Counter[str](), []
        for row in sorted(range(len(self)), key=lambda row: text_key(self.texts[row])):
            taken[self.labels[row]] += 1
            if taken[self.labels[row]] <= per_class:
                rows.append(row)
        return sorted(rows)

    def limited(self, per_class: int | None) -> "LabeledTexts":
        return self.take(self.rows_within(per_class))


@dataclass(frozen=True)
class Corpus:
    name: str
    """How outputs call this data. Generated data says so here."""
    origin: str
    train: LabeledTexts
    validation: LabeledTexts
    documents: list[str]
    """The unlabeled text."""
    test: LabeledTexts = field(default_factory=LabeledTexts)
    """Only `confirm` scores it."""
    thesis_rules: bool = True
    """Whether it is cleaned and cut into windows as in the thesis, which suits English newsgroup posts alone."""
    notes: list[str] = field(default_factory=list)
    """What was chosen, skipped or removed while reading."""
    text_columns: list[str] = field(default_factory=list)
    """The text columns that the user chose, for `predict` to read too."""
    more_documents: list[str] = field(default_factory=list)
    """The posts of the five newsgroups that the thesis leaves out."""
    pairs: Sequence[tuple[str, str]] = ()
    """Texts with their translations."""
    fold_sizes: tuple[int, ...] = ()
    """Under cross-validation, `validation` is the folds one after another, and `train` starts with those rows."""
    pretrains_on_train: bool = False
    """Under cross-validation, whether a fold's training texts are unlabeled text for it too."""
    held_out: tuple[str, ...] = ()
    """The splits that were taken from the labeled texts, and not given by the user."""

    def __post_init__(self) -> None:
        if len(self.classes) < 2:
            found = f"only the class '{self.classes[0]}'" if self.classes else "no labeled row"
            raise InputError(f"{self.origin} has {found} to train on. A classifier needs at least two classes.")
        if not len(self.validation):
            raise InputError(
                f"{self.origin} leaves no row to validate on. Give each class at least two different texts."
            )
        for name, part in ("validation", self.validation), ("test", self.test):
            if unseen := sorted(set(part.labels) - set(self.classes)):
                raise InputError(
                    f"{self.origin} has {name} labels that no training row has: {', '.join(unseen[:5])}. "
                    "Spell them as in the training rows, or remove their rows."
                )

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.train.labels))

    def class_numbers(self, part: LabeledTexts) -> np.ndarray:
        numbers = {label: number for number, label in enumerate(self.classes)}
        return np.array([numbers[label] for label in part.labels])

    @cached_property
    def folds(self) -> list["Corpus"]:
        """A corpus with one split for each fold. Without cross-validation, that is this one."""
        rows = range(len(self.train))
        others = ([*rows[: fold.start], *rows[fold.stop :]] for fold in self.fold_rows)
        return list(map(self._trained_on, map(self.train.take, others), self.fold_rows)) or [self]

    @property
    def fold_rows(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise(itertools.accumulate(self.fold_sizes, initial=0))))

    def with_all_labels(self) -> "Corpus":
        """Without folds, and training on what was held out too. Its validation texts are then no test of anything."""
        train = sum((getattr(self, split) for split in self.held_out), self.train)
        return self._trained_on(train, range(len(self.validation)))

    def _trained_on(self, train: LabeledTexts, validated: range) -> "Corpus":
        documents = sorted({*self.documents, *train.texts}) if self.pretrains_on_train else self.documents
        parts: dict[str, Any] = {"train": train, "validation": self.validation.take(validated), "documents": documents}
        return replace(self, **parts, fold_sizes=(), pretrains_on_train=False, held_out=())

    @cached_property
    def largest_class(self) -> int:
        """The training rows of the largest class. Label budgets from there on are all the same."""
        return max(Counter(self.train.labels).values())

    @cached_property
    def pairs_fingerprint(self) -> str:
        return digest(sorted(self.pairs))

    @cached_property
    def more_documents_fingerprint(self) -> str:
        return digest(self.more_documents)

    @cached_property
    def fingerprints(self) -> dict[str, dict[str, object]]:
        """The size and a hash of each part, by which a study recognizes its data."""
        labeled = {"train": self.train, "validation": self.validation, "test": self.test}
        parts: dict[str, tuple[object, ...]] = {
            name: (part.texts, part.labels) for name, part in labeled.items() if len(part)
        }
        blocks = [digest(self.documents[start : start + 10_000]) for start in range(0, len(self.documents), 10_000)]
        parts["unlabeled"] = blocks, self.thesis_rules
        if self.fold_sizes:
            parts["validation"] += self.fold_sizes, self.pretrains_on_train
        texts = {name: part.texts for name, part in labeled.items()} | {"unlabeled": self.documents}
        return {
            name: {"rows": len(texts[name]), "hash": digest(*part, *self._marks(texts[name]))}
            for name, part in parts.items()
        }

    def _marks(self, texts: list[str]) -> list[str]:
        """Texts with these signs had other tokens in studies of formats 1 and 2, so they count as other data."""
        found = not self.thesis_rules and any(not text.isascii() and _RESPELLED.search(text) for text in texts)
        return ["respelled"] if found else []
