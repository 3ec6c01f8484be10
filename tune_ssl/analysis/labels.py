"""Short names for configurations, and plain words for settings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from tune_ssl.spec.catalog import PRESETS
from tune_ssl.spec.equivalence import unread
from tune_ssl.spec.settings import CONFIGURATIONS, DEFAULTS, FOLLOWS, SETTING_NAMES
from tune_ssl.spec.space import shrink
from tune_ssl.storage.reader import Results, once_a_study
from tune_ssl.storage.schema import settings_of

HYPERPARAMETERS = tuple(CONFIGURATIONS["sota"])
"""The six that the thesis varies."""

MAX_LISTED = 8
"""Of more searched settings, a name leaves out those that have their default."""
_ALWAYS_SHOWN = ("preset", "pretrained")

_WORDS = {
    "layer_lr_decay": "layer decay",
    "lr": "learning rate",
    "masked_tokens": "masked words",
    "pretext_size": "pretraining windows",
    "pretrain_lr": "pretraining's learning rate",
    "pretrain_epochs": "pretraining epochs",
    "pretrain_batch_size": "pretraining's batch size",
    "self_training": "rounds of self-training",
    "ssl_macro_f1": "SSL macro-F1",
    "ssl_loss": "SSL loss",
    "ssl_accuracy": "SSL accuracy",
}


def in_words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))


def as_text(value: Any) -> str:
    return "none" if pd.isna(value) else f"{value:.15g}" if isinstance(value, float) else str(value)


@once_a_study
def settings_by_configuration(study: Results) -> pd.DataFrame:
    columns = [name for name in SETTING_NAMES if name != "seed"]
    return study.trials.drop_duplicates("configuration_id").set_index("configuration_id")[columns]


def settings_read(row: Mapping[str, Any]) -> dict[str, Any]:
    """Of a row of `settings_by_configuration`, the settings that change its trials."""
    idle = {*unread(settings := settings_of({**row, "seed": 0})), "seed"}
    return {name: value for name, value in settings.resolved().items() if name not in idle}


def pretrained(settings: pd.DataFrame) -> pd.Series:
    """Whether the SSL arm has learned from any unlabeled text that its baseline has not: here, or by someone else."""
    has_start = (settings.pretrained.notna() | settings.vectors.notna()) & (settings.baseline == "random")
    return ((settings.pretrain_epochs > 0) | (settings.self_training > 0) | has_start).astype(bool)


def method_name(study: Results, configurations: Iterable[str]) -> str:
    """What these configurations' SSL arms add to their baselines."""
    settings = settings_by_configuration(study).loc[list(configurations)]
    if not settings.self_training.any():
        return "pretraining"
    return "unlabeled text" if pretrained(settings.assign(self_training=0)).any() else "self-training"


def baseline_in_words(baseline: str) -> str:
    return "the same published start" if baseline == "published" else "random weights"


@once_a_study
def configuration_names(study: Results) -> pd.Series:
    return (settings_by_configuration(study).model + " " + variant_names(study)).str.strip()


@once_a_study
def variant_names(study: Results, without: tuple[str, ...] = ()) -> pd.Series:
    """For each configuration, its searched settings beside its model, such as `sota lr=0.0001`.

    A name can be copied: what it leaves out follows from the preset or named configuration that it gives, changes
    nothing in that trial, or in a study of many settings has its default or its model's only value.
    """
    settings = settings_by_configuration(study)
    shown = [
        name for name in dict.fromkeys([*_ALWAYS_SHOWN, *study.varied]) if name not in ("model", "baseline", *without)
    ]

    def sized(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: shrink(key, value) if study.description["quick"] else value for key, value in values.items()}

    # Starting from a named configuration is only shorter where most of its values would have to be listed.
    many = len(set(shown) & set(HYPERPARAMETERS)) > 3
    named, defaults = {name: sized(values) for name, values in CONFIGURATIONS.items() if many}, sized(DEFAULTS)
    is_long = len(set(shown) - set(_ALWAYS_SHOWN)) > MAX_LISTED

    rows = settings.to_dict("records")
    unread_by_row, values_by_model = (
        [unread(settings_of({**row, "seed": 0})) for row in rows],
        defaultdict[Any, set[str]](set),
    )
    for row, idle in zip(rows, unread_by_row, strict=True):
        for key in set(shown) - idle if is_long else ():
            values_by_model[row["model"], key].add(as_text(row[key]))
    has_one_model = settings.model.nunique() == 1

    def name_of(row: Mapping[Any, Any], idle: set[str]) -> str:
        by_default = defaults | {name: row[leader] for name, leader in FOLLOWS.items()}
        start, implied = [], by_default if is_long else dict.fromkeys(_ALWAYS_SHOWN)
        for name, values in named.items():
            if sum(row[key] != value for key, value in values.items()) <= 2:
                start, implied = [name], by_default | values
        if pd.notna(row["preset"]):
            parts = {key: DEFAULTS[key] for each in PRESETS.values() for key in each}
            implied = implied | parts | PRESETS[row["preset"]]
        if is_long and not has_one_model:
            idle = idle | {key for key in shown if len(values_by_model[row["model"], key]) == 1} - set(_ALWAYS_SHOWN)
            start = start if set(HYPERPARAMETERS) & set(shown) - idle else []
        # The name gives the baseline exactly where it is not the one that the other settings imply.
        has_start = pd.notna(row["pretrained"]) or pd.notna(row["vectors"])
        is_implied = (
            not has_start or settings_of({**row, "seed": 0, "baseline": None}).resolved()["baseline"] == row["baseline"]
        )
        start += [] if is_implied else [f"baseline={row['baseline']}"]
        listed = (key for key in shown if key not in implied or as_text(row[key]) != as_text(implied[key]))
        return " ".join([*start, *(f"{key}={as_text(row[key])}" for key in listed if key not in idle)])

    return pd.Series(list(map(name_of, rows, unread_by_row)), index=settings.index, dtype="string")
