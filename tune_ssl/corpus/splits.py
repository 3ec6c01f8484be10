"""Stratified splits in which copies of a text stay on one side."""

from collections import Counter, defaultdict

from tune_ssl.corpus.copies import copy_key, text_key
from tune_ssl.corpus.corpus import LabeledTexts

HELD_OUT_SHARE = 0.15


def hold_out(pool: LabeledTexts, names: list[str]) -> dict[str, LabeledTexts]:
    """Split off 15% of each class's different texts for each of `names`. The rest is `train`.

    Every class keeps a text to train on, and gives one to each split while it has more. The texts decide the split,
    so it is the same for any order of the rows.
    """
    copies: dict[int, list[int]] = defaultdict(list)
    for row in sorted(range(len(pool)), key=lambda row: (pool.texts[row], pool.labels[row])):
        copies[copy_key(pool.texts[row])].append(row)
    by_class: dict[str, list[list[int]]] = defaultdict(list)
    # In another order than `rows_within` takes, or a label budget would depend on what was held out.
    for rows in sorted(copies.values(), key=lambda rows: text_key(pool.texts[rows[0]]) % 2**32):
        by_class[Counter(pool.labels[row] for row in rows).most_common(1)[0][0]].append(rows)

    chosen: dict[str, list[list[int]]] = {name: [] for name in (*names, "train")}
    for _, texts in sorted(by_class.items()):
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


def without(part: LabeledTexts, keys: set[int]) -> LabeledTexts:
    return part.take(row for row, text in enumerate(part.texts) if copy_key(text) not in keys)
