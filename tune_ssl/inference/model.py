"""A classifier with its tokenizer and labels."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from tune_ssl.corpus.examples import Examples, padded
from tune_ssl.corpus.tokenizing import SPECIAL_TOKENS, plain_tokenizer, well_formed
from tune_ssl.errors import InputError
from tune_ssl.imported.code import Code
from tune_ssl.inference.own_encoder import SOURCE_FILE, archived, encoder_for
from tune_ssl.models.classifier import Classifier
from tune_ssl.paths import local_path
from tune_ssl.stages.stage import Network
from tune_ssl.stages.tasks import build_encoder
from tune_ssl.tables.columns import joined, text_columns
from tune_ssl.tables.formats import as_text
from tune_ssl.tables.table import Table
from tune_ssl.training.hardware import detect
from tune_ssl.training.loaders import BatchLoader

FORMAT = 3
CONFIG_FILE, WEIGHTS_FILE, TOKENIZER_FILE = "config.json", "model.safetensors", "tokenizer.json"
CHUNK_TEXTS, BATCH_TEXTS = 8192, 512
CHARACTERS_A_TOKEN = 100
"""So many nearly always hold twice the tokens that are read. The rest of a huge text is then not even tokenized."""


@dataclass(frozen=True)
class ModelConfig:
    network: Network
    labels: list[str]
    vocabulary_size: int
    width: int
    max_length: int
    precision: str
    text_columns: list[str] = field(default_factory=list)
    """Those that the user chose of the labeled table."""


class Model:
    def __init__(self, config: ModelConfig, tokenizer: str, weights: bytes, own: Code | None):
        self.config, self._tokenizer_json, self._weights, self._own = config, tokenizer, weights, own
        with torch.random.fork_rng(devices=[]):
            encoder = build_encoder(config.network, config.vocabulary_size, config.width, own)
            self._classifier = Classifier(encoder, len(config.labels)).eval()
        self._classifier.load_state_dict(safetensors.torch.load(weights))
        self.tokens_read = config.max_length if encoder.reads_any_length else config.width
        self._tokenizer = plain_tokenizer(tokenizer)
        self._first_number = len(SPECIAL_TOKENS) if config.network.architecture else 0
        hardware = detect()
        self._device, self._bf16 = torch.device(hardware.device), hardware.precision == config.precision == "bf16"
        self._classifier.to(self._device)

    @property
    def labels(self) -> list[str]:
        return self.config.labels

    def files(self) -> dict[str, bytes]:
        """The config comes last, since it marks a folder as a model."""
        files = {WEIGHTS_FILE: self._weights, TOKENIZER_FILE: self._tokenizer_json.encode()}
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        config = json.dumps({"tune_ssl_format": FORMAT, **asdict(self.config), "sha256": checksums}, indent=2)
        return ({SOURCE_FILE: archived(self._own)} if self._own else {}) | files | {CONFIG_FILE: config.encode()}

    def predict(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row for each text, in order: the likeliest `label` and its `probability`. A blank text has neither.

        The result has a Series' own index, so that it can be assigned to that Series' table.
        """
        tables = [table for _, table in self.predict_chunks(texts)] or [pd.DataFrame({"label": [], "probability": []})]
        return _indexed_like(texts, pd.concat(tables, ignore_index=True))

    def predict_chunks(self, texts: str | Iterable[str]) -> Iterator[tuple[list[str], pd.DataFrame]]:
        """As `predict`, some thousand texts at a time."""
        remaining = self._each_text(texts)
        while chunk := list(itertools.islice(remaining, CHUNK_TEXTS)):
            scores = self.log_probabilities(chunk)
            labels = pd.array(self.labels, "string")[scores.argmax(1)]
            table = pd.DataFrame({"label": labels, "probability": np.exp(scores.max(1).astype(float))})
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

    def _token_numbers(self, texts: Sequence[str]) -> list[list[int]]:
        most, cut = self.tokens_read, self.tokens_read * CHARACTERS_A_TOKEN
        starts = self._tokenizer.encode_batch_fast(
            [well_formed(text[:cut]) for text in texts], add_special_tokens=False
        )
        encodings = (
            self._tokenizer.encode(well_formed(text), add_special_tokens=False)
            if len(text) > cut and len(start) < 2 * most
            else start
            for text, start in zip(texts, starts, strict=True)
        )
        rows = [each.ids[:most] for each in encodings]
        return [[self._first_number + number for number in row] for row in rows] if self._first_number else rows

    @torch.no_grad()
    def log_probabilities(self, texts: Sequence[str]) -> np.ndarray:
        scores = torch.empty(len(texts), len(self.labels), device=self._device)
        if texts:
            examples = Examples.unlabeled(padded(self._token_numbers(texts)))
            loader = BatchLoader(examples, BATCH_TEXTS, self._device)
            loader.begin(np.argsort(examples.lengths, kind="stable"), seed=0)
            for _ in range(loader.steps):
                batch, served, _ = loader.next_batch()
                with torch.autocast(self._device.type, torch.bfloat16, self._bf16):
                    scores[served] = self._classifier.logits(batch).log_softmax(1)
        return scores.cpu().numpy()

    def score(self, texts: Sequence[str], labels: Sequence[str]) -> tuple[float, float]:
        """The mean cross-entropy and the accuracy."""
        numbers = {label: number for number, label in enumerate(self.labels)}
        scores, targets = self.log_probabilities(texts), np.array([numbers[label] for label in labels])
        return -float(scores[np.arange(len(targets)), targets].mean(dtype=float)), float(
            (scores.argmax(1) == targets).mean()
        )


def _indexed_like(texts: object, table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(texts.index) if isinstance(texts, pd.Series | pd.DataFrame) else table


def load(path: str | Path, *, trust_code: str | Sequence[str] = ()) -> Model:
    """Open a folder that `export` wrote. Nothing in it is unpickled or run.

    A model with an encoder of someone's own needs that class named in `trust_code`, as `module:Class`.
    """
    folder = local_path(path)
    if not is_model(folder):
        raise InputError(f"{folder} is not a model. `tune-ssl export STUDY {folder}` writes one.")
    try:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        if (version := config.pop("tune_ssl_format")) > FORMAT:
            raise InputError(f"{folder} has format {version}, and this release reads up to {FORMAT}. Upgrade tune-ssl.")
        files = {name: (folder / name).read_bytes() for name in (TOKENIZER_FILE, WEIGHTS_FILE)}
        for name, checksum in config.pop("sha256", {}).items():
            if hashlib.sha256(files[name]).hexdigest() != checksum:
                raise ValueError(f"{name} doesn't have the checksum that {CONFIG_FILE} gives it")
        config = ModelConfig(**config | {"network": Network(**config["network"])})
        own = encoder_for(config.network, folder, trust_code)
        return Model(config, files[TOKENIZER_FILE].decode(), files[WEIGHTS_FILE], own)
    except InputError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise InputError(
            f"The model in {folder} is damaged ({str(error).splitlines()[0]}). Export it again."
        ) from error


def is_model(folder: Path) -> bool:
    return (folder / CONFIG_FILE).is_file() and b'"tune_ssl_format"' in (folder / CONFIG_FILE).read_bytes()
