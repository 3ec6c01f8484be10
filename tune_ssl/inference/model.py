"""What every exported classifier can do: label texts, and be scored on labeled ones."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from tune_ssl.errors import InputError
from tune_ssl.inference.evaluation import evaluation
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.tables.columns import joined, text_columns
from tune_ssl.tables.formats import as_text
from tune_ssl.tables.table import Table

FORMAT = 4
CONFIG_FILE, WEIGHTS_FILE, TOKENIZER_FILE = "config.json", "model.safetensors", "tokenizer.json"
CHUNK_TEXTS = 8192


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    labels: list[str]
    text_columns: list[str] = field(default_factory=list)
    """Those that the user chose of the labeled table."""
    temperature: float = 1.0
    """Logits are divided by it, which calibrates the probabilities and changes no label."""


class Model:
    """A subclass gives the logits."""

    def __init__(self, config: ModelConfig, tokenizer: str, weights: bytes):
        self.config, self._tokenizer_json, self._weights = config, tokenizer, weights

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        raise NotImplementedError

    def log_probabilities(self, texts: Sequence[str]) -> np.ndarray:
        return log_softmax(self.logits(texts) / self.config.temperature, axis=1)

    @property
    def labels(self) -> list[str]:
        return self.config.labels

    def files(self) -> dict[str, bytes]:
        """The config comes last, since it marks a folder as a model."""
        files = {WEIGHTS_FILE: self._weights, TOKENIZER_FILE: self._tokenizer_json.encode()}
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        config = json.dumps({"tune_ssl_format": FORMAT, **asdict(self.config), "sha256": checksums}, indent=2)
        return files | {CONFIG_FILE: config.encode()}

    def predict(self, texts: str | Iterable[str], *, min_probability: float = 0) -> pd.DataFrame:
        """A row for each text, in order: the likeliest `label` and its `probability`. A blank text has neither.

        Below `min_probability`, a text gets no label. The result has a Series' own index, so that it can be
        assigned to that Series' table.
        """
        tables = [table for _, table in self.predict_chunks(texts, min_probability)]
        tables = tables or [pd.DataFrame({"label": [], "probability": []})]
        return _indexed_like(texts, pd.concat(tables, ignore_index=True))

    def predict_chunks(
        self, texts: str | Iterable[str], min_probability: float = 0
    ) -> Iterator[tuple[list[str], pd.DataFrame]]:
        """As `predict`, some thousand texts at a time."""
        if not 0 <= min_probability <= 1:
            raise InputError(f"--min-probability takes a number from 0 to 1, such as 0.8, not {min_probability}.")
        remaining = self._each_text(texts)
        while chunk := list(itertools.islice(remaining, CHUNK_TEXTS)):
            scores = self.log_probabilities(chunk)
            labels = pd.array(self.labels, "string")[scores.argmax(1)]
            table = pd.DataFrame({"label": labels, "probability": np.exp(scores.max(1).astype(float))})
            table["label"] = table.label.mask(table.probability < min_probability)
            yield chunk, table.where(pd.Series([bool(text.strip()) for text in chunk]))

    def probabilities(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row for each text, and a column for each label."""
        scores = self.log_probabilities(list(self._each_text(texts)))
        return _indexed_like(texts, pd.DataFrame(np.exp(scores.astype(float)), columns=self.labels))

    def _each_text(self, texts: str | Iterable[str]) -> Iterator[str]:
        if not isinstance(texts, pd.DataFrame):
            return map(as_text, [texts] if isinstance(texts, str) else texts)
        if len(names := self.config.text_columns) < 2:
            raise InputError("A model takes texts, not a whole table. Pass its column, such as table['text'].")
        return map(joined, Table(texts, text_columns(names), "the table"))

    def evaluate(self, texts: Iterable[str], labels: Iterable[Any]) -> dict[str, Any]:
        """Its scores on labeled texts that it was not trained on, with 95% intervals, as plain JSON values."""
        texts, labels = list(self._each_text(texts)), [as_text(label).strip() for label in labels]
        if len(texts) != len(labels):
            raise InputError(f"There are {len(texts):,} texts and {len(labels):,} labels. Give a label for each text.")
        return evaluation(texts, labels, self.labels, self.predictions)

    def predictions(self, texts: Sequence[str], label: np.ndarray) -> Predictions:
        """For texts and their classes' numbers."""
        chunks = (slice(start, start + CHUNK_TEXTS) for start in range(0, len(texts), CHUNK_TEXTS))
        made = [Predictions.of(label[rows], self.log_probabilities(texts[rows])) for rows in chunks]
        parts = zip(*((each.predicted, each.loss, each.probability) for each in made), strict=True)
        predicted, loss, probability = map(np.concatenate, parts)
        return Predictions(label, predicted, loss, probability)


def _indexed_like(texts: object, table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(texts.index) if isinstance(texts, pd.Series | pd.DataFrame) else table
