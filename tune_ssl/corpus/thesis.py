"""The thesis's data: Banking77 as the labeled texts, and 15 of the 20 Newsgroups as the unlabeled ones."""

import os
from pathlib import Path
from typing import Any

from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.errors import InputError
from tune_ssl.tables.columns import Column
from tune_ssl.tables.hub import HubDataset
from tune_ssl.tables.table import Table

SPLITS = ("train", "test")
FOLDER_FILES = ("banking77/train.csv", "banking77/test.csv", "20newsgroups/train.parquet", "20newsgroups/test.parquet")
QUERY_COLUMNS = Column(("text",)), Column(("category", "label_text", "label"))
POST_COLUMNS = Column(("text",)), Column(("label_text",))
LEFT_OUT_GROUPS = {"alt.atheism", "comp.sys.mac.hardware", "comp.windows.x", "sci.crypt", "talk.religion.misc"}

# The variable that names another copy, the pinned copy, and the rows of its two splits.
BANKING77 = "TUNE_SSL_BANKING77", "legacy-datasets/banking77@f54121560de48f2852f90be299010d1d6dc612ec", [10_003, 3_080]
NEWSGROUPS = "TUNE_SSL_NEWSGROUPS", "SetFit/20_newsgroups@f1b91292074e7cfb69be58b642d583ec262f30ed", [11_314, 7_532]
_REMEDY = "Pass --data DIR to read the same files from a folder, or --data demo for a synthetic corpus."


def from_folder(folder: Path) -> Corpus:
    if missing := [name for name in FOLDER_FILES if not (folder / name).is_file()]:
        raise InputError(
            f"{folder} lacks {', '.join(missing)}. A data folder holds banking77/train.csv and test.csv (columns text, "
            "category) and 20newsgroups/train.parquet and test.parquet (text, label_text). "
            "For your own texts, use --labeled."
        )
    return _assemble(
        f"the folder {folder}", str(folder), [(str(folder / name), folder / name) for name in FOLDER_FILES]
    )


def from_hub() -> Corpus:
    origins, tables = [], []
    for variable, pinned, rows in BANKING77, NEWSGROUPS:
        source = HubDataset.parse(os.environ.get(variable, pinned))
        if source is None:
            raise InputError(f"{variable} takes a Hub id such as {pinned}.")
        splits = source.load(_REMEDY)
        found = [len(splits.get(split, ())) for split in SPLITS]
        if not all(found) or (found != rows and variable not in os.environ and not source.is_local):
            raise InputError(
                f"{source} has {found} train and test rows where the thesis's data has {rows}. "
                f"Name another copy with {variable}=ID@REVISION, or pass --data DIR."
            )
        origins.append(str(source))
        tables += [(str(source), splits[split]) for split in SPLITS]
    return _assemble("thesis", " and ".join(origins), tables)


def _assemble(name: str, origin: str, tables: list[tuple[str, Any]]) -> Corpus:
    """`tables` are in the order of `FOLDER_FILES`."""
    labeled = []
    for shown, source in tables[:2]:
        rows = list(Table(source, QUERY_COLUMNS, shown))
        if unlabeled := [text for text, label in rows if not label.strip()]:
            raise InputError(f"{shown}: the row {unlabeled[0][:60]!r} has no label. Give it one, or remove the row.")
        labeled.append(LabeledTexts([text for text, _ in rows], [label.strip() for _, label in rows]))
    posts = [row for shown, source in tables[2:] for row in Table(source, POST_COLUMNS, shown)]
    usual, more = (sorted(text for text, group in posts if (group in LEFT_OUT_GROUPS) == out) for out in (False, True))
    return Corpus(name, origin, labeled[0], labeled[1], usual, more_documents=more)
