"""The report: one HTML file that holds its own scripts and data."""

import base64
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
from tune_ssl.reporting.page import gain_figures, gallery
from tune_ssl.reporting.page.search_figures import CURVE_COLUMNS
from tune_ssl.reporting.page.style import colour
from tune_ssl.storage.schema import STATUSES

_FOLDER = Path(__file__).parent
_SCORES = {
    "supervised_loss": ("Supervised loss", "loss"),
    "ssl_loss": ("SSL loss", "loss"),
    "supervised_accuracy": ("Supervised accuracy", "percent"),
    "ssl_accuracy": ("SSL accuracy", "percent"),
}
_CONFIRMATION_COLUMNS = {
    "arm": ("Arm", "text"),
    "seed": ("Seed", "number"),
    "validation_loss": ("Validation loss", "loss"),
    "validation_accuracy": ("Validation accuracy", "percent"),
    "test_loss": ("Test loss", "loss"),
    "test_accuracy": ("Test accuracy", "percent"),
}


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
    rows = [study.tuned_gain.assign(study=name, data=study.caption) for study, name in zip(studies, names, strict=True)]
    tuned = pd.concat(rows, ignore_index=True)
    grounds = {
        (
            *(study.description["data"]["fingerprints"].get(part, {}).get("hash") for part in ("train", "validation")),
            *conditions(study).loc[study.tuned_gain.ssl_id[0]],
        )
        for study in studies
        if len(study.tuned_gain)
    }
    columns = {"study": ("Study", "text"), "data": ("Source", "text"), **_SCORES, "gain": ("Tuned gain", "signed")}
    columns |= {"gain_low": ("95% from", "signed"), "gain_high": ("to", "signed")}
    return {
        "comparable": len(grounds) < 2,
        "table": _table(tuned.reindex(columns=list(columns)), columns),
        "figures": _figures({"studies": gain_figures.between_studies(tuned)} if len(tuned) else {}),
    }


def _section(study: Analysis, name: str) -> dict[str, Any]:
    compared = study.comparisons.join(study.cost.ratio)
    compared["seeds_needed"] = [
        None if math.isnan(n) else "over 1,000" if math.isinf(n) else int(n) for n in compared.seeds_needed
    ]
    comparison_columns = {
        "configuration": ("Configuration", "text"),
        "verdict": ("Verdict", "verdict"),
        "ssl_performance": ("Gain", "signed"),
        "gain_low": ("95% from", "signed"),
        "gain_high": ("to", "signed"),
        **_SCORES,
        "seeds": ("Seeds", "number"),
        "seeds_needed": ("Seeds to settle", "number"),
        "ratio": ("Time ratio", "times"),
    }
    improving = study.still_improving.groupby("trial_id").stage.agg(", ".join)
    trials = study.trials.assign(improving=study.trials.trial_id.map(improving))
    trial_columns = {
        "trial_id": ("Trial", "trial"),
        **{
            setting: (in_words(setting).capitalize(), "text" if trials[setting].dtype == "string" else "number")
            for setting in dict.fromkeys(["model", *study.varied, "seed"])
        },
        "status": ("Status", "text"),
        "ssl_performance": ("Gain", "signed"),
        **_SCORES,
        "improving": ("Still improving", "text"),
        **({"error": ("Error", "text")} if trials.error.notna().any() else {}),
    }
    counts = study.trials.status.value_counts()
    return {
        "name": name,
        "caption": study.caption,
        "counts": ", ".join(f"{counts.get(status, 0):,} {status}" for status in STATUSES),
        "findings": findings(study),
        "comparisons": _table(compared, comparison_columns),
        "confirmation": _table(study.confirmed, _CONFIRMATION_COLUMNS),
        "hypotheses": study.hypotheses.to_dict("records"),
        "figures": _figures(gallery.figures(study)),
        "curves": _curves(study),
        "trials": _table(trials, trial_columns),
        "searches": searches(study),
        "description": study.description,
    }


def _figures(figures: Mapping[str, go.Figure]) -> dict[str, Any]:
    return {name: json.loads(figure.to_json()) for name, figure in figures.items()}


def _table(table: pd.DataFrame, columns: Mapping[str, tuple[str, str]]) -> dict[str, Any]:
    """`columns` gives each one's heading, and the format that the page's script shows it in."""
    return {
        "columns": list(columns.values()),
        "rows": json.loads(table[list(columns)].to_json(orient="values", double_precision=12)),
    }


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
