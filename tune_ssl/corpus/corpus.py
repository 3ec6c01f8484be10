"""The text of a study, as it was read."""

from dataclasses import dataclass
from functools import cached_property

from tune_ssl.errors import InputError
from tune_ssl.hashing import digest


@dataclass(frozen=True)
class LabeledTexts:
    texts: list[str]
    labels: list[str]


@dataclass(frozen=True)
class Corpus:
    name: str
    """How outputs call this data. Generated data says so here."""
    origin: str
    train: LabeledTexts
    validation: LabeledTexts
    documents: list[str]
    """The unlabeled text."""

    def __post_init__(self) -> None:
        if len(self.classes) < 2 or not self.validation.texts:
            raise InputError(
                f"{self.origin} has {len(self.classes)} classes to train on and {len(self.validation.texts)} rows to "
                "validate on. A classifier needs at least two classes and one validation row."
            )
        if unseen := sorted(set(self.validation.labels) - set(self.classes)):
            raise InputError(
                f"{self.origin} has validation labels that no training row has: {', '.join(unseen[:5])}. "
                "Spell them as in the training rows, or remove their rows."
            )

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.train.labels))

    @cached_property
    def fingerprints(self) -> dict[str, dict[str, int | str]]:
        """The size and a hash of each part, by which a study recognizes its data."""
        parts = {
            "train": (self.train.texts, self.train.labels),
            "validation": (self.validation.texts, self.validation.labels),
            "unlabeled": (self.documents,),
        }
        return {name: {"rows": len(columns[0]), "hash": digest(*columns)} for name, columns in parts.items()}
