"""A study's table and findings in a terminal."""

import math
import re
import textwrap
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.answer import answer, classifier_to_use, next_steps
from tune_ssl.analysis.findings import findings
from tune_ssl.analysis.hypotheses import worth_showing
from tune_ssl.analysis.standings import ranked_by
from tune_ssl.storage.schema import LOG_FILE, REPORT_FILE
from tune_ssl.wording import metric_name, printable, score_text, with_interval

TABLE_ROWS = 20
ARMS = (
    "Supervised is from the labels alone, SSL with the unlabeled text too, and the gain is by how much SSL is better."
)


def print_results(out: Console, study: Analysis) -> None:
    compared = study.comparisons
    if len(compared):
        out.print(printable(f"\nValidation {metric_name(study.metric)}, mean over seeds ({study.caption})"))
        out.print(_filled(out, ARMS))
        out.print(_table(compared.head(TABLE_ROWS), study.metric), soft_wrap=False)
        if len(compared) > TABLE_ROWS:
            out.print(f"The best {TABLE_ROWS} of {len(compared):,} by {ranked_by(study)}.")
    out.print()
    print_findings(out, study)
    for status, trials in study.trials.dropna(subset="error").groupby("status"):
        remedy = f" {study.location / LOG_FILE} has more, and the same command tries again." * (status == "failed")
        out.print(printable(f"The first {status} trial, {trials.trial_id.iloc[0]}: {trials.error.iloc[0]}{remedy}"))
    out.print(printable(f"Results are in {study.location}: trials.parquet, epochs.parquet and {REPORT_FILE}.\n"))
    print_answer(out, study)


def print_answer(out: Console, study: Analysis) -> None:
    out.print(_filled(out, answer(study).sentence), style="bold")
    if len(study.comparisons):
        out.print(_filled(out, f"Use {classifier_to_use(study)}."))
    print_next_steps(out, study)


def print_next_steps(out: Console, study: Analysis) -> None:
    for purpose, command in next_steps(study).items():
        out.print(printable(f"{purpose}:\n    {command}"))


def _filled(out: Console, text: str, **indents: Any) -> str:
    return textwrap.fill(printable(text), min(out.width, 100) if out.is_terminal else 10**6, **indents)


def print_findings(out: Console, study: Analysis) -> None:
    sentences = findings(study)
    for number, row in worth_showing(study, study.hypotheses).iterrows():
        effect = with_interval(row.effect, row.low, row.high)
        sentences.append(f'Hypothesis {number}, "{row.hypothesis}": {row.verdict}, with an effect of {effect}.')
    out.print(printable(f"Findings of {study.location} ({study.caption})"))
    for sentence in sentences:
        # A command gets a line of its own, unbroken, so that it can be copied.
        text, *command = re.split(r" (?=tune-ssl search |tune_ssl\.search\()", printable(sentence), maxsplit=1)
        out.print(_filled(out, text, initial_indent="- ", subsequent_indent="  "))
        if command:
            out.print(f"    {command[0]}")
    out.print()


def _table(compared: pd.DataFrame, metric: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column("configuration", overflow="fold")
    for name in "supervised", "SSL", "gain", "±95%":
        table.add_column(name, justify="right", no_wrap=True)
    for name in "verdict", "baseline":
        table.add_column(name, no_wrap=True)
    scale, digits = (1, 3) if metric == "loss" else (100, 1)
    for row in compared.itertuples():
        margin = "" if math.isnan(row.gain_low) else f"{scale * (row.gain_high - row.gain):.{digits}f}"
        scores = (score_text(metric, getattr(row, f"{arm}_{metric}")) for arm in ("supervised", "ssl"))
        table.add_row(
            printable(row.configuration), *scores, f"{scale * row.gain:+.{digits}f}", margin, row.verdict, row.baseline
        )
    return table
