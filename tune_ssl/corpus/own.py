"""A corpus from the user's own tables and text files."""

import filecmp
import itertools
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tune_ssl.corpus.copies import HeldOut, copy_key
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.labeled import LabeledSource, is_class_folder, read_labeled
from tune_ssl.corpus.labels import check_classes, doubts_about, spelling_key, with_one_spelling
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.splits import auto_folds, deal_folds, hold_out, without
from tune_ssl.corpus.unlabeled import Sample
from tune_ssl.errors import InputError
from tune_ssl.paths import is_path, local_path
from tune_ssl.storage.schema import TABLE_IN_MEMORY
from tune_ssl.tables.columns import joined, text_columns
from tune_ssl.tables.files import visible_files
from tune_ssl.tables.formats import KNOWN_SUFFIXES
from tune_ssl.tables.hub import HubDataset
from tune_ssl.tables.table import Table
from tune_ssl.wording import count

HELD_OUT = ("validation", "test")


def own_corpus(options: DataOptions) -> Corpus:
    sources = _labeled_sources(options)
    name, notes = sources["train"].name, [source.note for source in sources.values()]
    parts = {split: source.rows for split, source in sources.items()}
    if not options.labels_as_written:
        parts = with_one_spelling(parts, notes)
    check_classes(name, parts["train"], options.labels_as_written)
    notes += doubts_about(parts["train"])
    for split in [split for split in HELD_OUT if split in parts and len(parts["train"])]:
        if _is_withheld(parts[split], parts["train"]) and getattr(options, split) is None:
            del parts[split]  # A dataset's own test split often is.
        else:
            _check_held_out(sources[split].name, split, parts[split], parts["train"])

    parts = _without_copies(parts, notes)
    taken, fold_sizes = tuple(split for split in HELD_OUT if split not in parts), tuple[int, ...]()
    wanted = auto_folds(parts["train"]) if options.fold_count is None else options.fold_count
    if wanted and "validation" in taken:
        taken, (parts, fold_sizes) = (), _in_folds(parts, wanted, notes)
    else:
        parts |= hold_out(parts["train"], list(taken))
    if unscored := sorted(set(parts["train"].labels) - set(parts["validation"].labels)):
        notes.append(f"Trained on but too rare to validate: {count(len(unscored), 'label')}, such as '{unscored[0]}'.")

    held_out = HeldOut(row for split in HELD_OUT for row in zip(parts[split].texts, parts[split].labels, strict=True))
    sample = _unlabeled_sample(options, sources, Sample(held_out), notes)
    # Reading the labeled texts takes a pretraining for each fold, so there it is done only where they are most of all.
    reads_train = len(sample.documents) < (sample.removed if options.unlabeled else len(parts["train"]))
    if reads_train if fold_sizes else not options.unlabeled:
        too, each = " too" if sample.documents else "", ", once for each fold" if fold_sizes else ""
        notes.append(f"With little or no --unlabeled, pretraining reads the labeled training texts{too}{each}.")
        sample.add([] if fold_sizes else parts["train"].texts)
    if sample.removed:
        notes.append(f"Removed {count(sample.removed, 'unlabeled text')} found in the validation or test split.")
    if sample.share < 1:
        notes.append(f"Pretraining draws from a random {sample.share:.1%} of the unlabeled texts, to bound memory.")
    return Corpus(
        name,
        name,
        parts["train"],
        parts["validation"],
        test=parts["test"],
        documents=sample.documents,
        thesis_rules=False,
        notes=notes,
        text_columns=sources["train"].text_headings if options.text_column and not options.no_header else [],
        fold_sizes=fold_sizes,
        pretrains_on_train=bool(fold_sizes) and reads_train,
        held_out=taken,
    )


def read_one_source(options: DataOptions) -> LabeledSource:
    """The labeled texts to score a model on. Of a dataset with several splits, that is the test split."""
    tables = _tables(options.labeled, "labeled", called="The texts to score")
    return read_labeled(*(tables.get("test") or next(iter(tables.values()))), options)


def _labeled_sources(options: DataOptions) -> dict[str, LabeledSource]:
    tables = _tables(options.labeled, "labeled")
    if "train" not in tables:
        raise InputError(f"{options.labeled} has no split named train; it has {', '.join(tables)}.")
    tables = {split: table for split, table in tables.items() if split in ("train", *HELD_OUT)}
    for split in HELD_OUT:
        if (source := getattr(options, split)) is not None:
            given = _tables(source, split)
            tables[split] = given.get(split) or next(iter(given.values()))
    return {split: read_labeled(name, table, options) for split, (name, table) in tables.items()}


def _is_withheld(part: LabeledTexts, train: LabeledTexts) -> bool:
    return all(spelling_key(label) == "-1" for label in set(part.labels)) and set(part.labels).isdisjoint(train.labels)


def _check_held_out(name: str, split: str, part: LabeledTexts, train: LabeledTexts) -> None:
    if _is_withheld(part, train):
        raise InputError(
            f"{name} has its labels withheld: each is -1 or blank, so it can't be scored. Leave out --{split}, and "
            "15% of the labeled texts are held out."
        )
    if unseen := sorted(set(part.labels) - set(train.labels)):
        raise InputError(
            f"{name} has {split} labels that no training row has: {', '.join(unseen[:5])}. "
            "Spell them as in the training rows, or remove their rows."
        )


