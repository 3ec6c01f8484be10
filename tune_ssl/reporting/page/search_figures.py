"""Figures of how a search and its training went."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from tune_ssl.analysis.labels import as_text, in_words
from tune_ssl.reporting.page.style import (
    ARM_COLOURS,
    GAIN,
    INK,
    PALETTE,
    by_model,
    literal,
    new_figure,
    spans_decades,
    tick_format,
    whiskers,
)
from tune_ssl.wording import metric_name

CURVE_COLUMNS = {"train_loss": ("training", "dot"), "validation_loss": ("validation", "solid")}
STAGE_LINES = {
    "supervised": ("supervised", ARM_COLOURS["supervised"]),
    "pretrain": ("pretraining", INK),
    "finetune": ("SSL", ARM_COLOURS["ssl"]),
    "self_training": ("self-training", "#009E73"),
}


def _joined(rows: np.ndarray) -> list[Any]:
    """Many lines as one trace, with a gap after each."""
    return [value for row in rows for value in (*row, None)]


def parallel_coordinates(compared: pd.DataFrame, settings: list[str]) -> go.Figure:
    """Drawn as plain lines, since plotly's own kind needs WebGL and can't colour by model."""
    columns = [*settings, "gain"]
    figure = new_figure("Settings and gain, a line for each configuration", "", "", 420)
    heights, labels = {}, []
    for place, name in enumerate(columns):
        values = compared[name]
        if values.dtype in ("string", "bool") or values.isna().any():
            codes, levels = values.factorize(sort=True, use_na_sentinel=False)
            scaled, marks = pd.Series(codes, values.index, float), dict(enumerate(map(as_text, levels)))
        else:
            scaled = (
                np.log(values.astype(float)) if name in settings and spans_decades(values) else values.astype(float)
            )
            marks = {
                scaled[end]: f"{values[end]:.3g}" if values.dtype == float else str(values[end])
                for end in (scaled.idxmin(), scaled.idxmax())
            }
        low, extent = scaled.min(), scaled.max() - scaled.min() or 1
        heights[name] = (scaled - low) / extent
        for at, text in marks.items():
            shift = 10 if at > low else -10
            labels.append(
                {
                    "x": place,
                    "y": (at - low) / extent,
                    "text": literal(text),
                    "yshift": shift,
                    "showarrow": False,
                    "bgcolor": "white",
                }
            )
    for number, (rows, trace) in enumerate(by_model(pd.DataFrame(heights).assign(model=compared.model))):
        # A hair apart, or the last model would hide the others wherever they share their settings.
        rows = rows.assign(**{name: rows[name] + 0.008 * (number - 1) for name in settings})
        places = np.tile(np.arange(len(columns)), (len(rows), 1))
        line = {"color": trace["marker_color"], "width": 1.2}
        opacity = max(0.15, min(0.8, 6 / len(compared) ** 0.5))
        figure.add_scatter(
            x=_joined(places),
            y=_joined(rows[columns].to_numpy()),
            mode="lines",
            line=line,
            opacity=opacity,
            text=_joined(
                np.repeat(compared.configuration[rows.index].map(literal).to_numpy()[:, None], len(columns), 1)
            ),
            hoverinfo="text",
            **trace,
        )
    figure.update_xaxes(
        tickvals=list(range(len(columns))),
        ticktext=[in_words(name).replace(" ", "<br>") for name in columns],
        gridcolor=INK,
        zeroline=False,
        range=[-0.3, len(columns) - 0.7],
    )
    return figure.update_yaxes(visible=False, range=[-0.1, 1.1]).update_layout(annotations=labels)


def best_so_far(view: pd.DataFrame, objective: str) -> go.Figure:
    unit, seconds = ("minutes", 60) if view.training_seconds.max() > 300 else ("seconds", 1)
    figure = new_figure(
        f"Best {in_words(objective)} so far", f"training time of all trials, in {unit}", in_words(objective)
    )
    view = view.assign(time=view.training_seconds / seconds)
    figure.add_scatter(
        x=view.time, y=view.best, mode="lines", line={"color": INK, "shape": "hv", "width": 1.5}, name="best"
    )
    for rows, trace in by_model(view):
        figure.add_scatter(x=rows.time, y=rows.value, text=rows.configuration.map(literal), mode="markers", **trace)
    return figure


def rungs(view: pd.DataFrame) -> go.Figure:
    figure = new_figure("Gain against pretraining, until pruned", "pretraining epochs", GAIN)
    figure.update_xaxes(type="log", tickvals=sorted(set(view.pretrain_epochs))[:12])
    for rows, trace in by_model(view):
        each = rows.groupby("configuration_id")
        x, y, names = (
            _joined(each[name].agg(list).to_numpy()) for name in ("pretrain_epochs", "gain", "configuration")
        )
        figure.add_scatter(
            x=x, y=y, text=list(map(literal, names)), mode="lines+markers", line_width=1, opacity=0.75, **trace
        )
    return figure


def calibration(bins: pd.DataFrame) -> go.Figure:
    share = {"range": [-0.02, 1.02], "tickformat": ".0%"}
    figure = new_figure("Calibration of the best classifier", "probability that it gives", "accuracy", showlegend=False)
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", line={"color": "#9aa5b1", "width": 1}, hoverinfo="skip")
    error = whiskers(bins.accuracy, bins.accuracy_low, bins.accuracy_high)
    figure.add_scatter(x=bins.probability, y=bins.accuracy, error_y=error, mode="markers", marker_color=INK, name="")
    return figure.update_layout(xaxis=share, yaxis=share)


def curves(title: str, stages: Sequence[str], epochs: pd.DataFrame) -> go.Figure:
    """`epochs` are one trial's rows. Self-training goes on where the fine-tune ends."""
    figure = new_figure(title, "epoch", "loss", 360)
    for stage, (half, (column, (part, dash))) in itertools.product(stages, enumerate(CURVE_COLUMNS.items())):
        name, shade = STAGE_LINES[stage]
        figure.add_scatter(
            x0=1 + (stage == "self_training" and len(stages) > 1) * int((epochs.stage == "finetune").sum()),
            dx=1,
            y=epochs[column][epochs.stage == stage].tolist(),
            name=f"{name}, {part}",
            meta=[stage, half],
            mode="lines+markers",
            marker_size=3,
            line={"color": shade, "dash": dash},
        )
    return figure


