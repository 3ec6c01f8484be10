"""A study's configurations side by side, and where it stands."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tune_ssl.analysis.scored import gains
from tune_ssl.storage.reader import Results, once_a_study
from tune_ssl.storage.schema import SCORES, STATUSES
from tune_ssl.wording import count, duration

RUNNING, FINISHED, STOPPED, DEAD, COPIED = "running", "finished", "stopped", "dead", "copied"
UNFINISHED = STOPPED, DEAD


@once_a_study
def completed(study: Results) -> pd.DataFrame:
    """The only trials that a paired comparison uses, with their `gain` in the study's metric."""
    trials = study.trials[(study.trials.status == "completed") & study.trials.configuration_id.isin(study.distinct)]
    return trials.assign(gain=gains(trials, study.metric))


def ranked_by(study: Results) -> str:
    """The study's objective, with the gain in its metric standing for that in the loss."""
    return "gain" if study.description["objective"] == "ssl_performance" else study.description["objective"]


def standings(study: Results) -> pd.DataFrame:
    """For each configuration, the means over its completed seeds, best first by the study's objective."""
    trials = completed(study).groupby("configuration_id", sort=True)
    table = trials[list(dict.fromkeys(["model", "baseline", *study.varied]))].first()
    table["seeds"] = trials.size()
    table[[*SCORES, "gain"]] = trials[[*SCORES, "gain"]].mean()
    return table.sort_values(ranked_by(study), ascending=ranked_by(study) == "ssl_loss", kind="stable")


def state_of(running: bool, progress: Mapping[str, Any]) -> str:
    """A search that ends in order says so in its last progress, and one that was killed could not."""
    if running:
        return RUNNING
    if progress.get("trials", 0) <= progress.get("finished", 0):
        return FINISHED
    return COPIED if progress.get("copied") else STOPPED if progress.get("ended", True) else DEAD


def state_text(state: str, progress: Mapping[str, Any]) -> str:
    done = f"{progress.get('finished', 0):,} of {count(progress.get('trials', 0), 'trial')}"
    if state == RUNNING and progress.get("ended", True):
        return "A search is starting or ending, or its winners are being confirmed."
    if state == RUNNING:
        waiting = "".join(f" {line.rstrip('.')}." for line in progress["waiting"])
        return f"The search is running: {done} done, about {duration(progress['seconds_left'])} left.{waiting}"
    if state == COPIED:
        return f"This copy was made while the search was running, after {done}."
    how = {STOPPED: "was stopped", DEAD: "died"}.get(state)
    return f"The search {how} after {done}. Its command goes on from there." if how else ""


def status_of(study: Results) -> dict[str, Any]:
    """Progress and the best so far, as plain JSON values."""
    running, progress, counts = study.running, study.progress, study.trials.status.value_counts()
    best = json.loads(standings(study).head(1).reset_index().to_json(orient="records", double_precision=15))
    return {
        "study": str(study.location),
        "data": study.description["data"]["name"],
        "quick": study.description["quick"],
        "running": running,
        "state": state_of(running, progress),
        "trials": len(study.trials),
        **{status: int(counts.get(status, 0)) for status in STATUSES},
        "remaining": progress.get("trials", 0) - progress.get("finished", 0),
        "seconds_left": progress.get("seconds_left") if running else None,
        "training": progress.get("running", []) if running else [],
        "waiting": progress.get("waiting", []) if running else [],
        "objective": study.description["objective"],
        "metric": study.metric,
        "best": best[0] if best else None,
    }
