"""Which configurations train the same thing under different names."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf

from tune_ssl.spec.catalog import PRETEXT_OPTIONS
from tune_ssl.spec.settings import DEFAULTS, Settings, Value, is_import_path, unread_by_method
from tune_ssl.spec.space import Configuration

_PRETRAINING = ("pretrain_lr", "pretrain_batch_size", "pretrain_weights", *PRETEXT_OPTIONS)
_WINDOWS = (
    "pretrain_on", "newsgroups", "window", "windowing", "extra_word", "pretext_size", "pretext_train_share",
    "pretext_validation_share", "pretext_split",
)  # fmt: skip


def unread(settings: Settings) -> set[str]:
    """The settings whose values change nothing in a trial with the others as they are."""
    names = unread_by_method(vars(settings))
    if settings.model == "bag":
        names |= {"hidden_size", "layers"}
    if settings.freeze == "encoder" or (settings.freeze and settings.model == "bag"):
        names |= {"unfreeze_every", "layer_lr_decay"}
    if not settings.window:
        names.add("windowing")
    if not settings.window or settings.windowing != "sliding":
        names.add("extra_word")
    if not settings.pretrains:
        # The windows still decide the vocabulary, unless a published network brings its own.
        names |= {*_PRETRAINING, *(_WINDOWS if settings.pretrained else ())}
        if not is_import_path(settings.pretext) and (settings.pretext != "translate" or settings.pretrained):
            names.add("pretext")
    return names


@dataclass(frozen=True)
class DataSize:
    """The training rows in all and of the largest class. A batch or label budget beyond them takes all there is."""

    rows: float = inf
    largest_class: float = inf

    def training_id(self, settings: Settings) -> str:
        """The same for configurations that give the same results on this data."""
        own = settings.resolved()
        values: dict[str, Value] = {name: own[name] for name in ("pretrain_lr", "pretrain_batch_size", "baseline")}
        values |= {name: DEFAULTS[name] for name in ("preset", *unread(settings))}
        if (settings.labels_per_class or 0) >= self.largest_class:
            values["labels_per_class"] = None
        if settings.batch_size > self.rows and settings.validation_score == "mean" and not settings.self_training:
            values["batch_size"] = int(self.rows)
        if (settings.patience or 0) >= max(settings.epochs, own["pretrain_epochs"]) and not settings.self_training:
            values["patience"] = None
        if settings.model == "bag" and settings.freeze:
            values["freeze"] = "encoder"
        return settings.replace(**values).configuration_id


class Representatives:
    """Of the configurations that train the same thing, the one that runs: a study's own, or else the first met.

    None is renamed, so the ids of stored trials stay as they are.
    """

    def __init__(self, size: DataSize):
        self.size, self._chosen = size, dict[str, Settings]()

    def adopt(self, stored: Iterable[Settings]) -> None:
        self._chosen |= {self.size.training_id(settings): settings for settings in stored}

    def of(self, configuration: Configuration) -> Configuration:
        chosen = self._chosen.setdefault(self.size.training_id(configuration.settings), configuration.settings)
        return configuration if chosen.configuration_id == configuration.id else replace(configuration, settings=chosen)
