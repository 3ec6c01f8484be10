"""Plans, data, status and results as text."""

import shlex
from collections.abc import Mapping
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from tune_ssl.analysis.standings import standings
from tune_ssl.results.schema import LOG_FILE, SCORES, STATUSES
from tune_ssl.results.study import Study, caption
from tune_ssl.terminal.text import count, duration, printable, size
from tune_ssl.tuning.planning import Plan

LONG_ON_A_CPU = 12 * 3600
TABLE_ROWS = 30


def plan_text(plan: Plan) -> str:
    soonest, latest = map(duration, plan.seconds_range)
    named = f" ({plan.named_trials:,} named)" * (plan.named_trials != plan.trials)
    lines = [
        f"{plan.space}, {plan.algorithm} ({caption(plan.data, plan.quick)})",
        f"{count(plan.trials, 'trial')}{named} of {count(plan.configurations, 'configuration')}, "
        f"{plan.trials_to_run:,} to run. {count(plan.stages, 'distinct stage')}, {plan.cached_stages:,} cached.",
    ]
    if plan.trials_to_run:
        span = f"About {latest}" if soonest == latest else f"From {soonest} to {latest}"
        lines.append(f"{span} on {plan.hardware} in {plan.precision}.")
    if plan.device == "cpu" and plan.seconds_range[1] > LONG_ON_A_CPU:
        remedy = "Lower epochs with --set" if plan.quick else "Add --quick for small models and few epochs"
        lines.append(f"That is a long wait on a CPU. {remedy}, or run it on a GPU.")
    return printable("\n".join(lines))


def data_text(data: Mapping[str, Any]) -> str:
    splits = ", ".join(f"{rows:,} {name}" for name, rows in data["splits"].items())
    windows = ", ".join(f"{rows:,} {name}" for name, rows in data["windows"].items())
    fewest, most = data["class_sizes"]
    lines = [
        f"Data        {data['data']}: {data['origin']}",
        f"Labeled     {data['rows']:,} rows ({splits}); the longest has {count(data['longest_text'], 'word')}",
        f"Classes     {data['classes']:,}, with {fewest:,} to {most:,} training rows each",
        f"Unlabeled   {count(data['documents'], 'document')}; windows: {windows}",
        f"Vocabulary  {count(data['vocabulary'], 'word')}; {data['unknown_share']:.1%} of validation words are unknown",
        "",
        "As the models see them:",
        *(f"  [{sample['label']}] {sample['text']}" for sample in data["labeled_samples"]),
        *(f"  (window) {text}" for text in data["window_samples"]),
    ]
    return printable("\n".join(lines))


def cache_text(cache: Mapping[str, Any]) -> str:
    freed = f" Pruning freed {size(cache['freed_bytes'])}." * bool(cache["freed_bytes"])
    held = f"{count(cache['stages'], 'stage')} and {count(cache['checkpoints'], 'checkpoint')}"
    return printable(f"{cache['cache']} holds {held} in {size(cache['bytes'])}.{freed}")


def activity_text(configuration: str, seed: int, stage: str, epoch: int, epochs: int) -> str:
    return f"{configuration} seed={seed}: {stage}, epoch {epoch}/{epochs}"


def status_text(status: Mapping[str, Any]) -> str:
    counts = [f"{status[name]:,} {name}" for name in (*STATUSES, "remaining") if status[name] or name == "completed"]
    if status["running"]:
        state = "running" + (f", about {duration(status['seconds_left'])} left" if status["seconds_left"] else "")
    else:
        state = "stopped; run its search again to go on" if status["remaining"] or status["failed"] else "finished"
    lines = [
        f"{status['study']} ({caption(status['data'], status['quick'])}): {state}",
        f"Trials: {', '.join(counts)}",
        *(f"  {activity_text(**activity)}" for activity in status["training"]),
    ]
    if best := status["best"]:
        settings = (
            f"{name}={value}" for name, value in best.items() if name not in ("configuration_id", "seeds", *SCORES)
        )
        lines += [
            f"Best by {status['objective']}: {' '.join(settings)}",
            f"  supervised loss {best['supervised_loss']:.4f}, SSL loss {best['ssl_loss']:.4f}, "
            f"gain {best['ssl_performance']:+.4f}, over {count(best['seeds'], 'seed')}",
        ]
    return printable("\n".join(lines))


def print_results(out: Console, study: Study) -> None:
    ranked = standings(study)
    if len(ranked):
        out.print(printable(f"\nValidation loss, mean over seeds ({study.caption})"))
        out.print(_results_table(ranked.head(TABLE_ROWS)), soft_wrap=False)
        if len(ranked) > TABLE_ROWS:
            out.print(f"The best {TABLE_ROWS} of {len(ranked):,} configurations by {study.description['objective']}.")
        supervised, ssl = ranked.supervised_loss.min(), ranked.ssl_loss.min()
        out.print("A gain above zero means that pretraining helped.")
        out.print(f"Tuned gain, best supervised less best SSL: {supervised:.4f} - {ssl:.4f} = {supervised - ssl:+.4f}")
    for status, trials in study.trials[study.trials.status != "completed"].groupby("status"):
        cause = "" if status == "pruned" else f" The first: {trials.error.iloc[0]}"
        remedy = f" {study.path / LOG_FILE} has more; the same command tries them again." * (status == "failed")
        out.print(printable(f"{count(len(trials), 'trial')} {status}.{cause}{remedy}"))
    out.print(printable(f"Results are in {shlex.quote(str(study.path))}: trials.parquet and epochs.parquet."))


def _results_table(ranked: pd.DataFrame) -> Table:
    settings = [name for name in ranked.columns if name not in SCORES]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in settings:
        table.add_column(
            name.replace("_", " "), justify="left" if ranked[name].dtype == "string" else "right", overflow="fold"
        )
    for name in "supervised", "SSL", "gain":
        table.add_column(name, justify="right", no_wrap=True)
    for row in ranked.to_dict("records"):
        values = ("none" if pd.isna(row[name]) else printable(row[name]) for name in settings)
        table.add_row(
            *values, f"{row['supervised_loss']:.4f}", f"{row['ssl_loss']:.4f}", f"{row['ssl_performance']:+.4f}"
        )
    return table
