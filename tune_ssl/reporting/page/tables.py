"""The page's tables, as the JSON that `tables.js` draws."""

import itertools
import json
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.answer import space_text
from tune_ssl.analysis.labels import in_words, settings_by_configuration
from tune_ssl.analysis.scored import gains
from tune_ssl.scoring.intervals import MAX_SEEDS_NEEDED, MAX_TEXTS_NEEDED
from tune_ssl.spec.settings import FOLLOWS
from tune_ssl.wording import metric_name

Columns = dict[str, tuple[str, str]]
"""Each one's heading, and the format that the script shows it in. A `share` is shown with its interval."""
HIDDEN = "", ""
"""A column for filters and the script alone."""

_ARMS = {"supervised_": "Supervised", "ssl_": "SSL"}
_FORMATS = {"loss": "loss", "accuracy": "percent", "macro_f1": "percent"}
_PER_CLASS_COLUMNS = {
    "label": ("Class", "text"),
    "texts": ("Texts", "number"),
    **{name: (name.capitalize(), "share") for name in ("precision", "recall")},
    "f1": ("F1", "percent"),
}
_CONFUSION_COLUMNS = {
    "label": ("Class", "text"),
    "predicted": ("Taken for", "text"),
    "texts": ("Texts", "number"),
    "share": ("Share of the class", "percent"),
}


def as_table(table: pd.DataFrame, columns: Columns, fixed: pd.DataFrame | None = None) -> dict[str, Any]:
    """`fixed` is a row of further values that all rows share. A `share` is a list of its value and its ends."""
    cells = table.reindex(columns=list(columns))
    for name in (name for name, (_, form) in columns.items() if form == "share" and len(table)):
        cells[name] = table[[name, f"{name}_low", f"{name}_high"]].round(4).to_numpy().tolist()
    return {
        "columns": columns,
        "rows": json.loads(cells.to_json(orient="values", double_precision=15)),
        "fixed": {} if fixed is None or fixed.empty else json.loads(fixed.iloc[0].to_json(double_precision=15)),
    }


def study_tables(study: Analysis) -> dict[str, dict[str, Any]]:
    metric, splits = study.metric, {"validation_": "Validation", "test_": "Test"}
    new_seeds = {"arm": ("Arm", "text"), "seed": ("Seed", "number"), **_score_columns(study.confirmed, splits, metric)}
    winners = {"arm": ("Arm", "text"), "configuration": ("Configuration", "text"), "mark": HIDDEN}
    winners |= _score_columns(study.winners, {"": ""}, metric) | {"candidates": ("Picked from", "number")}
    marks = ["winner" * is_best for is_best in study.winners.get("is_best", [])]
    return {
        "comparisons": _configurations(study),
        "confirmation": as_table(study.confirmed, new_seeds),
        "winners": as_table(study.winners.assign(mark=marks), winners),
        "per_class": as_table(study.per_class, _PER_CLASS_COLUMNS),
        "confusions": as_table(study.confusions.round({"texts": 1}), _CONFUSION_COLUMNS),
        "trials": _trials(study),
    }


def _configurations(study: Analysis) -> dict[str, Any]:
    compared = study.comparisons.join(study.cost.ratio)
    settings = settings_by_configuration(study).loc[compared.index]
    compared = compared.assign(
        seeds_needed=_needed(compared.seeds_needed, MAX_SEEDS_NEEDED),
        texts_needed=_needed(compared.texts_needed, MAX_TEXTS_NEEDED),
        settings=list(map(space_text, settings.to_dict("records"))),
        mark=[_mark(study) * (name == study.best_network.id) for name in compared.index],
        configuration_id=compared.index,
    )
    compared[list(FOLLOWS)] = settings[list(FOLLOWS)]
    columns = dict.fromkeys(["model", *study.varied, *FOLLOWS, "configuration_id", "settings", "mark"], HIDDEN)
    columns.pop("baseline", None)
    columns |= {"configuration": ("Configuration", "configuration"), "verdict": ("Verdict", "verdict")}
    columns |= {"baseline": ("Baseline", "text"), **_gain_columns(study.metric)}
    columns |= _score_columns(compared, _ARMS, study.metric) | {"seeds": ("Seeds", "number")}
    settling = {"seeds_needed": "Seeds to settle", "texts_needed": "Texts to settle"}
    columns |= {name: (title, "number") for name, title in settling.items() if compared[name].notna().any()}
    return as_table(compared, columns | {"ratio": ("Time ratio", "times")}, settings)


def _mark(study: Analysis) -> str:
    return "winner" if study.best is study.best_network else "best network"


def _trials(study: Analysis) -> dict[str, Any]:
    trials, metric = study.trials, study.metric
    improving = study.still_improving.groupby("trial_id").stage.agg(", ".join)
    reached = trials.trial_id.map(study.rungs.groupby("trial_id").pretrain_epochs.max()).astype("Int64")
    trials = trials.assign(
        improving=trials.trial_id.map(improving),
        gain=gains(trials, metric),
        rung=reached.where(trials.status == "pruned"),
    )
    shown = dict.fromkeys(["model", *study.varied, "seed"])
    columns = {
        "trial_id": ("Trial", "trial"),
        **dict.fromkeys(["configuration_id", *(name for name in FOLLOWS if name not in shown)], HIDDEN),
        **{
            name: (in_words(name).capitalize(), "text" if trials[name].dtype == "string" else "number")
            for name in shown
        },
        "status": ("Status", "text"),
        "rung": ("Pruned after epoch", "number"),
        "gain": _gain_columns(metric)["gain"],
        **_score_columns(trials, _ARMS, metric),
        "improving": ("Still improving", "text"),
        "error": ("Error", "text"),
    }
    with_values = {name: column for name, column in columns.items() if trials[name].notna().any()}
    return as_table(trials, with_values, settings_by_configuration(study))


def _score_columns(table: pd.DataFrame, prefixes: Mapping[str, str], metric: str) -> Columns:
    """Those that the table has values for, with the study's metric first."""
    columns = {}
    for score, (prefix, word) in itertools.product(dict.fromkeys([metric, *_FORMATS]), prefixes.items()):
        if (name := prefix + score) in table and table[name].notna().any():
            heading, has_interval = f"{word} {metric_name(score)}".strip(), f"{name}_low" in table and score != "loss"
            columns[name] = heading[0].upper() + heading[1:], "share" if has_interval else _FORMATS[score]
    return columns


def _gain_columns(metric: str) -> Columns:
    form = "signed" if metric == "loss" else "points"
    return {"gain": ("Gain", form), "gain_low": ("95% from", form), "gain_high": ("to", form)}


def _needed(numbers: pd.Series, most: int) -> list[Any]:
    return [None if math.isnan(each) else f"over {most:,}" if math.isinf(each) else int(each) for each in numbers]
