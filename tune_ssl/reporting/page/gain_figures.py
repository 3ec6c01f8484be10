"""Figures of the gain: for each configuration, and against the settings that a study varied."""

import itertools
import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from tune_ssl.analysis.labels import as_text, in_words
from tune_ssl.reporting.page.style import (
    ARM_COLOURS,
    DIVERGING,
    GAIN,
    INK,
    by_model,
    gain_whiskers,
    literal,
    new_figure,
    spans_decades,
    tick_format,
    whiskers,
)
from tune_ssl.scoring.intervals import Estimate
from tune_ssl.wording import metric_name, score_text

MAX_LABEL_LINES = 36
CONTOUR_POINTS = 40


def _wrapped(texts: pd.Series, width: int = 26) -> list[str]:
    return ["<br>".join(map(literal, textwrap.wrap(text, width, break_long_words=False))) for text in texts]


def answer(scores: Mapping[str, tuple[str, Estimate]], metric: str) -> go.Figure:
    title = metric_name(metric) + ", with 95% intervals" * any(np.isfinite(each.low) for _, each in scores.values())
    side = "lower" if metric == "loss" else "higher"
    figure = new_figure(title, f"{side} is better", "", 100 + 50 * len(scores), showlegend=False)
    for arm, (name, (value, low, high)) in scores.items():
        shade = ARM_COLOURS.get(arm, INK)
        figure.add_scatter(
            x=[value],
            y=[name],
            error_x=whiskers(*(pd.Series([each]) for each in (value, low, high))) | {"thickness": 2.5, "color": shade},
            text=[score_text(metric, value)],
            textposition="top center",
            mode="markers+text",
            marker={"color": shade, "size": 11},
            hovertext=[score_text(metric, value, low, high)],
            hoverinfo="text",
            cliponaxis=False,
        )
    figure.update_yaxes(range=[len(scores) - 0.6, -0.7], showgrid=False)
    return figure.update_xaxes(tickformat=tick_format(metric))


