"""A user's labels as classes: spellings of one label become one, and what can't be classes is refused."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from tune_ssl.corpus.copies import copy_key
from tune_ssl.corpus.corpus import LabeledTexts
from tune_ssl.errors import InputError
from tune_ssl.tables.formats import ONE_LABEL
from tune_ssl.wording import count

MAX_CLASSES = 10_000
MOST_GRADES = 11
"""Half stars from 0 to 5 are classes still."""
_ITEM = r"""'[^']*'|"[^"]*"|-?\d+"""
_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})(?:[\s,]+(?:{_ITEM}))*)?\s*\]")
_NUMBER = re.compile(r"[-+]?\d*([.,]\d+)?([eE][-+]?\d+)?")
_PLACEHOLDERS = {"-1", "-", "?", "none", "null", "nan", "na", "n/a", "unknown", "unlabeled", "unlabelled"}
_AS_WRITTEN = "If these are your classes, add --labels-as-written."


def unlisted(label: str) -> str:
    """The label of a list that was saved as text, such as ['billing']."""
    if not label.startswith("[") or not _LIST.fullmatch(label):
        return label
    if len(items := re.findall(_ITEM, label)) > 1:
        raise InputError(f"its texts have several labels, such as {label[:60]}. {ONE_LABEL} {_AS_WRITTEN}")
    return items[0].strip("'\"").strip() if items else ""


def spelling_key(label: str) -> str:
    """The same for Café and cafe\u0301, "fee" and "fee.", or 1 and 1.0; but not for 007 and 7, or 1.1 and 1.10."""
    visible = "".join(each for each in label if unicodedata.category(each) != "Cf")
    folded = unicodedata.normalize("NFKD", " ".join(visible.split())).casefold().replace("i\u0307", "i")
    return re.sub(r"^(-?\d+)\.0+$|(?<=[^\W\d])\.$", r"\1", folded)


def with_one_spelling(parts: Mapping[str, LabeledTexts], notes: list[str]) -> dict[str, LabeledTexts]:
    """Each label as the training rows most often spell it."""
    in_training, spellings = Counter(parts["train"].labels), defaultdict[str, list[str]](list)
    every = {label for part in parts.values() for label in part.labels}
    for label in sorted(every, key=lambda label: (-in_training[label], label)):
        spellings[spelling_key(label)].append(label)
    usual = {label: group[0] for group in spellings.values() for label in group}
    if merged := [group for group in spellings.values() if len(group) > 1]:
        notes.append(
            f"Read the spellings of {count(len(merged), 'label')} as one class each, such as "
            f"{' and '.join(map(repr, merged[0][:3]))}. --labels-as-written keeps them apart."
        )
    return {split: LabeledTexts(part.texts, [usual[label] for label in part.labels]) for split, part in parts.items()}


def check_classes(name: str, part: LabeledTexts, as_written: bool) -> None:
    classes = set(part.labels)
    if not as_written:
        numbers = [_NUMBER.fullmatch(label) for label in classes]
        if (
            len(classes) > MOST_GRADES
            and all(numbers)
            and any(each and (each[1] or "").strip(".,0") for each in numbers)
        ):
            raise InputError(
                f"{name}: its labels are scores, with {len(classes):,} values such as {max(classes, key=len)}. "
                f"A classifier needs classes, so sort the scores into a few, such as low and high. {_AS_WRITTEN}"
            )
    if len(classes) > MAX_CLASSES or (len(part) > 20 and len(classes) > 0.75 * len(part)):
        raise InputError(
            f"{name} has {len(classes):,} different labels in {len(part):,} rows, such as {part.labels[0][:40]!r}. "
            "If that is the wrong column, choose with --label-column. "
            f"Classes need several rows each, and there may be {MAX_CLASSES:,} of them."
        )
    if not as_written and (label := next(_joined_labels(classes), None)):
        raise InputError(f"{name}: its texts have several labels, such as '{label[:60]}'. {ONE_LABEL} {_AS_WRITTEN}")


def _joined_labels(classes: set[str]) -> Iterator[str]:
    """Those made of other labels, as billing#login is."""

    def key(label: str) -> str:
        return spelling_key(label.strip("[]{} "))

    known = set(map(key, classes))
    for label in sorted(classes):
        parts = set(map(key, re.split("[#|;,]", label)))
        if len(parts) > 1 and parts <= known and not re.fullmatch(r"\d+,5", label):  # Half a star, in German.
            yield label


def doubts_about(part: LabeledTexts) -> Iterator[str]:
    """What only the user can settle."""
    sizes = Counter(part.labels)
    is_scale = {spelling_key(label) for label in sizes} <= {"-1", "0", "1"}
    for label, rows in sizes.items():
        key = spelling_key(label)
        if key in _PLACEHOLDERS and (2 * rows > len(part) or (key == "-1" and not is_scale)):
            yield (
                f"{rows / len(part):.0%} of the rows have the label '{label}', which counts as a class. "
                f"Does it mean unlabeled? Then add --missing-label={label}"
            )
    first_labels: dict[int, str] = {}
    keyed = zip(map(copy_key, part.texts), part.labels, strict=True)
    if conflicting := {key for key, label in keyed if first_labels.setdefault(key, label) != label}:
        yield (
            f"Found {count(len(conflicting), 'text')} with conflicting labels in different rows. "
            "All those rows are kept, and a classifier can get only one of them right."
        )