def running(curves: Mapping[str, Sequence[Sequence[float]]]) -> go.Figure:
    """For each stage's name, its epochs and their validation losses."""
    figure = new_figure("Stages that are training", "epoch", "validation loss", 340, showlegend=True)
    for (name, points), shade in zip(curves.items(), itertools.cycle(PALETTE)):
        x, y = ([point[place] for point in points] for place in (0, 1))
        figure.add_scatter(x=x, y=y, name=literal(name), mode="lines+markers", marker_size=4, line_color=shade)
    if not any(curves.values()):
        figure.update_layout(xaxis_visible=False, yaxis_visible=False, height=100)
        figure.add_annotation(text="None has finished an epoch yet.", showarrow=False, xref="paper", x=0)
    return figure


def against_time(costs: pd.DataFrame, metric: str) -> go.Figure:
    figure = new_figure(f"{metric_name(metric)} against training time", "seconds of training", metric_name(metric))
    for arm, rows in costs.groupby("arm"):
        name, shade = STAGE_LINES["finetune" if arm == "ssl" else "supervised"]
        text = rows.configuration.map(literal)
        figure.add_scatter(x=rows.seconds, y=rows[metric], text=text, name=name, mode="markers", marker_color=shade)
    is_log = spans_decades(costs.seconds)
    return figure.update_layout(xaxis_type="log" if is_log else None, yaxis_tickformat=tick_format(metric))
