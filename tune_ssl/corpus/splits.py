"""Stratified splits and folds, in which copies of a text stay on one side."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
from xxhash import xxh3_64_intdigest

from tune_ssl.corpus.copies import copy_key, text_key
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.storage.schema import TABLES

HELD_OUT_SHARE = 0.15
AUTO_FOLDS = {1000: 10, 2000: 5}
"""The folds for up to so many labeled rows. Beyond them, one split scores 300 texts or more."""


def hold_out(pool: LabeledTexts, names: list[str]) -> dict[str, LabeledTexts]:
    """Split off 15% of each class's different texts for each of `names`. The rest is `train`.

    Every class keeps a text to train on, and gives one to each split while it has more. The texts decide the split,
    so it is the same for any order of the rows.
    """
    chosen: dict[str, list[list[int]]] = {name: [] for name in (*names, "train")}
    for _, texts in _by_class(pool):
        share = max(1, round(HELD_OUT_SHARE * len(texts)))
        for name in names:
            chosen[name] += [texts.pop() for _ in range(min(share, len(texts) - 1))]
        chosen["train"] += texts
    # A label that occurs only on copies of other classes' texts has to be trained on too.
    trained = {pool.labels[row] for rows in chosen["train"] for row in rows}
    for name in names:
        chosen["train"] += [rows for rows in chosen[name] if any(pool.labels[row] not in trained for row in rows)]
        chosen[name] = [rows for rows in chosen[name] if all(pool.labels[row] in trained for row in rows)]
    return {name: pool.take(row for rows in texts for row in rows) for name, texts in chosen.items()}


def auto_folds(pool: LabeledTexts) -> int:
    return next((folds for most, folds in AUTO_FOLDS.items() if len(pool) <= most), 0)


def deal_folds(pool: LabeledTexts, count: int) -> tuple[list[list[int]], list[int]]:
    """The rows of up to so many folds, and the rows in none: every fold needs each label among its training rows."""
    folds: list[list[list[int]]] = [[] for _ in range(count)]
    unscored, turns = list[list[int]](), itertools.cycle(folds)
    for _, texts in _by_class(pool):
        for rows in texts:
            (next(turns) if len(texts) > 1 else unscored).append(rows)
    sizes = Counter(pool.labels)
    for fold in folds:
        here = Counter(pool.labels[row] for rows in fold for row in rows)
        alone = {label for label, size in here.items() if size == sizes[label]}
        unscored += [rows for rows in fold if any(pool.labels[row] in alone for row in rows)]
        fold[:] = [rows for rows in fold if not any(pool.labels[row] in alone for row in rows)]
    return [list(itertools.chain(*fold)) for fold in folds if fold], list(itertools.chain(*unscored))


def _by_class(pool: LabeledTexts) -> list[tuple[str, list[list[int]]]]:
    """For each class, the rows of each of its different texts, in a fixed random order."""
    copies: dict[int, list[int]] = defaultdict(list)
    for row in sorted(range(len(pool)), key=lambda row: (pool.texts[row], pool.labels[row])):
        copies[copy_key(pool.texts[row])].append(row)
    by_class: dict[str, list[list[int]]] = defaultdict(list)
    # In another order than `rows_within` takes, or a label budget would depend on what was held out.
    for rows in sorted(copies.values(), key=lambda rows: text_key(pool.texts[rows[0]]) % 2**32):
        by_class[Counter(pool.labels[row] for row in rows).most_common(1)[0][0]].append(rows)
    return sorted(by_class.items())


def without(part: LabeledTexts, keys: set[int]) -> LabeledTexts:
    return part.take(row for row, text in enumerate(part.texts) if copy_key(text) not in keys)


def splits_table(corpus: Corpus) -> pd.DataFrame:
    """The study's record of where each labeled text went. Each split keeps the corpus's order."""
    only_trained = corpus.train.take(range(sum(corpus.fold_sizes), len(corpus.train)))
    parts = {"validation": corpus.validation, "train": only_trained, "test": corpus.test}
    every, first = sum(parts.values(), LabeledTexts()), dict[tuple[str, int], int]()
    splits = [split for split, part in parts.items() for _ in range(len(part))]
    columns = {
        "text_id": range(len(every)),
        "split": splits,
        "label": every.labels,
        "copy_of": [first.setdefault((splits[row], copy_key(text)), row) for row, text in enumerate(every.texts)],
        "text_hash": np.array([xxh3_64_intdigest(text.encode(errors="replace")) for text in every.texts], np.uint64),
    }
    folds = pd.Series(np.repeat(np.arange(len(corpus.fold_sizes)), np.array(corpus.fold_sizes, int)))
    return pd.DataFrame(columns).assign(fold=folds)[list(TABLES["splits"])].astype(TABLES["splits"])