def intervals(compared: pd.DataFrame, metric: str) -> go.Figure:
    shown = compared.sort_values("gain", ascending=False, kind="stable").head(MAX_LABEL_LINES)
    labels = _wrapped(shown.configuration, 34)
    lines = max(label.count("<br>") + 1 for label in labels)
    shown, labels = shown[: MAX_LABEL_LINES // lines], labels[: MAX_LABEL_LINES // lines]
    which = "Gain of each configuration" if len(shown) == len(compared) else f"The {len(shown)} largest gains"
    row_height = 8 + 15 * lines
    title = which + ", with 95% intervals" * bool(shown.gain_low.notna().any())
    figure = new_figure(
        title, f"gain in {metric_name(metric)}", "", 130 + row_height * len(shown), xaxis_rangemode="tozero"
    )
    figure.update_yaxes(
        tickvals=list(range(len(shown))), ticktext=labels, range=[len(shown) - 0.5, -0.5], zeroline=False
    )
    for rows, trace in by_model(shown.assign(place=range(len(shown)))):
        figure.add_scatter(
            x=rows.gain,
            y=rows.place,
            error_x=gain_whiskers(rows),
            mode="markers",
            marker_size=8,
            text=rows.verdict + "<br>" + rows.configuration.map(literal),
            hovertemplate="%{x:+.4f}: %{text}",
            **trace,
        )
    return figure


def both_arms(compared: pd.DataFrame, references: pd.DataFrame, metric: str) -> go.Figure:
    reference, name = references[metric].dropna().tolist() if len(references) == 1 else [], metric_name(metric)
    side = "Below" if metric == "loss" else "Above"
    figure = new_figure(f"{side} the diagonal, unlabeled text helped", f"supervised {name}", f"SSL {name}")
    both = [*compared[f"supervised_{metric}"], *compared[f"ssl_{metric}"], *reference]
    ends = [min(both), max(both)]
    figure.add_scatter(
        x=ends, y=ends, mode="lines", line={"color": "#9aa5b1", "width": 1}, showlegend=False, hoverinfo="skip"
    )
    for rows, trace in by_model(compared):
        figure.add_scatter(
            x=rows[f"supervised_{metric}"],
            y=rows[f"ssl_{metric}"],
            text=rows.configuration.map(literal),
            mode="markers",
            marker_size=8,
            **trace,
        )
    if reference:
        line = {"color": INK, "dash": "dot", "width": 1.5}
        figure.add_scatter(x=ends, y=reference * 2, mode="lines", line=line, name="TF-IDF")
    return figure


def boxes(spread: pd.DataFrame) -> go.Figure:
    figure = new_figure("Gain over seeds", "configuration", GAIN, boxmode="group", xaxis_type="category")
    for rows, trace in by_model(spread):
        figure.add_box(
            x=_wrapped(rows.variant, 14),
            y=rows.gain,
            boxpoints="all",
            pointpos=0,
            marker_size=4,
            line_width=1.2,
            **trace,
        )
    return figure


def lines(along: pd.DataFrame) -> go.Figure:
    setting = along.columns[2]
    figure = new_figure(f"Gain against {in_words(setting)}", in_words(setting), GAIN, 440)
    if spans_decades(along[setting]):
        figure.update_xaxes(type="log", dtick="D2", tickformat="~s", minorloglabels="complete")
    for (variant, rows_of_variant), dash in zip(
        along.groupby("variant"), itertools.cycle(("solid", "dash", "dot", "dashdot"))
    ):
        for rows, trace in by_model(rows_of_variant):
            trace["name"] = f"{trace['name']} {literal(variant)}".strip()
            figure.add_scatter(
                x=rows[setting],
                y=rows.gain,
                error_y=gain_whiskers(rows),
                mode="lines+markers",
                line_dash=dash,
                **trace,
            )
    return figure


def label_worth(view: pd.DataFrame) -> go.Figure:
    figure = new_figure(
        "Best accuracy against labels", "labels per class", "validation accuracy", 440, yaxis_tickformat=".0%"
    )
    figure.update_xaxes(type="log", tickvals=view.labels_per_class.tolist()[:12])
    lines = {
        "ssl": ("SSL", ARM_COLOURS["ssl"], "solid"),
        "supervised": ("supervised", ARM_COLOURS["supervised"], "dash"),
        "reference": ("TF-IDF", INK, "dot"),
    }
    for column, (name, colour, dash) in lines.items():
        figure.add_scatter(
            x=view.labels_per_class,
            y=view[f"{column}_accuracy"],
            name=name,
            mode="lines+markers",
            line={"color": colour, "dash": dash},
        )
    return figure


def bars(title: str, flips: pd.DataFrame) -> go.Figure:
    height = 130 + 40 * flips.change.nunique()
    figure = new_figure(title, "gain", "", height, barmode="group", yaxis_autorange="reversed")
    for rows, trace in by_model(flips):
        figure.add_bar(y=_wrapped(rows.change, 22), x=rows.gain, error_x=gain_whiskers(rows), orientation="h", **trace)
    return figure


def surface(model: str, points: pd.DataFrame, reach: float, on_a_grid: bool) -> go.Figure:
    """`reach` is the largest gain or loss of any model, so that all models share one colour scale."""
    x, y = points.columns[1:3]
    figure = new_figure(f"Gain of {model}", in_words(x), in_words(y), 320, showlegend=False)
    figure.update_layout(
        coloraxis={"colorscale": DIVERGING, "cmin": -reach, "cmax": reach, "colorbar": {"thickness": 10}}
    )
    if on_a_grid:
        cells = points.pivot(index=y, columns=x, values="gain")
        figure.add_heatmap(
            x=list(map(as_text, cells.columns)),
            y=list(map(as_text, cells.index)),
            z=cells.to_numpy(),
            coloraxis="coloraxis",
            texttemplate="%{z:+.3f}" if len(cells.columns) <= 6 else "",
            xgap=2,
            ygap=2,
            name="",
        )
        return figure.update_xaxes(type="category", showgrid=False).update_yaxes(type="category", showgrid=False)

    logs = [spans_decades(points[name]) for name in (x, y)]
    scaled = np.column_stack(
        [
            np.log10(points[name].astype(float)) if log else points[name].astype(float)
            for name, log in zip((x, y), logs, strict=True)
        ]
    )
    if len(points) > 3 and np.linalg.matrix_rank(scaled - scaled[0]) == 2:
        from scipy.interpolate import griddata

        ticks = np.linspace(scaled.min(0), scaled.max(0), CONTOUR_POINTS).T
        between = griddata(scaled, points.gain, tuple(np.meshgrid(*ticks)), rescale=True)
        at_x, at_y = (10**values if log else values for values, log in zip(ticks, logs, strict=True))
        # plotly.js hangs when a contour and markers share one colour axis.
        scale = {"colorscale": DIVERGING, "zmin": -reach, "zmax": reach, "showscale": False}
        figure.add_contour(x=at_x, y=at_y, z=between, line_width=0, connectgaps=False, hoverinfo="skip", **scale)
    marker = {"color": points.gain, "coloraxis": "coloraxis", "size": 8, "line": {"color": INK, "width": 1}}
    figure.add_scatter(
        x=points[x],
        y=points[y],
        mode="markers",
        marker=marker,
        hovertemplate=literal(f"{model} {x}=%{{x}} {y}=%{{y}}") + ": %{marker.color:+.3f}",
        name="",
    )
    x_axis, y_axis = ({"type": "log", "dtick": 1} if log else {} for log in logs)
    return figure.update_layout(xaxis=x_axis, yaxis=y_axis)


def importance(table: pd.DataFrame) -> go.Figure:
    method = table.method.iloc[0]
    uncertainty = "with 95% intervals" if table.low.notna().any() else "from one seed"
    figure = new_figure(
        f"What moves the gain, {uncertainty}", "", "", 150 + 30 * len(table), yaxis_autorange="reversed"
    )
    figure.update_xaxes(title_text=_wrapped(pd.Series([method[0].upper() + method[1:]]), 32)[0])
    error = whiskers(table.importance, table.low, table.high)
    return figure.add_bar(
        y=_wrapped(table.index.map(in_words)),
        x=table.importance,
        error_x=error,
        orientation="h",
        marker_color="#9aa5b1",
        name="",
    )


def between_studies(tuned: pd.DataFrame) -> go.Figure:
    figure = new_figure("Tuned gain of each study, with 95% intervals", "tuned gain", "", 140 + 44 * len(tuned))
    figure.update_layout(yaxis={"autorange": "reversed", "type": "category"}, xaxis_rangemode="tozero")
    error = whiskers(tuned.gain, tuned.gain_low, tuned.gain_high)
    return figure.add_scatter(
        x=tuned.gain, y=_wrapped(tuned.study), error_x=error, mode="markers", marker={"color": INK, "size": 8}, name=""
    )
