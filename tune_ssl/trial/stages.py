"""The three stages as plain descriptions.

Training sees a `Stage` and never the settings, and the cache key is a hash of the whole `Stage`. So nothing can
reach a result without reaching its key.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

from tune_ssl.catalog import PUBLISHED, PretextOptions, family_of, method_of
from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.corpus.examples import Examples, Split
from tune_ssl.hashing import digest
from tune_ssl.imported.parts import Parts, fingerprint_of
from tune_ssl.training.record import Hardware, Schedule

CODE_VERSION = 1
"""Raise this with any change that alters a stage's result by more than rounding. It retires the cached stages."""
PUBLISHED_CODE_VERSION = 1
"""Added for published networks, so that a change to them alone leaves other studies open to more seeds."""

VALIDATION_COST = 1 / 3
"""A validation example has no backward pass."""
VALIDATION_TOKENS, VALIDATION_SCORES = 2**14, 2**27
WORD_PAIR_WORK = 300
"""For each token and entry of its vector, in a pretext that runs no encoder."""
LEAST_BF16_WORK = 1e8
"""Of a step on a CPU. In a smaller one, casting and compiling a kernel for each shape cost more than bf16 saves."""
USUAL_PACE = {"cuda": (5e-4, 5e12), "bf16": (3e-3, 5e10), "fp32": (3e-3, 1.5e10)}
"""The seconds that any step takes, and the work of a second: on a GPU, and on a core in each precision."""


def code_version(model: str) -> int:
    return CODE_VERSION + (PUBLISHED_CODE_VERSION if model == PUBLISHED else 0)


@dataclass(frozen=True)
class Network:
    model: str
    embedding_size: int
    hidden_size: int
    dropout: float
    layers: int = 1
    architecture: str | None = None
    """Of a published network."""
    code: str | None = None
    """The fingerprint of a user's own class."""

    @property
    def work(self) -> int:
        return family_of(self.model).work(self.embedding_size, self.hidden_size, self.layers)


def _described(value: Any) -> Any:
    """Without the fields that have their default, so that adding a field retires no cached stage."""
    if not is_dataclass(value):
        return value
    own = {each: getattr(value, each.name) for each in fields(value)}
    return {each.name: _described(inner) for each, inner in own.items() if inner != each.default}


