"""A study's configurations side by side, and where it stands."""

import json
from typing import Any

import pandas as pd

from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import SCORE_SIGNS, SCORES, STATUSES


def completed(study: Results) -> pd.DataFrame:
    """The only trials that a paired comparison uses."""
    return study.trials[(study.trials.status == "completed") & study.trials.configuration_id.isin(study.distinct)]


def standings(study: Results) -> pd.DataFrame:
    """For each configuration, the means over its completed seeds, best first by the study's objective."""
    trials = completed(study).groupby("configuration_id", sort=True)
    table = trials[list(dict.fromkeys(["model", *study.varied]))].first()
    table["seeds"] = trials.size()
    table[list(SCORES)] = trials[list(SCORES)].mean()
    objective = study.description["objective"]
    return table.sort_values(objective, ascending=SCORE_SIGNS[objective] < 0, kind="stable")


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
        "best": best[0] if best else None,
    }
