"""A logistic regression on TF-IDF of character n-grams, as plain arrays."""

import math
import statistics
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tune_ssl.background import end_if_abandoned
from tune_ssl.scoring.metrics import balanced_weights

INVERSE_PENALTIES = (3.0, 30.0, 300.0)
FEW_ROWS = 1000
"""Up to so many rows, the fit is made in their span, where it costs the same for any number of features."""
FEATURES_OF_FEW_ROWS, FEATURES, FEWEST_FEATURES, MOST_WEIGHTS = 100_000, 20_000, 8000, 20_000_000
MOST_NEWTON_CLASSES, MOST_NEWTON_SCORES = 400, 50_000_000
"""Newton's method keeps several copies of the weights, and of every row's score for every class."""
SGD_EPOCHS, SGD_RATE, SGD_BATCH, SMALLEST_ERROR = 5, 5.0, 32, 1e-3
UNSPACED_RUN = 12
"""Text with longer runs between its spaces is in a script such as Chinese, where one or two signs are a word."""


@dataclass(frozen=True)
class Regression:
    columns: np.ndarray
    """The n-grams that it reads, by their place among the counted ones."""
    idf: np.ndarray
    weight: np.ndarray
    bias: np.ndarray

    def logits(self, counts: Any) -> np.ndarray:
        return _features(counts[:, self.columns], self.idf) @ self.weight + self.bias


def ngram_sizes(texts: Sequence[str]) -> tuple[int, int]:
    return (1, 2) if statistics.fmean(len(text) / (1 + text.count(" ")) for text in texts) > UNSPACED_RUN else (2, 5)


def ngram_counter(sizes: Sequence[int], ngrams: Sequence[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    def prepared(text: str) -> str:
        return unicodedata.normalize("NFC", text).lower()  # An accent may come apart from its letter.

    options = {"ngram_range": tuple(sizes), "vocabulary": ngrams, "dtype": np.float32}
    return CountVectorizer(analyzer="char_wb", preprocessor=prepared, **options)


def penalties_for(rows: int, classes: int) -> tuple[float, ...]:
    """The values of scikit-learn's `C` to try. Infinity stands for one fit by SGD, where Newton's needs too much."""
    is_small = classes <= MOST_NEWTON_CLASSES and classes * rows <= MOST_NEWTON_SCORES
    return INVERSE_PENALTIES if is_small else (math.inf,)


def fit(counts: Any, labels: np.ndarray, class_weight: str | None, penalties: Sequence[float]) -> Iterator[Regression]:
    """A regression for each penalty. Every class has a row."""
    rows, classes = len(labels), labels.max() + 1
    texts_with = np.bincount(counts.indices, minlength=counts.shape[1])
    most = min(FEATURES_OF_FEW_ROWS if rows <= FEW_ROWS else FEATURES, max(FEWEST_FEATURES, MOST_WEIGHTS // classes))
    columns = np.sort(np.argsort(-texts_with, kind="stable")[: min(most, np.count_nonzero(texts_with))])
    idf = (1 + np.log((1 + rows) / (1 + texts_with[columns]))).astype(np.float32)
    features = _features(counts[:, columns], idf)
    row_weights = balanced_weights(labels, classes)[labels] if class_weight else np.ones(rows)
    if math.inf in penalties:
        fits = iter([(_by_sgd(features, labels, row_weights), np.zeros(classes))])
    else:
        fits = _by_newton(features, labels, row_weights, penalties)
    for weight, bias in fits:
        yield Regression(columns, idf, np.ascontiguousarray(weight, np.float32), bias.astype(np.float32))


def _features(counts: Any, idf: np.ndarray) -> Any:
    from sklearn.preprocessing import normalize

    features = counts.copy()
    features.data = (1 + np.log(features.data)) * idf[features.indices]
    return normalize(features, copy=False)


def _by_newton(
    features: Any, labels: np.ndarray, row_weights: np.ndarray, penalties: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    import torch
    from sklearn.linear_model import LogisticRegression

    from tune_ssl.stages.sparse_products import FastSparse
    from tune_ssl.training.executors import restoring_threads

    inputs, basis = FastSparse(features), None
    if len(labels) <= FEW_ROWS:
        values, vectors = np.linalg.eigh((features @ features.T).toarray())
        lengths, vectors = np.sqrt(values[values > 1e-4]), vectors[:, values > 1e-4]
        inputs, basis = vectors * lengths, vectors / lengths
    for inverse_penalty in penalties:
        end_if_abandoned()
        with restoring_threads():
            torch.set_num_threads(1)  # The other cores are training.
            model = LogisticRegression(C=inverse_penalty, solver="newton-cg").fit(inputs, labels, row_weights)
        weight, bias = model.coef_.T, model.intercept_
        if len(bias) == 1:  # Of two classes, scikit-learn scores only the second.
            weight, bias = np.hstack([0 * weight, weight]), np.append(0, bias)
        yield weight if basis is None else features.T @ (basis @ weight), bias


def _by_sgd(features: Any, labels: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Fit with one copy of the weights. Stopping after a few epochs stands in for the penalty."""
    from scipy import sparse, special

    weights, rng = np.zeros((features.shape[1], labels.max() + 1), np.float32), np.random.RandomState(0)
    # Rows are drawn by their weight, since a step scaled by a rare class's weight would overshoot.
    turns = np.repeat(
        np.arange(len(labels)), np.diff(np.append(0, row_weights.cumsum() * SGD_EPOCHS).round()).astype(int)
    )
    order = rng.permutation(turns)
    for start in range(0, len(order), SGD_BATCH):
        batch = features[rows := order[start : start + SGD_BATCH]]
        errors = special.softmax(batch @ weights, axis=1)
        errors[np.arange(len(rows)), labels[rows]] -= 1
        # Of thousands of classes, nearly all are too unlikely for a text to be worth a change.
        gradient = (sparse.csr_array(errors.T * (abs(errors.T) > SMALLEST_ERROR)) @ batch).tocoo()
        weights[gradient.col, gradient.row] -= SGD_RATE * (1 - start / len(order)) * gradient.data
    return weights
