"""A study's configurations side by side, and where it stands."""

import json
from typing import Any

import pandas as pd

from tune_ssl.analysis.scored import gains
from tune_ssl.storage.reader import Results, once_a_study
from tune_ssl.storage.schema import SCORES, STATUSES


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


def status_of(study: Results) -> dict[str, Any]:
    """Progress and the best so far, as plain JSON values."""
    running, progress, counts = study.running, study.progress, study.trials.status.value_counts()
    best = json.loads(standings(study).head(1).reset_index().to_json(orient="records", double_precision=15))
    return {
        "study": str(study.location),
        "data": study.description["data"]["name"],
        "quick": study.description["quick"],
        "running": running,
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
