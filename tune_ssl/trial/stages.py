"""The three stages as plain descriptions.

Training sees a `Stage` and never the settings, and the cache key is a hash of the whole `Stage`. So nothing can
reach a result without reaching its key.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from tune_ssl.catalog import MODELS
from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Dataset, Split
from tune_ssl.hashing import digest
from tune_ssl.training.record import Hardware, Schedule

CODE_VERSION = 1
"""Raise this with any change that alters a stage's result by more than rounding. It retires the cached stages."""

VALIDATION_COST = 1 / 3
"""A validation example has no backward pass."""


@dataclass(frozen=True)
class Network:
    model: str
    embedding_size: int
    hidden_size: int
    dropout: float


@dataclass(frozen=True)
class Pretext:
    name: str
    masked_tokens: int


@dataclass(frozen=True)
class Stage:
    network: Network
    schedule: Schedule
    data: str
    """The fingerprint of the examples and their vocabulary."""
    hardware: Hardware
    pretext: Pretext | None = None
    start: "Stage | None" = None
    """The pretraining whose encoder a fine-tune starts from."""

    @cached_property
    def key(self) -> str:
        return digest(CODE_VERSION, asdict(self))

    @property
    def checkpoint_key(self) -> str:
        """A short run is the start of a longer one, so they share their checkpoint."""
        return replace(self, schedule=replace(self.schedule, epochs=self.schedule.horizon)).key

    @property
    def name(self) -> str:
        return "pretrain" if self.pretext else "finetune" if self.start else "supervised"

    def split_of(self, dataset: Dataset) -> Split:
        return dataset.unlabeled if self.pretext else dataset.labeled

    @property
    def likely_epochs(self) -> tuple[int, int]:
        """The fewest and the most epochs to expect. In the thesis's runs, a best epoch came after 10 to 200."""
        schedule = self.schedule
        return min(schedule.epochs, schedule.patience + 10) if schedule.patience else schedule.epochs, schedule.epochs

    def memory(self, dataset: Dataset) -> int:
        """A generous guess at the bytes that training needs."""
        network, train, words = self.network, self.split_of(dataset).train, len(dataset.vocabulary)
        outputs = self.pretext.masked_tokens * words if self.pretext else len(dataset.classes)
        encoder = MODELS[network.model].work(network.embedding_size, network.hidden_size)
        by_position = dataset.width * network.embedding_size * network.hidden_size
        weights = 2 * words * network.embedding_size + max(encoder, by_position) + outputs * network.hidden_size
        per_row = 3 * outputs + train.words // len(train) * (4 * network.embedding_size + 30 * network.hidden_size)
        return 4 * (6 * weights + max(self.schedule.batch_size, 1024) * per_row) + 8 * train.tokens.size

    def epoch_work(self, dataset: Dataset) -> float:
        """Rough multiply-adds in the forward passes of one epoch."""
        network, split = self.network, self.split_of(dataset)
        per_token = MODELS[network.model].work(network.embedding_size, network.hidden_size)
        per_row = self.pretext.masked_tokens * len(dataset.vocabulary) if self.pretext else len(dataset.classes)
        train, validation = (
            part.words * per_token + len(part) * per_row * network.hidden_size
            for part in (split.train, split.validation)
        )
        return train + VALIDATION_COST * validation


@dataclass(frozen=True)
class Pair:
    """A trial's stages. Without pretraining, the fine-tune is the supervised stage itself."""

    supervised: Stage
    pretrain: Stage | None
    finetune: Stage

    def __iter__(self) -> Iterator[Stage]:
        return iter((self.supervised, self.pretrain, self.finetune) if self.pretrain else (self.supervised,))


def pair_of(settings: Settings, dataset: Dataset, hardware: Hardware, keep_classifiers: bool = False) -> Pair:
    network = Network(settings.model, settings.embedding_size, settings.hidden_size, settings.dropout)
    labeled = Schedule(
        settings.lr, settings.batch_size, settings.epochs, settings.patience, settings.validation_score, settings.seed
    )
    supervised = Stage(
        network, replace(labeled, keep_best_weights=keep_classifiers), dataset.labeled.fingerprint, hardware
    )
    own = settings.resolved()
    if own["pretrain_epochs"] == 0:
        return Pair(supervised, None, supervised)

    # The pretext's validation loss is a poor guide to the fine-tune, so it ends pretraining only on request.
    keep_best = settings.pretrain_weights == "best"
    unlabeled = replace(
        labeled,
        lr=own["pretrain_lr"],
        batch_size=own["pretrain_batch_size"],
        epochs=own["pretrain_epochs"],
        patience=settings.patience if keep_best else None,
        keep_best_weights=keep_best,
        fixed_validation_noise=settings.pretext_split == "documents",
    )
    pretext = Pretext(settings.pretext, settings.masked_tokens)
    pretrain = Stage(network, unlabeled, dataset.unlabeled.fingerprint, hardware, pretext)
    return Pair(supervised, pretrain, replace(supervised, start=pretrain))
