"""The report: one HTML file that holds its own scripts and data."""

import base64
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from tune_ssl.analysis.advice import searches
from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.arms import conditions
from tune_ssl.analysis.findings import findings
from tune_ssl.analysis.labels import in_words, variant_names
from tune_ssl.analysis.scored import gains
from tune_ssl.reporting.page import gain_figures, gallery
from tune_ssl.reporting.page.search_figures import CURVE_COLUMNS
from tune_ssl.reporting.page.style import colour
from tune_ssl.scoring.intervals import MAX_SEEDS_NEEDED, MAX_TEXTS_NEEDED
from tune_ssl.storage.schema import STATUSES
from tune_ssl.wording import metric_name

_FOLDER = Path(__file__).parent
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

Columns = dict[str, tuple[str, str]]
"""Each one's heading, and the format that the page's script shows it in. A `share` is shown with its interval."""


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


def render(studies: Sequence[Analysis]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["signed"] = lambda number: "" if math.isnan(number) else f"{number:+.3f}"
    names = distinct_names(studies)
    return environment.get_template("report.html.jinja").render(
        title=" and ".join(names),
        overview=_overview(studies, names) if len(studies) > 1 else None,
        studies=[_section(study, name) for study, name in zip(studies, names, strict=True)],
        style=(_FOLDER / "report.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), (_FOLDER / "report.js").read_text("utf-8")],
    )


def distinct_names(studies: Sequence[Analysis]) -> list[str]:
    names = [study.location.name for study in studies]
    return names if len(set(names)) == len(names) else [str(study.location) for study in studies]


def _overview(studies: Sequence[Analysis], names: list[str]) -> dict[str, Any]:
    rows = [
        study.tuned_gain.assign(study=name, data=study.caption, metric=metric_name(study.metric))
        for study, name in zip(studies, names, strict=True)
    ]
    tuned = pd.concat(rows, ignore_index=True)
    grounds = {
        (
            *(study.description["data"]["fingerprints"].get(part, {}).get("hash") for part in ("train", "validation")),
            study.metric,
            *conditions(study).loc[study.tuned_gain.ssl_id[0]],
        )
        for study in studies
        if len(study.tuned_gain)
    }
    columns = {"study": ("Study", "text"), "data": ("Source", "text"), "metric": ("Metric", "text")}
    columns["baseline"] = ("Baseline", "text")
    columns |= _gain_columns("loss") | {"gain": ("Tuned gain", "signed")} | _score_columns(tuned, _ARMS, "loss")
    return {
        "comparable": len(grounds) < 2,
        "table": _table(tuned, columns),
        "figures": _figures({"studies": gain_figures.between_studies(tuned)} if len(tuned) else {}),
    }


def _section(study: Analysis, name: str) -> dict[str, Any]:
    compared, metric = study.comparisons.join(study.cost.ratio), study.metric
    compared["seeds_needed"] = _needed(compared.seeds_needed, MAX_SEEDS_NEEDED)
    compared["texts_needed"] = _needed(compared.texts_needed, MAX_TEXTS_NEEDED)
    comparison_columns = {
        "configuration": ("Configuration", "text"),
        "verdict": ("Verdict", "verdict"),
        "baseline": ("Baseline", "text"),
        **_gain_columns(metric),
        **_score_columns(compared, _ARMS, metric),
        "seeds": ("Seeds", "number"),
        "seeds_needed": ("Seeds to settle", "number"),
        **({"texts_needed": ("Texts to settle", "number")} if study.has_predictions else {}),
        "ratio": ("Time ratio", "times"),
    }
    improving = study.still_improving.groupby("trial_id").stage.agg(", ".join)
    trials = study.trials.assign(improving=study.trials.trial_id.map(improving), gain=gains(study.trials, metric))
    trial_columns = {
        "trial_id": ("Trial", "trial"),
        **{
            setting: (in_words(setting).capitalize(), "text" if trials[setting].dtype == "string" else "number")
            for setting in dict.fromkeys(["model", *study.varied, "seed"])
        },
        "status": ("Status", "text"),
        "gain": _gain_columns(metric)["gain"],
        **_score_columns(trials, _ARMS, metric),
        "improving": ("Still improving", "text"),
        **({"error": ("Error", "text")} if trials.error.notna().any() else {}),
    }
    counts, splits = study.trials.status.value_counts(), {"validation_": "Validation", "test_": "Test"}
    new_seeds = {"arm": ("Arm", "text"), "seed": ("Seed", "number"), **_score_columns(study.confirmed, splits, metric)}
    winners = {"arm": ("Arm", "text"), "configuration": ("Configuration", "text")}
    winners |= _score_columns(study.winners, {"": ""}, metric) | {"candidates": ("Picked from", "number")}
    return {
        "name": name,
        "caption": study.caption,
        "counts": ", ".join(f"{counts.get(status, 0):,} {status}" for status in STATUSES),
        "findings": findings(study),
        "comparisons": _table(compared, comparison_columns),
        "confirmation": _table(study.confirmed, new_seeds),
        "metric": metric_name(metric),
        "counts_texts": study.has_predictions,
        "winners": _table(study.winners, winners),
        "per_class": _table(study.per_class, _PER_CLASS_COLUMNS),
        "confusions": _table(study.confusions.round({"texts": 1}), _CONFUSION_COLUMNS),
        "hypotheses": study.hypotheses.to_dict("records"),
        "figures": _figures(gallery.figures(study)),
        "curves": _curves(study),
        "trials": _table(trials, trial_columns),
        "searches": searches(study),
        "description": study.description,
    }


def _figures(figures: Mapping[str, go.Figure]) -> dict[str, Any]:
    return {name: json.loads(figure.to_json()) for name, figure in figures.items()}


def _table(table: pd.DataFrame, columns: Columns) -> dict[str, Any]:
    """A `share` is a list of its value and its interval's ends."""
    cells = table.reindex(columns=list(columns))
    for name in (name for name, (_, form) in columns.items() if form == "share" and len(table)):
        cells[name] = table[[name, f"{name}_low", f"{name}_high"]].round(4).to_numpy().tolist()
    return {"columns": list(columns.values()), "rows": json.loads(cells.to_json(orient="values", double_precision=12))}


def _curves(study: Analysis) -> dict[str, Any] | None:
    """Every trial's curves as packed numbers, which the page unpacks for the chosen trial only."""
    if study.epochs.empty:
        return None
    first = study.trials[study.trials.trial_id.isin(study.epochs.trial_id.unique())]
    first = first.sort_values("ssl_loss", kind="stable")
    names, epochs = variant_names(study), study.epochs
    losses = epochs[list(CURVE_COLUMNS)].to_numpy().clip(-1e30, 1e30).astype("<f4")
    packed: dict[str, dict[str, str]] = {trial: {} for trial in first.trial_id}
    for (trial, stage), rows in epochs.groupby(["trial_id", "stage"]).indices.items():
        packed[trial][stage] = base64.b64encode(np.ascontiguousarray(losses[rows].T).tobytes()).decode()
    trials = [
        {
            "id": trial,
            "label": f"{model} {names[configuration]} seed={seed}",
            "colour": colour(model),
            "stages": packed[trial],
        }
        for trial, configuration, model, seed in zip(
            first.trial_id, first.configuration_id, first.model, first.seed, strict=True
        )
    ]
    return {"figures": _figures(gallery.curves(study, first.trial_id.iloc[0])), "trials": trials}
