"""The three scores of a classifier, and how much each text moves them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

METRIC_SIGNS = {"loss": -1, "accuracy": 1, "macro_f1": 1}
"""The sign that makes each metric one to maximize."""
UNEQUAL_RATIO = 3


def are_unequal(labels: Iterable[str]) -> bool:
    """Whether a quarter of the classes have at most a third of the largest one's rows."""
    sizes = sorted(Counter(labels).values())
    return sizes[-1] >= UNEQUAL_RATIO * sizes[(len(sizes) - 1) // 4]


def balanced_weights(label: np.ndarray, classes: int) -> np.ndarray:
    """A weight for each class that gives them all the same share of the loss. The rows' mean weight is one."""
    sizes = np.bincount(label, minlength=classes)
    return len(label) / (np.count_nonzero(sizes) * np.maximum(sizes, 1))


def score(metric: str, label: np.ndarray, predicted: np.ndarray, loss: np.ndarray) -> float:
    """Macro-F1 is the mean over the classes that occur or are predicted, as in scikit-learn."""
    if metric == "macro_f1":
        right, met = _class_counts(label, predicted)
        return float(_f1(right, met).sum() / np.count_nonzero(met))
    return float((loss if metric == "loss" else label == predicted).mean(dtype=float))


def influences(metric: str, label: np.ndarray, predicted: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """For each text, how far the score would be from its mean over texts if all were like this one.

    These are the jackknife's pseudo-values. With them, macro-F1 has the variance of a mean like the other two.
    """
    if metric == "macro_f1":
        values = (1 - len(label)) * _macro_f1_without_each(label, predicted)
    else:
        values = loss if metric == "loss" else label == predicted
    return (values - values.mean(dtype=float)).astype(np.float32)


def _class_counts(label: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each class, its right predictions, and its texts and predictions together."""
    met = np.bincount(np.concatenate([label, predicted]))
    return np.bincount(label[label == predicted], minlength=len(met)), met


def _f1(right: np.ndarray, met: np.ndarray) -> np.ndarray:
    return 2 * right / np.maximum(met, 1)


def _macro_f1_without_each(label: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    right, met = _class_counts(label, predicted)
    f1, is_right = _f1(right, met), label == predicted
    less_a_hit, less_a_miss = _f1(right - 1, met - 2) * (met > 2) - f1, _f1(right, met - 1) - f1
    change = np.where(is_right, less_a_hit[label], less_a_miss[label] + less_a_miss[predicted])
    gone = np.where(is_right, (met == 2)[label], (met == 1)[label] * 1 + (met == 1)[predicted])
    return (f1.sum() + change) / np.maximum(np.count_nonzero(met) - gone, 1)
