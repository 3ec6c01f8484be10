"""A model's scores on labeled texts, whatever their labels are."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tune_ssl.corpus.copies import copy_key
from tune_ssl.corpus.labels import spelling_key
from tune_ssl.errors import InputError
from tune_ssl.scoring import details
from tune_ssl.scoring.intervals import Noise, score_estimate, text_deviations
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.scoring.predictions import Predictions

MISTAKES = 10


def evaluation(
    texts: list[str], labels: list[str], classes: list[str], predict: Callable[[Sequence[str], np.ndarray], Predictions]
) -> dict[str, Any]:
    """A text whose label the model never saw counts as wrong, and has no loss."""
    usable = [row for row, (text, label) in enumerate(zip(texts, labels, strict=True)) if text.strip() and label]
    if not usable:
        raise InputError("No row has both a text and a label, so there is nothing to score.")
    copies = pd.factorize(np.array([copy_key(texts[row]) for row in usable], np.uint64))[0]
    rows, copies = np.array(usable)[np.argsort(copies, kind="stable")], np.sort(copies)
    spelled = _as_the_model_spells(labels, classes)
    unseen = Counter(spelled[labels[row]] for row in rows)
    for name in classes:
        del unseen[name]
    names = np.array([*classes, *unseen], object)
    label = pd.Index(names).get_indexer([spelled[labels[row]] for row in rows])
    is_known = label < len(classes)
    made = replace(predict([texts[row] for row in rows], np.where(is_known, label, 0)), label=label)

    values: dict[str, Any] = {"rows": len(rows), "skipped_rows": len(texts) - len(rows)}
    for metric in METRIC_SIGNS:
        kept = is_known if metric == "loss" else slice(None)
        estimate = _estimate(metric, made.take(kept), copies[kept])
        values |= zip((metric, f"{metric}_low", f"{metric}_high"), estimate, strict=True)
    table = pd.DataFrame(
        {"text_id": rows, "label": names[label], "predicted": names[made.predicted], "probability": made.probability}
    )
    worst = table[label != made.predicted].nlargest(MISTAKES, "probability")
    tables = {
        "per_class": details.per_class(table),
        "confusions": details.confusions(table),
        "calibration": details.calibration(table),
        "thresholds": details.thresholds(table),
        "worst_mistakes": worst.drop(columns="text_id").assign(
            text=pd.Series(texts, dtype=object)[worst.text_id].array
        ),
    }
    values |= {"calibration_error": details.calibration_error(table), "unseen_labels": dict(unseen.most_common())}
    return values | {name: json.loads(each.to_json(orient="records")) for name, each in tables.items()}


def _as_the_model_spells(labels: list[str], classes: list[str]) -> dict[str, str]:
    """Each label, or the one class that differs from it only as spellings do."""
    keys = Counter(map(spelling_key, classes))
    by_key, known = {key: name for name in classes if keys[key := spelling_key(name)] == 1}, set(classes)
    return {
        name: name if name in known else by_key.setdefault(spelling_key(name), name) for name in sorted(set(labels))
    }


def _estimate(metric: str, made: Predictions, copies: np.ndarray) -> list[float | None]:
    if not len(copies):
        return [None] * 3
    noise = Noise.of([0], text_deviations(made.influences(metric)[None], copies))
    return [None if np.isnan(each) else each for each in score_estimate(metric, made.score(metric), noise)]
