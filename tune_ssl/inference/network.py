"""An exported network with its tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch

from tune_ssl.corpus.examples import Examples, padded
from tune_ssl.corpus.tokenizing import SPECIAL_TOKENS, plain_tokenizer, well_formed
from tune_ssl.hashing import digest
from tune_ssl.imported.architecture import without_initial_values
from tune_ssl.imported.code import Code
from tune_ssl.inference.model import Model, ModelConfig
from tune_ssl.inference.own_encoder import SOURCE_FILE, archived
from tune_ssl.models.classifier import Classifier
from tune_ssl.stages.stage import Network
from tune_ssl.stages.tasks import build_encoder
from tune_ssl.training.hardware import detect
from tune_ssl.training.loaders import features_of

CHARACTERS_A_TOKEN = 100
"""So many nearly always hold twice the tokens that are read. The rest of a huge text is then not even tokenized."""


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(ModelConfig):
    network: Network
    vocabulary_size: int
    width: int
    max_length: int
    precision: str


class NetworkModel(Model):
    config: NetworkConfig
    remembered: dict[str, torch.Tensor] | None = None
    """If given, features by their texts' hash, shared with other classifiers on the same encoder."""

    def __init__(self, config: NetworkConfig, tokenizer: str, weights: bytes, own: Code | None):
        super().__init__(config, tokenizer, weights)
        self._own = own
        with torch.random.fork_rng(devices=[]), without_initial_values(bool(config.network.architecture)):
            encoder = build_encoder(config.network, config.vocabulary_size, config.width, own)
            self.classifier = Classifier(encoder, len(config.labels)).eval()
        self.classifier.load_state_dict(safetensors.torch.load(weights))
        self.tokens_read = config.max_length if encoder.reads_any_length else config.width
        self.tokenizer = plain_tokenizer(tokenizer)
        self._first_number = len(SPECIAL_TOKENS) if config.network.architecture else 0
        hardware = detect()
        self._device, self._bf16 = torch.device(hardware.device), hardware.precision == config.precision == "bf16"

    def files(self) -> dict[str, bytes]:
        return ({SOURCE_FILE: archived(self._own)} if self._own else {}) | super().files()

    def _token_numbers(self, texts: Sequence[str]) -> list[list[int]]:
        most, cut = self.tokens_read, self.tokens_read * CHARACTERS_A_TOKEN
        starts = self.tokenizer.encode_batch_fast([well_formed(text[:cut]) for text in texts], add_special_tokens=False)
        encodings = (
            self.tokenizer.encode(well_formed(text), add_special_tokens=False)
            if len(text) > cut and len(start) < 2 * most
            else start
            for text, start in zip(texts, starts, strict=True)
        )
        rows = [each.ids[:most] for each in encodings]
        return [[self._first_number + number for number in row] for row in rows] if self._first_number else rows

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        return self._logits(texts, self._bf16).numpy() if texts else np.empty((0, len(self.labels)), np.float32)

    def exact_logits(self, texts: Sequence[str]) -> torch.Tensor:
        """In fp32, whatever the model was trained in."""
        return self._logits(texts, False)

    @torch.no_grad()
    def _logits(self, texts: Sequence[str], in_bf16: bool) -> torch.Tensor:
        classifier, key = self.classifier.to(self._device), "" if self.remembered is None else digest(texts)
        known = {} if self.remembered is None else self.remembered
        if key not in known:
            with torch.autocast(self._device.type, torch.bfloat16, in_bf16):
                examples = Examples.unlabeled(padded(self._token_numbers(texts)))
                known[key] = features_of(classifier.encoder, examples, self._device)
        return classifier.output(known[key]).cpu()
