"""An exported TF-IDF logistic regression. It needs no torch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from tune_ssl.corpus.corpus import Corpus
from tune_ssl.inference.model import Model, ModelConfig
from tune_ssl.stages import tfidf


@dataclass(frozen=True, kw_only=True)
class TfidfConfig(ModelConfig):
    ngram_sizes: Sequence[int]


class TfidfModel(Model):
    """Its tokenizer file is the list of its n-grams."""

    def __init__(self, config: TfidfConfig, tokenizer: str, weights: bytes):
        super().__init__(config, tokenizer, weights)
        self._counter = tfidf.ngram_counter(config.ngram_sizes, ngrams := json.loads(tokenizer))
        self._regression = tfidf.Regression(np.arange(len(ngrams)), **safetensors.numpy.load(weights))

    @classmethod
    def fit(cls, corpus: Corpus, budget: int | None, class_weight: str | None, inverse_penalty: float) -> "TfidfModel":
        train, sizes = corpus.train.limited(budget), tfidf.ngram_sizes(corpus.train.texts)
        counts = (counter := tfidf.ngram_counter(sizes)).fit_transform(train.texts)
        (fitted,) = tfidf.fit(counts, corpus.class_numbers(train), class_weight, [inverse_penalty])
        ngrams = json.dumps(counter.get_feature_names_out()[fitted.columns].tolist())
        weights = safetensors.numpy.save({"idf": fitted.idf, "weight": fitted.weight, "bias": fitted.bias})
        return cls(
            TfidfConfig(labels=corpus.classes, text_columns=corpus.text_columns, ngram_sizes=sizes), ngrams, weights
        )

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        return self._regression.logits(self._counter.transform(texts)) if texts else np.empty((0, len(self.labels)))
