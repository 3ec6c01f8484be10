"""The text of a study, as it was read."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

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
        texts = {name: part.texts for name, part in labeled.items()} | {"unlabeled": self.documents}
        return {
            name: {"rows": len(texts[name]), "hash": digest(*part, *self._marks(texts[name]))}
            for name, part in parts.items()
        }

    def _marks(self, texts: list[str]) -> list[str]:
        """Texts with these signs had other tokens in studies of formats 1 and 2, so they count as other data."""
        found = not self.thesis_rules and any(not text.isascii() and _RESPELLED.search(text) for text in texts)
        return ["respelled"] if found else []
