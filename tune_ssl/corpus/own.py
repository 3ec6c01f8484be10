"""A corpus from the user's own tables and text files."""

from collections import Counter
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tune_ssl.corpus.corpus import Corpus, LabeledTexts, text_key
from tune_ssl.corpus.options import IN_MEMORY, DataOptions, is_path
from tune_ssl.corpus.splits import hold_out, without
from tune_ssl.corpus.unlabeled import Sample
from tune_ssl.errors import InputError
from tune_ssl.tables.columns import LABEL_NAMES, TEXT_NAMES, Column
from tune_ssl.tables.formats import KNOWN_SUFFIXES
from tune_ssl.tables.hub import HubDataset
from tune_ssl.tables.table import Table
from tune_ssl.wording import count

MAX_LABELED_ROWS = 2_000_000
MAX_CLASSES = 10_000
HELD_OUT = ("validation", "test")
_NOT_DATA = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")


def own_corpus(options: DataOptions) -> Corpus:
    notes: list[str] = []
    tables = _tables(options.labeled, "labeled")
    if "train" not in tables:
        raise InputError(f"{options.labeled} has no split named train; it has {', '.join(tables)}.")
    tables = {split: table for split, table in tables.items() if split in ("train", *HELD_OUT)}
    for split in HELD_OUT:
        if (source := getattr(options, split)) is not None:
            given = _tables(source, split)
            tables[split] = given.get(split) or next(iter(given.values()))
    read = {split: _labeled(*table, options, notes) for split, table in tables.items()}
    # A dataset's own test split may have its labels withheld.
    withheld = {"-1"} - set(read["train"][0].labels)
    parts = {
        split: part
        for split, (part, _) in read.items()
        if set(part.labels) - withheld or split == "train" or getattr(options, split) is not None
    }
    name = tables["train"][0]
    _check_labels(name, parts["train"], notes)

    # The test split loses nothing. The validation split loses its copies of test texts, and training those of both.
    held: set[int] = set()
    for split in (split for split in ("test", "validation", "train") if split in parts):
        kept = without(parts[split], held)
        if len(kept) < len(parts[split]):
            notes.append(f"Removed {count(len(parts[split]) - len(kept), f'{split} row')} whose text is also held out.")
        parts[split] = kept
        held |= set(map(text_key, kept.texts))
    parts |= hold_out(parts["train"], [split for split in HELD_OUT if split not in parts])
    if unscored := sorted(set(parts["train"].labels) - set(parts["validation"].labels)):
        notes.append(f"Trained on but too rare to validate: {count(len(unscored), 'label')}, such as '{unscored[0]}'.")

    # In a text file, each line of a held-out text would be a document of its own.
    pieces = (piece for split in HELD_OUT for text in parts[split].texts for piece in {text, *text.splitlines()})
    sample = Sample({text_key(piece) for piece in pieces if piece.strip()})
    _read_unlabeled(options, parts["train"], sample, notes)
    rows = sum(rows for _, rows in read.values())
    return Corpus(name, name, parts["train"], parts["validation"], sample.documents, parts["test"], False, notes, rows)


def _tables(source: Any, role: str) -> dict[str, tuple[str, Any]]:
    """Each split of a source, with its name for messages. A lone table counts as `train`."""
    if not is_path(source):
        splits = (
            source
            if isinstance(source, dict) and all(hasattr(split, "features") for split in source.values())
            else {"train": source}
        )
        return {split: (f"the {role} table", table) for split, table in splits.items()}
    path = Path(source).expanduser()
    if source == IN_MEMORY:
        raise InputError(f"The {role} texts came from a table in memory. Pass the same data options again.")
    if path.is_file() or (path.is_dir() and role == "unlabeled"):
        return {"train": (str(source), path)}
    hub = HubDataset.parse(source) if isinstance(source, str) and path.suffix.lower() not in KNOWN_SUFFIXES else None
    if hub is None:
        raise InputError(f"--{role}: there is no file {source}. Give a file, or a Hub id such as owner/name.")
    splits = hub.load(f"If --{role} was to be a file, there is none at that path.")
    return {split: (f"{hub} ({split})", table) for split, table in splits.items()}


