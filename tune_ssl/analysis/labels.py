"""Short names for configurations, and plain words for settings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tune_ssl.catalog import PRESETS
from tune_ssl.config import CONFIGURATIONS, DEFAULTS, SETTING_NAMES
from tune_ssl.results.reader import Results
from tune_ssl.space.space import shrink

HYPERPARAMETERS = tuple(CONFIGURATIONS["sota"])
"""The six that the thesis varies."""

MAX_LISTED = 3
_ALWAYS_SHOWN = ("preset", "pretrained")

_WORDS = {
    "layer_lr_decay": "layer decay",
    "lr": "learning rate",
    "masked_tokens": "masked words",
    "pretext_size": "pretraining windows",
    "pretrain_lr": "pretraining's learning rate",
    "pretrain_epochs": "pretraining epochs",
    "pretrain_batch_size": "pretraining's batch size",
    "ssl_performance": "gain",
    "ssl_loss": "SSL loss",
    "ssl_accuracy": "SSL accuracy",
}


def in_words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))


def as_text(value: Any) -> str:
    return "none" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)


def settings_by_configuration(study: Results) -> pd.DataFrame:
    columns = [name for name in SETTING_NAMES if name != "seed"]
    return study.trials.drop_duplicates("configuration_id").set_index("configuration_id")[columns]


def variant_names(study: Results, without: tuple[str, ...] = ()) -> pd.Series:
    """For each configuration, what tells it from the others beside its model, such as `sota lr=0.0001`."""
    settings = settings_by_configuration(study)
    within_a_model = settings.groupby("model").nunique(dropna=False).max() > 1
    shown = [name for name in study.varied if name not in ("model", *without) and within_a_model[name]]
    named: dict[str, dict[str, Any]] = {}
    quick = study.description["quick"]
    # Starting from a named configuration is only shorter where most of its values would have to be listed.
    if len(set(shown) & set(HYPERPARAMETERS)) > 3:
        named = {
            name: {key: shrink(key, value) if quick else value for key, value in values.items()}
            for name, values in CONFIGURATIONS.items()
        }

    # Among many settings, a name leaves out what most configurations have, or what its preset says.
    tallies = (
        {key: pd.Series(map(as_text, settings[key])).value_counts() for key in shown} if len(shown) > MAX_LISTED else {}
    )
    common = {key: tally.index[0] for key, tally in tallies.items() if tally.iloc[0] > len(settings) / 2}

    def name_of(row: Mapping[str, Any]) -> str:
        start, usual = [], dict(common)
        for name, values in named.items():
            if sum(row[key] != value for key, value in values.items()) <= 2:
                defaults = {key: shrink(key, DEFAULTS[key]) if quick else DEFAULTS[key] for key in shown}
                start, usual = [name], {key: as_text(value) for key, value in (defaults | values).items()}
        preset = {} if pd.isna(row["preset"]) else PRESETS[row["preset"]]
        implied = {key: DEFAULTS[key] for parts in PRESETS.values() for key in parts} | preset if preset else {}
        usual |= {key: as_text(value) for key, value in implied.items()} | dict.fromkeys(_ALWAYS_SHOWN, "none")
        listed = (key for key in dict.fromkeys([*_ALWAYS_SHOWN, *shown]) if as_text(row[key]) != usual.get(key))
        return " ".join([*start, *(f"{key}={as_text(row[key])}" for key in listed if key not in without)])

    return pd.Series([name_of(row) for row in settings.to_dict("records")], index=settings.index, dtype="string")
