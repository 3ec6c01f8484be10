"""A TF-IDF logistic regression on the study's own split: the score that a network has to beat to be worth its cost."""

import statistics
import time
from typing import Any

import numpy as np

from tune_ssl.corpus.corpus import LabeledTexts
from tune_ssl.hashing import digest
from tune_ssl.stages.cache import StageCache, StageResult
from tune_ssl.training.config import Epoch, History

VERSION = 1
INVERSE_PENALTY = 30
MAX_FEATURES = 8000
MOST_LBFGS_CLASSES, MOST_LBFGS_SCORES = 400, 50_000_000
"""L-BFGS keeps 25 copies of the weights, and several of every row's score for every class."""
SGD_EPOCHS, SGD_RATE, SGD_BATCH, SMALLEST_ERROR = 5, 5.0, 32, 1e-3
UNSPACED_RUN = 12
"""Text with longer runs between its spaces is in a script such as Chinese, where one or two signs are a word."""


def reference_scores(train: LabeledTexts, validation: LabeledTexts, cache: StageCache) -> dict[str, float]:
    classes = len(set(train.labels))
    is_small = classes <= MOST_LBFGS_CLASSES and classes * len(train) <= MOST_LBFGS_SCORES
    name, fit = ("tf-idf", _by_lbfgs) if is_small else ("tf-idf by sgd", _by_sgd)
    key = digest(name, VERSION, train.texts, train.labels, validation.texts, validation.labels)
    if (result := cache.read(key)) is None:
        started, (features, held_out) = time.thread_time(), _features(train.texts, validation.texts)
        numbers = {label: number for number, label in enumerate(sorted(set(train.labels)))}
        labels, targets = (np.array([numbers[label] for label in part.labels]) for part in (train, validation))
        history = History(
            [Epoch(float("nan"), *fit(features, labels, held_out, targets))], time.thread_time() - started
        )
        cache.write(key, result := StageResult(history, classes * features.shape[1]))
    ((_, loss, accuracy),) = result.history.epochs
    return {"loss": loss, "accuracy": accuracy, "seconds": result.history.seconds}


def _features(train: list[str], validation: list[str]) -> tuple[Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    unspaced = statistics.fmean(len(text) / (1 + text.count(" ")) for text in train) > UNSPACED_RUN
    sizes = (1, 2) if unspaced else (3, 4)
    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=sizes, max_features=MAX_FEATURES, sublinear_tf=True, dtype=np.float32
    )
    return vectorizer.fit_transform(train), vectorizer.transform(validation)


def _by_lbfgs(features: Any, labels: np.ndarray, held_out: Any, targets: np.ndarray) -> tuple[float, float]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    model = LogisticRegression(C=INVERSE_PENALTY, max_iter=200).fit(features, labels)
    probabilities = model.predict_proba(held_out)
    loss = log_loss(targets, probabilities, labels=model.classes_)
    return float(loss), float((probabilities.argmax(1) == targets).mean())


def _by_sgd(features: Any, labels: np.ndarray, held_out: Any, targets: np.ndarray) -> tuple[float, float]:
    """Fit with one copy of the weights. Stopping after a few epochs stands in for the penalty."""
    from scipy import sparse, special

    weights, rng = np.zeros((features.shape[1], labels.max() + 1), np.float32), np.random.RandomState(0)
    order = np.concatenate([rng.permutation(len(labels)) for _ in range(SGD_EPOCHS)])
    for start in range(0, len(order), SGD_BATCH):
        batch = features[rows := order[start : start + SGD_BATCH]]
        errors = special.softmax(batch @ weights, axis=1)
        errors[np.arange(len(rows)), labels[rows]] -= 1
        # Of thousands of classes, nearly all are too unlikely for a text to be worth a change.
        gradient = (sparse.csr_array(errors.T * (abs(errors.T) > SMALLEST_ERROR)) @ batch).tocoo()
        weights[gradient.col, gradient.row] -= SGD_RATE * (1 - start / len(order)) * gradient.data
    loss, right = 0.0, 0
    for start in range(0, len(targets), SGD_BATCH):
        scores, wanted = held_out[start : start + SGD_BATCH] @ weights, targets[start : start + SGD_BATCH]
        loss -= float(special.log_softmax(scores, axis=1)[np.arange(len(wanted)), wanted].sum())
        right += int((scores.argmax(1) == wanted).sum())
    return loss / len(targets), right / len(targets)