def _labeled(name: str, source: Any, options: DataOptions, notes: list[str]) -> tuple[LabeledTexts, int]:
    """The usable rows, and the number read."""
    columns = (
        Column(TEXT_NAMES, "--text-column", options.text_column),
        Column(LABEL_NAMES, "--label-column", options.label_column),
    )
    table, part, lacking = (
        Table(source, columns, name, options.encoding, options.no_header),
        LabeledTexts(),
        Counter[str](),
    )
    shifted: dict[int, list[str]] = {}
    for text, label in table:
        if not text.strip() or not label.strip():
            lacking["label" if text.strip() else "text"] += 1
            continue
        if table.strays:
            shifted[len(part)] = table.strays
        part.texts.append(text)
        part.labels.append(label.strip())
        if len(part) > MAX_LABELED_ROWS:
            raise InputError(f"{name} has more than {MAX_LABELED_ROWS:,} labeled rows. Give a sample of them.")
    usual = {label for row, label in enumerate(part.labels) if row not in shifted}
    for row, strays in shifted.items():
        if part.labels[row] not in usual and usual.intersection(strays):
            raise InputError(
                f"{name}: in the row {part.texts[row][:60]!r}, the label stands in an unnamed column. "
                "Put double quotes around a text that holds the separator."
            )
    remarks = [f"; skipped {count(rows, 'row')} with no {cell}" for cell, rows in lacking.items()]
    remarks += [f"; ignored cells in unnamed columns of {count(len(shifted), 'row')}"] * bool(shifted)
    text, label = table.headings
    notes.append(f"{name}: {count(len(part), 'row')}, text from '{text}' and label from '{label}'{''.join(remarks)}.")
    return part, len(part) + lacking.total()


def _check_labels(name: str, part: LabeledTexts, notes: list[str]) -> None:
    sizes = Counter(part.labels)
    if len(sizes) > MAX_CLASSES or (len(part) > 20 and len(sizes) > 0.75 * len(part)):
        raise InputError(
            f"{name} has {len(sizes):,} different labels in {len(part):,} rows, such as {part.labels[0][:40]!r}. "
            "If that is the wrong column, choose with --label-column. "
            f"Classes need several rows each, and there may be {MAX_CLASSES:,} of them."
        )
    spellings = Counter(label.casefold() for label in sizes)
    if twins := sorted((label for label in sizes if spellings[label.casefold()] > 1), key=str.casefold):
        notes.append(f"The labels '{twins[0]}' and '{twins[1]}' differ only in letter case, and count as two classes.")


def _read_unlabeled(options: DataOptions, train: LabeledTexts, sample: Sample, notes: list[str]) -> None:
    if not options.unlabeled:
        notes.append("With no --unlabeled, pretraining reads the labeled training texts.")
        sample.add(train.texts)
        return
    for source in options.unlabeled:
        splits = _tables(source, "unlabeled")
        name, table = splits.get("train") or next(iter(splits.values()))
        files = visible_files(table) if isinstance(table, Path) and table.is_dir() else None
        tables = [(name, table)] if files is None else [(str(file), file) for file in files if file.stat().st_size]
        size = sum(each.stat().st_size for _, each in tables if isinstance(each, Path))
        column, texts, headings = Column(TEXT_NAMES, "--text-column", options.text_column, or_usual=True), 0, set()
        with tqdm(
            desc=f"Reading {name}", total=size or None, unit="B", unit_scale=True, delay=1, leave=False, disable=None
        ) as bar:
            for shown, each in tables:
                rows = Table(each, [column], shown, options.encoding, options.no_header)
                for row in rows:
                    sample.add(row)
                    bar.update(len(row[0]) + 1)
                    texts += bool(row[0])
                headings.update(rows.headings)
        if not texts:
            raise InputError(f"--unlabeled: {name} holds no text.")
        notes.append(f"{name}: {count(texts, 'unlabeled text')}, from {', '.join(map(repr, sorted(headings)))}.")
    if sample.removed:
        notes.append(f"Removed {count(sample.removed, 'unlabeled text')} found in the validation or test split.")
    if sample.share < 1:
        notes.append(f"Pretraining draws from a random {sample.share:.1%} of the unlabeled texts, to bound memory.")


def visible_files(folder: Path) -> list[Path]:
    """Without hidden files, and those that an operating system or Office leaves about."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part.lower().startswith(_NOT_DATA) for part in file.relative_to(folder).parts)
    ]
