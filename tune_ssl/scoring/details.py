"""Where a classifier goes wrong: by class, by pair of classes, and by how sure it was.

Each function takes a table with the columns `text_id`, `label`, `predicted` and `probability`. It may hold several
seeds' predictions for one text, and counts are then their mean.
"""

import numpy as np
import pandas as pd

from tune_ssl.scoring.intervals import share_interval

CONFUSIONS = 10
BINS = 10
THRESHOLDS = (0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)


def per_class(rows: pd.DataFrame) -> pd.DataFrame:
    """Precision and recall with their intervals, and F1; the worst class first."""
    label, predicted = rows.label.astype("string"), rows.predicted.astype("string")
    counts = {"texts": label, "predictions": predicted, "right": label[label == predicted]}
    table = pd.DataFrame({name: each.value_counts() for name, each in counts.items()}).fillna(0).astype(float)
    table = table.sort_index() / _seeds(rows)
    for name, whole in ("precision", table.predictions), ("recall", table.texts):
        table = _with_share(table, name, table.right / whole, whole)
    table["f1"] = 2 * table.right / (table.texts + table.predictions)
    table = table.drop(columns=["predictions", "right"]).round({"texts": 0}).astype({"texts": int})
    return table.sort_values("f1", kind="stable").rename_axis("label").reset_index()


def confusions(rows: pd.DataFrame) -> pd.DataFrame:
    """The commonest pairs of a label and a wrong prediction, with their `texts` and `share` of that label."""
    pairs = rows[["label", "predicted"]].astype("string")
    counts = pairs[pairs.label != pairs.predicted].groupby(["label", "predicted"]).size()
    table = counts.sort_values(ascending=False, kind="stable").head(CONFUSIONS).reset_index(name="texts")
    share = table.texts / table.label.map(pairs.label.value_counts()).astype(float)
    return table.assign(texts=table.texts / _seeds(rows), share=share)


def calibration(rows: pd.DataFrame) -> pd.DataFrame:
    """For each tenth of the range of probabilities that has texts, their mean `probability` and their `accuracy`."""
    bins = _marked(rows).groupby(np.minimum((rows.probability.to_numpy() * BINS).astype(int), BINS - 1))
    table = pd.DataFrame({"probability": bins.probability.mean().astype(float), "texts": bins.size() / _seeds(rows)})
    return _with_share(table, "accuracy", bins.is_right.mean(), table.texts).reset_index(drop=True)


def calibration_error(rows: pd.DataFrame) -> float:
    """How far a text's probability is from the accuracy of its tenth, on average."""
    table = calibration(rows)
    return float(np.average((table.probability - table.accuracy).abs(), weights=table.texts))


def thresholds(rows: pd.DataFrame) -> pd.DataFrame:
    """For several values of `min_probability`, the share of texts that get a label, and the accuracy on those."""
    kept = {least: _marked(rows).is_right[rows.probability >= least] for least in THRESHOLDS}
    table = pd.DataFrame(
        [(least, len(right) / len(rows), right.mean()) for least, right in kept.items() if len(right)],
        columns=["min_probability", "share_labeled", "accuracy"],
    )
    return _with_share(table, "accuracy", table.accuracy, table.share_labeled * rows.text_id.nunique())


def _seeds(rows: pd.DataFrame) -> float:
    return len(rows) / rows.text_id.nunique()


def _marked(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(is_right=(rows.label.astype("string") == rows.predicted.astype("string")).astype(float))


def _with_share(table: pd.DataFrame, name: str, share: pd.Series, texts: pd.Series) -> pd.DataFrame:
    low, high = share_interval(share, texts)
    return table.assign(**{name: share, f"{name}_low": low, f"{name}_high": high})
