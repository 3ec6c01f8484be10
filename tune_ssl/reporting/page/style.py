"""What all figures share: one colour for each model, and one plain layout."""

import html
import itertools
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from tune_ssl.spec.catalog import MODELS

# Okabe and Ito's colours and two of Tol's, chosen to stay apart under the common forms of colour blindness.
PALETTE = ("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C7A00", "#882255", "#332288")
_COLOURS = dict(zip(MODELS, itertools.cycle(PALETTE)))
INK, FAINT = "#1f2933", "#e4e7eb"
DIVERGING = [[0, "#b35806"], [0.5, "#f7f7f7"], [1, "#542788"]]
ARM_COLOURS = {"ssl": "#542788", "supervised": "#b35806"}
GAIN = "Gain from unlabeled text"

_AXIS = {
    "gridcolor": FAINT,
    "zerolinecolor": "#7b8794",
    "automargin": True,
    "title": {"standoff": 8},
    "exponentformat": "none",
}
_TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "plot_bgcolor": "white",
        "paper_bgcolor": "white",
        "margin": {"l": 10, "r": 16, "t": 40, "b": 10},
        "title": {"x": 0.01, "xref": "container", "y": 1, "yanchor": "top", "pad": {"t": 10}, "font": {"size": 14}},
        "legend": {
            "orientation": "h",
            "x": 0.5,
            "xanchor": "center",
            "xref": "container",
            "y": 0,
            "yanchor": "bottom",
            "yref": "container",
        },
        "hovermode": "closest",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


def colour(model: str) -> str:
    return _COLOURS.get(model, INK)


def literal(text: object) -> str:
    """plotly reads some HTML in its labels."""
    return html.escape(str(text), quote=False)


def new_figure(title: str, x: str, y: str, height: int = 380, **layout: Any) -> go.Figure:
    axes = {"xaxis_title_text": _sentence(x), "yaxis_title_text": _sentence(y)}
    return go.Figure(layout=dict(template=_TEMPLATE, title_text=_sentence(title), height=height, **axes, **layout))


def by_model(table: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each model's rows in a fixed order, with the name and colour of their trace."""
    models = sorted(set(table.model), key=lambda model: ([*MODELS, model].index(model), model))
    return [(table[table.model == model], {"name": literal(model), "marker_color": colour(model)}) for model in models]


def tick_format(metric: str) -> str | None:
    return None if metric == "loss" else ".1~%"


def whiskers(value: pd.Series, low: pd.Series, high: pd.Series) -> dict[str, Any]:
    return {"type": "data", "array": high - value, "arrayminus": value - low, "thickness": 1.2, "width": 0}


def gain_whiskers(rows: pd.DataFrame) -> dict[str, Any]:
    return whiskers(rows.gain, rows.gain_low, rows.gain_high)


def spans_decades(values: pd.Series) -> bool:
    """Whether values are spread by ratio, and so suit a log axis."""
    distinct = values.drop_duplicates()
    crowded_low = len(distinct) < 3 or distinct.median() < distinct.max() / 3
    return bool(distinct.min() > 0 and distinct.max() >= 8 * distinct.min() and crowded_low)


def _sentence(text: str) -> str:
    return literal(text[:1].upper() + text[1:])
