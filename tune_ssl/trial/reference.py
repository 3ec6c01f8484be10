"""A TF-IDF linear model on the study's own split: the score that a network has to beat to be worth its cost."""

import statistics
import time
from typing import Any

import numpy as np

from tune_ssl.corpus.corpus import LabeledTexts
from tune_ssl.hashing import digest
from tune_ssl.training.record import Epoch, History
from tune_ssl.trial.cache import Entry, StageCache

VERSION = 1
INVERSE_PENALTY = 30
MAX_FEATURES = 8000
MOST_LOGISTIC_CLASSES, MOST_LOGISTIC_SCORES = 400, 50_000_000
"""Its solver keeps 25 copies of the weights, and several of every row's score for every class."""
RIDGE_PENALTY, SCALES, BLOCK = 0.5, [2 ** (step / 2) for step in range(2, 16)], 500
UNSPACED_RUN = 12
"""Text with longer runs between its spaces is in a script such as Chinese, where one or two signs are a word."""


def reference_scores(train: LabeledTexts, validation: LabeledTexts, cache: StageCache) -> dict[str, float | str]:
    classes = len(set(train.labels))
    is_small = classes <= MOST_LOGISTIC_CLASSES and classes * len(train) <= MOST_LOGISTIC_SCORES
    method, fit = ("logistic regression", _logistic) if is_small else ("ridge regression", _ridge)
    key = digest(
        "tf-idf" if is_small else method, VERSION, train.texts, train.labels, validation.texts, validation.labels
    )
    if (entry := cache.read(key)) is None:
        started, (features, held_out) = time.thread_time(), _features(train.texts, validation.texts)
        numbers = {label: number for number, label in enumerate(sorted(set(train.labels)))}
        labels, targets = (np.array([numbers[label] for label in part.labels]) for part in (train, validation))
        history = History(
            [Epoch(float("nan"), *fit(features, labels, held_out, targets))], time.thread_time() - started
        )
        cache.write(key, entry := Entry(history, classes * features.shape[1]))
    ((_, loss, accuracy),) = entry.history.epochs
    return {"loss": loss, "accuracy": accuracy, "seconds": entry.history.seconds, "method": method}


def _features(train: list[str], validation: list[str]) -> tuple[Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    unspaced = statistics.fmean(len(text) / (1 + text.count(" ")) for text in train) > UNSPACED_RUN
    sizes = (1, 2) if unspaced else (3, 4)
    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=sizes, max_features=MAX_FEATURES, sublinear_tf=True, dtype=np.float32
    )
    return vectorizer.fit_transform(train), vectorizer.transform(validation)


def _logistic(features: Any, labels: np.ndarray, held_out: Any, targets: np.ndarray) -> tuple[float, float]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    model = LogisticRegression(C=INVERSE_PENALTY, max_iter=200).fit(features, labels)
    probabilities = model.predict_proba(held_out)
    loss = log_loss(targets, probabilities, labels=model.classes_)
    return float(loss), float((probabilities.argmax(1) == targets).mean())


def _ridge(features: Any, labels: np.ndarray, held_out: Any, targets: np.ndarray) -> tuple[float, float]:
    """Least squares on one-hot labels, whose one matrix to solve is the same for any number of classes.

    Its scores become probabilities by the scale that suits the validation texts best, as a network's epoch does.
    """
    from scipy import linalg, sparse, special

    size, columns = features.shape[1], features.tocsc()
    gram = np.empty((size, size), np.float32, order="F")
    for start in range(0, size, BLOCK):
        gram[:, start : start + BLOCK] = (columns.T @ columns[:, start : start + BLOCK]).toarray()
    gram[np.diag_indices(size)] += RIDGE_PENALTY
    factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    one_hot = sparse.csr_array((np.ones(len(labels), np.float32), (np.arange(len(labels)), labels)))
    weights = linalg.cho_solve(factor, (columns.T @ one_hot).toarray("F"), overwrite_b=True, check_finite=False)
    del gram, factor
    weights, losses, right = np.ascontiguousarray(weights), np.zeros(len(SCALES)), 0
    for start in range(0, len(targets), BLOCK):
        scores, wanted = held_out[start : start + BLOCK] @ weights, targets[start : start + BLOCK]
        right += int((scores.argmax(1) == wanted).sum())
        scores -= scores[np.arange(len(wanted)), wanted, None]
        losses += [special.logsumexp(scale * scores, axis=1).sum() for scale in SCALES]
    return float(losses.min() / len(targets)), right / len(targets)