@dataclass(frozen=True)
class Stage:
    network: Network
    schedule: Schedule
    data: str
    """The fingerprint of the examples and their vocabulary."""
    hardware: Hardware
    pretext: PretextOptions | None = None
    start: "Stage | None" = None
    """The pretraining whose encoder a fine-tune starts from."""
    weights: str | None = None
    """The fingerprint of published weights or word vectors that it starts from."""

    @cached_property
    def key(self) -> str:
        return digest(code_version(self.network.model), _described(self))

    @property
    def checkpoint_key(self) -> str:
        """A short run is the start of a longer one, so they share their checkpoint."""
        return replace(self, schedule=replace(self.schedule, epochs=self.schedule.horizon)).key

    @property
    def name(self) -> str:
        schedule = self.schedule
        in_layers = schedule.freeze or schedule.unfreeze_every or schedule.layer_lr_decay != 1
        return "pretrain" if self.pretext else "finetune" if self.start or self.weights or in_layers else "supervised"

    def split_of(self, dataset: Dataset) -> Split:
        return dataset.unlabeled if self.pretext else dataset.labeled

    @property
    def likely_epochs(self) -> tuple[float, float, float]:
        """The fewest, a guess, and the most. A best epoch is about as likely from 10 to 20 as from 100 to 200."""
        most, patience = self.schedule.epochs, self.schedule.patience
        if not patience:
            return most, most, most
        return min(most, patience + 10), min(most, patience + math.sqrt(10 * most)), most

    def _outputs(self, dataset: Dataset, examples: Examples) -> float:
        """The scores that it computes for one example."""
        if not self.pretext:
            return len(dataset.classes)
        return method_of(self.pretext.name).predicted(self.pretext, examples.words / len(examples)) * len(
            dataset.vocabulary
        )

    def steps(self, dataset: Dataset) -> int:
        return -(-len(self.split_of(dataset).train) // self.schedule.batch_size)

    def sized_to(self, dataset: Dataset) -> "Stage":
        small = self.hardware.device == "cpu" and self.epoch_work(dataset) < LEAST_BF16_WORK * self.steps(dataset)
        hardware = replace(self.hardware, precision="fp32") if small else self.hardware
        return replace(self._validating_in_memory(dataset), hardware=hardware)

    def _validating_in_memory(self, dataset: Dataset) -> "Stage":
        """With smaller validation batches where rows are long or have many scores, down to the training size."""
        examples, schedule = self.split_of(dataset).validation, self.schedule
        rows = min(
            VALIDATION_TOKENS * len(examples) / examples.words,
            VALIDATION_SCORES / (self._outputs(dataset, examples) or 1),
        )
        size = min(schedule.validation_batch_size, max(schedule.batch_size, int(rows)))
        return replace(self, schedule=replace(schedule, validation_batch_size=size))

    def weight_bytes(self, dataset: Dataset) -> int:
        """A guess at the bytes of the weights, their gradients and Adam's two moments."""
        network, split = self.network, self.split_of(dataset)
        words = len(dataset.vocabulary if self.pretext or network.architecture else dataset.labeled_words)
        by_position = dataset.width * network.embedding_size * (network.model == "feedforward")
        # At most so many heads have weights of their own.
        heads = min(self._outputs(dataset, split.train), 10 * words + len(dataset.classes))
        dense = 0 if network.model == "bag" else network.hidden_size
        return int(
            16 * (words * network.embedding_size + network.work + (by_position + heads + dense) * network.hidden_size)
        )

    def memory(self, dataset: Dataset) -> int:
        """A guess at all the bytes that training needs."""
        network, split = self.network, self.split_of(dataset)
        outputs, length = self._outputs(dataset, split.train), split.train.words / len(split.train)
        runs_layers = network.model != "bag" and (not self.pretext or method_of(self.pretext.name).runs_encoder)
        by_token = runs_layers and network.model != "feedforward"
        states = length * (6 * network.embedding_size + 24 * network.hidden_size * network.layers * by_token)
        validated = min(self.schedule.validation_batch_size, len(split.validation))
        rows = max(min(self.schedule.batch_size, len(split.train)), VALIDATION_COST * validated)
        return int(1.25 * self.weight_bytes(dataset) + 4 * rows * (3 * outputs + states) + 8 * split.train.tokens.size)

    def epoch_work(self, dataset: Dataset) -> float:
        """Rough multiply-adds in the forward passes of one epoch."""
        network, split = self.network, self.split_of(dataset)
        runs_encoder = not self.pretext or method_of(self.pretext.name).runs_encoder
        per_token = network.work if runs_encoder else WORD_PAIR_WORK * network.embedding_size
        train, validation = (
            part.words * per_token + len(part) * self._outputs(dataset, part) * network.hidden_size
            for part in (split.train, split.validation)
        )
        return train + VALIDATION_COST * validation

    def usual_epoch_seconds(self, dataset: Dataset) -> float:
        """A guess, for a stage that is not timed."""
        overhead, rate = USUAL_PACE.get(self.hardware.device) or USUAL_PACE[self.hardware.precision]
        return overhead * self.steps(dataset) + self.epoch_work(dataset) / rate


@dataclass(frozen=True)
class Pair:
    """A trial's stages. Where the SSL arm has nothing of its own, the fine-tune is the supervised stage itself."""

    supervised: Stage
    pretrain: Stage | None
    finetune: Stage

    def __iter__(self) -> Iterator[Stage]:
        return iter(dict.fromkeys(filter(None, (self.supervised, self.pretrain, self.finetune))))


def network_of(settings: Settings, parts: Parts) -> Network:
    if known := parts.architecture:
        return Network(PUBLISHED, known.hidden_size, known.hidden_size, settings.dropout, known.layers, str(known))
    hidden, layers = (
        (settings.embedding_size, 1) if settings.model == "bag" else (settings.hidden_size, settings.layers)
    )
    sizes = settings.embedding_size, hidden, settings.dropout, layers
    return Network(settings.model, *sizes, code=fingerprint_of(parts.encoder))


def pretext_of(settings: Settings, parts: Parts) -> PretextOptions:
    values = {name: getattr(settings, name) for name in method_of(settings.pretext).settings}
    values |= {"masked_tokens": None} if settings.mask_rate and settings.pretext == "masked" else {}
    return PretextOptions(settings.pretext, **values, code=fingerprint_of(parts.pretext))


def pair_of(settings: Settings, dataset: Dataset, hardware: Hardware, keep_classifiers: bool = False) -> Pair:
    network, weights = network_of(settings, dataset.parts), fingerprint_of(dataset.parts.weights)
    shared = Schedule(
        settings.lr, settings.batch_size, settings.epochs, settings.patience, settings.validation_score, settings.seed
    )
    labeled = replace(shared, keep_best_weights=keep_classifiers)
    supervised = Stage(network, labeled, dataset.labeled.fingerprint, hardware).sized_to(dataset)
    by_layer = {name: getattr(settings, name) for name in ("freeze", "unfreeze_every", "layer_lr_decay")}
    finetune = replace(supervised, schedule=replace(supervised.schedule, **by_layer))
    if not settings.pretrains:
        return Pair(supervised, None, replace(finetune, weights=weights))

    # The pretext's validation loss is a poor guide to the fine-tune, so it ends pretraining only on request.
    own, keep_best = settings.resolved(), settings.pretrain_weights == "best"
    unlabeled = replace(
        shared,
        lr=own["pretrain_lr"],
        batch_size=own["pretrain_batch_size"],
        epochs=own["pretrain_epochs"],
        patience=settings.patience if keep_best else None,
        keep_best_weights=keep_best,
        fixed_validation_noise=settings.pretext_split == "documents",
    )
    pretext = pretext_of(settings, dataset.parts)
    if not method_of(pretext.name).runs_encoder:
        network = replace(network, dropout=0.0)
    pretrain = Stage(network, unlabeled, dataset.unlabeled.fingerprint, hardware, pretext, weights=weights)
    pretrain = pretrain.sized_to(dataset)
    return Pair(supervised, pretrain, replace(finetune, start=pretrain))
