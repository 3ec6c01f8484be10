"""A TF-IDF logistic regression on the study's own split: the score that a network has to beat to be worth its cost."""

import time
import warnings

import numpy as np

from tune_ssl.corpus.corpus import Corpus
from tune_ssl.hashing import digest
from tune_ssl.training.record import Epoch, History
from tune_ssl.trial.cache import Entry, StageCache

VERSION = 1
INVERSE_PENALTY = 30
MAX_FEATURES = 20_000


def reference_scores(corpus: Corpus, cache: StageCache) -> dict[str, float]:
    key = digest("tf-idf", VERSION, corpus.fingerprints["train"], corpus.fingerprints["validation"])
    entry = cache.read(key)
    if entry is None:
        cache.write(key, entry := _fit(corpus))
    (scores,) = entry.history.epochs
    return {"loss": scores.validation_loss, "accuracy": scores.validation_accuracy, "seconds": entry.history.seconds}


def _fit(corpus: Corpus) -> Entry:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score, log_loss
    from sklearn.pipeline import make_pipeline

    started = time.thread_time()
    # Letter n-grams need no word boundaries, so they serve any language.
    features = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), max_features=MAX_FEATURES, sublinear_tf=True, dtype=np.float32
    )
    model = make_pipeline(features, LogisticRegression(C=INVERSE_PENALTY, solver="newton-cg"))
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        model.fit(corpus.train.texts, corpus.train.labels)
    probabilities, labels = model.predict_proba(corpus.validation.texts), corpus.validation.labels
    loss = log_loss(labels, probabilities, labels=model.classes_)
    accuracy = accuracy_score(labels, model.classes_[probabilities.argmax(1)])
    history = History([Epoch(float("nan"), float(loss), float(accuracy))], time.thread_time() - started)
    return Entry(history, model[-1].coef_.size)