def _without_copies(given: dict[str, LabeledTexts], notes: list[str]) -> dict[str, LabeledTexts]:
    """The test split loses nothing. The validation split loses its copies of test texts, and training those of both."""
    parts, held = dict[str, LabeledTexts](), set[int]()
    for split in (split for split in ("test", "validation", "train") if split in given):
        parts[split] = without(given[split], held)
        if removed := len(given[split]) - len(parts[split]):
            notes.append(f"Removed {count(removed, f'{split} row')} whose text is also held out.")
        held |= set(map(copy_key, parts[split].texts))
    return parts


def _in_folds(
    parts: dict[str, LabeledTexts], wanted: int, notes: list[str]
) -> tuple[dict[str, LabeledTexts], tuple[int, ...]]:
    """The parts as a `Corpus` with folds has them, and the folds' sizes."""
    folds, unscored = deal_folds(pool := parts["train"], wanted)
    scored = pool.take(itertools.chain(*folds) if len(folds) > 1 else ())
    notes.append(f"Scoring {count(len(scored), 'labeled text')} by cross-validation in {len(folds)} folds.")
    train = scored + pool.take(unscored) if len(scored) else pool
    return {"test": LabeledTexts(), **parts, "train": train, "validation": scored}, tuple(map(len, folds))


def _tables(source: Any, role: str, called: str = "") -> dict[str, tuple[str, Any]]:
    """Each split of a source, with its name for messages. A lone table counts as `train`."""
    if not is_path(source):
        splits = (
            source
            if isinstance(source, dict) and all(hasattr(split, "features") for split in source.values())
            else {"train": source}
        )
        return {split: (f"the {role} table", table) for split, table in splits.items()}
    path = local_path(source)
    if source == TABLE_IN_MEMORY:
        raise InputError(f"The {role} texts came from a table in memory. Pass the same data options again.")
    if path.is_file() or (path.is_dir() if role == "unlabeled" else is_class_folder(path)):
        return {"train": (str(source), path)}
    hub = HubDataset.parse(source) if isinstance(source, str) and path.suffix.lower() not in KNOWN_SUFFIXES else None
    if hub is None:
        found = f"{source} is a folder, but not one of classes" if path.is_dir() else f"there is no file {source}"
        raise InputError(
            f"{called or '--' + role}: {found}. Give a file, a folder with a folder of text files for "
            "each class, or a Hub id such as owner/name."
        )
    splits = hub.load(f"If {source} was to be a file, there is none at that path.")
    return {split: (f"{hub} ({split})", table) for split, table in splits.items()}


def _unlabeled_sample(
    options: DataOptions, labeled: dict[str, LabeledSource], sample: Sample, notes: list[str]
) -> Sample:
    if without_label := labeled["train"].without_label:
        notes.append(f"Read {count(len(without_label), 'row')} with no label as unlabeled text.")
        sample.add(without_label)
    given = {"train": options.labeled, **{split: getattr(options, split) for split in HELD_OUT}}
    files = [(given[split], source) for split, source in labeled.items()]
    notes += (_read_unlabeled(source, options, files, sample) for source in options.unlabeled)
    return sample


def _is_same_file(one: Any, other: Any) -> bool:
    files = [local_path(each) for each in (one, other) if is_path(each)]
    return len(files) == 2 and all(file.is_file() for file in files) and filecmp.cmp(files[0], files[1], shallow=False)


def _read_unlabeled(source: Any, options: DataOptions, labeled: list[tuple[Any, LabeledSource]], sample: Sample) -> str:
    """Add its texts to the sample, and say what was read."""
    splits = _tables(source, "unlabeled")
    name, table = splits.get("train") or next(iter(splits.values()))
    files = visible_files(table) if isinstance(table, Path) and table.is_dir() else None
    tables = [(name, table)] if files is None else [(str(file), file) for file in files if file.stat().st_size]
    size = sum(each.stat().st_size for _, each in tables if isinstance(each, Path))
    columns, texts, headings = text_columns(options.text_column, or_usual=True), 0, set()
    with tqdm(
        desc=f"Reading {name}", total=size or None, unit="B", unit_scale=True, delay=1, leave=False, disable=None
    ) as bar:
        for shown, each in tables:
            table = Table(each, columns, shown, options.dialect(each))
            # Read as lines, a labeled file would bring its labels and other cells along.
            same = next((read for file, read in labeled if _is_same_file(each, file)), None)
            for text in same.rows.texts + same.without_label if same else map(joined, table):
                sample.add([text])
                bar.update(len(text) + 1)
                texts += bool(text)
            headings.update(same.text_headings if same else table.headings)
    if not texts:
        raise InputError(f"--unlabeled: {name} holds no text.")
    return f"{name}: {count(texts, 'unlabeled text')}, from {', '.join(map(repr, sorted(headings)))}."
