"""TF-IDF on the study's own folds and labels: the score that a network has to beat to be worth its cost."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import safetensors.numpy

from tune_ssl.corpus.corpus import Corpus
from tune_ssl.hashing import digest
from tune_ssl.scoring.predictions import Predictions, reduced
from tune_ssl.stages import tfidf
from tune_ssl.stages.cache import StageCache, StageResult
from tune_ssl.stages.stage import PREDICTIONS
from tune_ssl.training.config import History

VERSION = 4
SCORED_AT_ONCE = 1024


def reference_predictions(
    corpus: Corpus, budget: int | None, class_weight: str | None, cache: StageCache
) -> Iterator[tuple[float, Predictions, float]]:
    """For each inverse penalty, its predictions for the validation texts, and its share of the seconds."""
    rows = corpus.train.rows_within(budget)
    penalties = tfidf.penalties_for(len(rows), len(corpus.classes))
    labeled = [corpus.fingerprints[split]["hash"] for split in ("train", "validation")]
    key = digest("tf-idf", VERSION, labeled, min(budget or corpus.largest_class, corpus.largest_class), class_weight)
    if (result := cache.read(key, [PREDICTIONS])) is None:
        started = time.thread_time()
        arrays = safetensors.numpy.save(_fit_and_score(corpus, budget, class_weight, penalties))
        cache.write(key, result := StageResult(History([], time.thread_time() - started), 0, {PREDICTIONS: arrays}))
    stored, label = safetensors.numpy.load(result.artifacts[PREDICTIONS]), corpus.class_numbers(corpus.validation)
    for number, inverse_penalty in enumerate(penalties):
        predicted, loss, likeliest = (stored[f"{number}.{part}"] for part in range(3))
        made = Predictions.calibrated(label, predicted, loss, likeliest, len(corpus.classes))
        yield inverse_penalty, made, result.history.seconds / len(penalties)


def _fit_and_score(
    corpus: Corpus, budget: int | None, class_weight: str | None, penalties: Sequence[float]
) -> dict[str, np.ndarray]:
    from scipy.special import log_softmax

    # Each text is counted once, and a fold's regression reads only the n-grams of its own training texts.
    folds = [(fold.train.limited(budget), fold.validation) for fold in corpus.folds]
    texts = list(dict.fromkeys(text for fold in folds for part in fold for text in part.texts))
    counts = tfidf.ngram_counter(tfidf.ngram_sizes(corpus.train.texts)).fit_transform(texts)
    places, parts = {text: place for place, text in enumerate(texts)}, defaultdict[str, list[np.ndarray]](list)

    def counts_of(texts: list[str]) -> Any:
        return counts[[places[text] for text in texts]]

    for train, scored in folds:
        regressions = tfidf.fit(counts_of(train.texts), corpus.class_numbers(train), class_weight, penalties)
        label = corpus.class_numbers(scored)
        for number, regression in enumerate(regressions):
            for rows in (slice(start, start + SCORED_AT_ONCE) for start in range(0, len(scored), SCORED_AT_ONCE)):
                scores = log_softmax(regression.logits(counts_of(scored.texts[rows])), axis=1)
                for part, array in enumerate(reduced(label[rows], scores)):
                    parts[f"{number}.{part}"].append(array)
    return {name: np.ascontiguousarray(np.concatenate(arrays)) for name, arrays in parts.items()}
