"""The report: one HTML file that holds its own scripts and data. The dashboard's pages are made the same way."""

import base64
import functools
import json
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from tune_ssl.analysis.advice import searches
from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.answer import answer, classifier_to_use, next_steps, space_text
from tune_ssl.analysis.between_studies import differences, which_is_better
from tune_ssl.analysis.findings import findings
from tune_ssl.analysis.hypotheses import worth_showing
from tune_ssl.analysis.labels import configuration_names, settings_by_configuration
from tune_ssl.analysis.standings import RUNNING, state_of, state_text
from tune_ssl.reporting.page import gain_figures, gallery, search_figures
from tune_ssl.reporting.page.search_figures import CURVE_COLUMNS
from tune_ssl.reporting.page.tables import HIDDEN, as_table, study_tables
from tune_ssl.storage.schema import STAGES, STATUSES
from tune_ssl.wording import gain_text, metric_name

_FOLDER = Path(__file__).parent


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {}  # A table's columns keep their order.
    environment.filters["signed"] = lambda number: "" if math.isnan(number) else f"{number:+.3f}"
    environment.globals |= {"plotly": get_plotlyjs, "source": lambda name: Markup((_FOLDER / name).read_text("utf-8"))}
    return environment


def render(studies: Sequence[Analysis], live_version: str = "") -> str:
    """With a `live_version`, the page asks the dashboard for news, and for itself again when that has changed."""
    names = distinct_names(studies)
    return (
        _templates()
        .get_template("report.html.jinja")
        .render(
            title=" and ".join(names),
            overview=_overview(names, studies) if len(studies) > 1 else None,
            studies=[_section(study, name) for study, name in zip(studies, names, strict=True)],
            live=live_version,
            now=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        )
    )


def render_list(root: str, rows: Sequence[Mapping[str, Any]]) -> str:
    table = pd.DataFrame([{**row, "href": f"/study/{quote(row['name'], safe='')}"} for row in rows])
    headings = {"trials": "Trials", "left": "Time left", "best": "Best so far", "model": "Its model", "data": "Data"}
    columns = {"name": ("Study", "link"), "href": HIDDEN, "state": ("State", "verdict")}
    columns |= {name: (heading, "text") for name, heading in headings.items()}
    return _templates().get_template("list.html.jinja").render(root=root, studies=as_table(table, columns), live=True)


def activity(running: bool, progress: Mapping[str, Any]) -> dict[str, Any]:
    """What a page says at its top about a search that is not finished."""
    state = state_of(running, progress)
    drawn = {"running": search_figures.running(progress.get("curves", {}))} if state == RUNNING else {}
    return {"state": state, "text": state_text(state, progress), "figures": _figures(drawn)}


def distinct_names(studies: Sequence[Analysis]) -> list[str]:
    names = [study.location.name for study in studies]
    return names if len(set(names)) == len(names) else [str(study.location) for study in studies]


def _overview(names: list[str], studies: Sequence[Analysis]) -> dict[str, Any]:
    by_name, rows = dict(zip(names, studies, strict=True)), []
    differing = differences(by_name)
    for number, (name, study) in enumerate(zip(names, studies, strict=True), start=1):
        rows.append({"study": name, "href": f"#study-{number}", "data": study.caption, "differs": differing.get(name)})
        for tuned in study.tuned_gain.to_dict("records"):
            shown = gain_text(study.metric, tuned["gain"], tuned["gain_low"], tuned["gain_high"])
            rows[-1] |= tuned | {"winner": classifier_to_use(study), "shown": shown}
    table = pd.DataFrame(rows)
    headings = {"winner": "Its best classifier", "differs": "Where its best network differs", "shown": "Tuned gain"}
    columns = {"study": ("Study", "link"), "href": HIDDEN} | {name: (text, "text") for name, text in headings.items()}
    columns |= {"verdict": ("Verdict", "verdict"), "baseline": ("Baseline", "text"), "data": ("Source", "text")}
    has_figure = "gain" in table and len({study.metric for study in studies}) == 1
    return {
        "better": which_is_better(by_name),
        "table": as_table(table, columns),
        "figures": _figures(
            {"studies": gain_figures.between_studies(table.dropna(subset="gain"))} if has_figure else {}
        ),
    }


def _section(study: Analysis, name: str) -> dict[str, Any]:
    counts, said, has_winner = study.trials.status.value_counts(), answer(study), len(study.comparisons)
    return {
        "name": name,
        "caption": study.caption,
        "counts": ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if status in counts) or "none yet",
        "activity": activity(study.running, study.progress),
        "answer": said,
        "picture": _figures({"answer": gain_figures.answer(said.scores, study.metric)} if said.scores else {}),
        "winner": has_winner and classifier_to_use(study),
        "winner_settings": has_winner and space_text(settings_by_configuration(study).loc[study.best_network.id]),
        "next": next_steps(study),
        "findings": findings(study),
        "metric": metric_name(study.metric),
        "counts_texts": study.has_predictions,
        "hypotheses": worth_showing(study, study.hypotheses).to_dict("index"),
        "figures": _figures(gallery.figures(study)),
        "missing": list(gallery.missing(study)),
        "curves": _curves(study),
        "searches": searches(study),
        "description": study.description,
        **study_tables(study),
    }


def _figures(figures: Mapping[str, go.Figure]) -> dict[str, Any]:
    return {name: json.loads(figure.to_json()) for name, figure in figures.items()}


def _curves(study: Analysis) -> dict[str, Any] | None:
    """Every trial's curves as packed numbers, which the page unpacks for the chosen trial only."""
    if study.epochs.empty:
        return None
    first = study.trials[study.trials.trial_id.isin(study.epochs.trial_id.unique())]
    first = first.sort_values("ssl_loss", kind="stable")
    names, epochs = configuration_names(study), study.epochs[study.epochs.stage.isin(STAGES)]
    losses = epochs[list(CURVE_COLUMNS)].to_numpy().clip(-1e30, 1e30).astype("<f4")
    packed: dict[str, dict[str, str]] = {trial: {} for trial in first.trial_id}
    for (trial, stage), rows in epochs.groupby(["trial_id", "stage"]).indices.items():
        packed[trial][stage] = base64.b64encode(np.ascontiguousarray(losses[rows].T).tobytes()).decode()
    trials = [
        {"id": trial, "label": f"{names[configuration]} seed={seed}", "stages": packed[trial]}
        for trial, configuration, seed in zip(first.trial_id, first.configuration_id, first.seed, strict=True)
    ]
    drawn = gallery.curves(study, first.trial_id.iloc[0])
    return {"figures": _figures({name: drawn[name] for name in ("arms", "pretrain")}), "trials": trials}
