"""A TF-IDF logistic regression on the study's own split: the score that a network has to beat to be worth its cost."""

import statistics
import time

import numpy as np

from tune_ssl.corpus.corpus import LabeledTexts
from tune_ssl.hashing import digest
from tune_ssl.training.record import Epoch, History
from tune_ssl.trial.cache import Entry, StageCache

VERSION = 1
INVERSE_PENALTY = 30
MAX_FEATURES = 8000
UNSPACED_RUN = 12
"""Text with longer runs between its spaces is in a script such as Chinese, where one or two signs are a word."""


def reference_scores(train: LabeledTexts, validation: LabeledTexts, cache: StageCache) -> dict[str, float]:
    key = digest("tf-idf", VERSION, train.texts, train.labels, validation.texts, validation.labels)
    entry = cache.read(key)
    if entry is None:
        cache.write(key, entry := _fit(train, validation))
    (scores,) = entry.history.epochs
    return {"loss": scores.validation_loss, "accuracy": scores.validation_accuracy, "seconds": entry.history.seconds}


def _fit(train: LabeledTexts, validation: LabeledTexts) -> Entry:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score, log_loss
    from sklearn.pipeline import make_pipeline

    started = time.thread_time()
    unspaced = statistics.fmean(len(text) / (1 + text.count(" ")) for text in train.texts) > UNSPACED_RUN
    sizes = (1, 2) if unspaced else (3, 4)
    features = TfidfVectorizer(
        analyzer="char_wb", ngram_range=sizes, max_features=MAX_FEATURES, sublinear_tf=True, dtype=np.float32
    )
    model = make_pipeline(features, LogisticRegression(C=INVERSE_PENALTY, max_iter=200))
    model.fit(train.texts, train.labels)
    probabilities, labels = model.predict_proba(validation.texts), validation.labels
    loss = log_loss(labels, probabilities, labels=model.classes_)
    accuracy = accuracy_score(labels, model.classes_[probabilities.argmax(1)])
    history = History([Epoch(float("nan"), float(loss), float(accuracy))], time.thread_time() - started)
    return Entry(history, model[-1].coef_.size)
