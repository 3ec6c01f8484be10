"""The thesis's data: Banking77 as the labeled texts, and 15 of the 20 Newsgroups as the unlabeled ones."""

import os
from pathlib import Path

from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.tables import read_columns
from tune_ssl.errors import InputError

SPLITS = ("train", "test")
QUERY_COLUMNS = {"text": ("text",), "label": ("category", "label_text", "label")}
POST_COLUMNS = {"text": ("text",), "group": ("label_text",)}
LEFT_OUT_GROUPS = {"alt.atheism", "comp.sys.mac.hardware", "comp.windows.x", "sci.crypt", "talk.religion.misc"}

# The variable that names another copy, the pinned copy, and the rows of its two splits.
BANKING77 = "TUNE_SSL_BANKING77", "legacy-datasets/banking77@f54121560de48f2852f90be299010d1d6dc612ec", [10_003, 3_080]
NEWSGROUPS = "TUNE_SSL_NEWSGROUPS", "SetFit/20_newsgroups@f1b91292074e7cfb69be58b642d583ec262f30ed", [11_314, 7_532]

Table = dict[str, list[str]]


def from_folder(folder: Path) -> Corpus:
    queries = [folder / "banking77" / f"{split}.csv" for split in SPLITS]
    posts = [folder / "20newsgroups" / f"{split}.parquet" for split in SPLITS]
    if missing := [str(path.relative_to(folder)) for path in queries + posts if not path.is_file()]:
        raise InputError(
            f"{folder} lacks {', '.join(missing)}. A data folder holds banking77/train.csv and test.csv (columns "
            "text, category) and 20newsgroups/train.parquet and test.parquet (columns text, label_text)."
        )
    return _assemble(
        f"the folder {folder}",
        str(folder),
        [read_columns(path, QUERY_COLUMNS) for path in queries],
        [read_columns(path, POST_COLUMNS) for path in posts],
    )


def from_hub() -> Corpus:
    # Importing `datasets` takes a second that the other sources don't need.
    from tune_ssl.corpus.hub import HubDataset, read_hub_splits

    origins, tables = [], []
    for (variable, pinned, rows), columns in (BANKING77, QUERY_COLUMNS), (NEWSGROUPS, POST_COLUMNS):
        name, _, revision = os.environ.get(variable, pinned).partition("@")
        source = HubDataset(name, revision or None)
        splits = read_hub_splits(source, SPLITS, columns)
        found = [len(split["text"]) for split in splits]
        if found != rows and variable not in os.environ and not source.is_local:
            raise InputError(
                f"{source} has {found} rows where the thesis's data has {rows}. "
                f"Name another copy with {variable}=ID@REVISION, or pass --data DIR."
            )
        origins.append(str(source))
        tables.append(splits)
    return _assemble("thesis", " and ".join(origins), *tables)


def _assemble(name: str, origin: str, queries: list[Table], posts: list[Table]) -> Corpus:
    train, validation = (LabeledTexts(table["text"], [label.strip() for label in table["label"]]) for table in queries)
    for split, part in zip(SPLITS, (train, validation), strict=True):
        if "" in part.labels:
            text = part.texts[part.labels.index("")]
            raise InputError(f"{origin}: the {split} row {text[:60]!r} has no label. Give it one, or remove the row.")
    rows = (row for table in posts for row in zip(table["text"], table["group"], strict=True))
    return Corpus(name, origin, train, validation, sorted(text for text, group in rows if group not in LEFT_OUT_GROUPS))
