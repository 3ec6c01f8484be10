"""Each arm on its own: the best supervised one against the best SSL one, on equal labels and by the same score."""

from typing import Any

import pandas as pd

from tune_ssl.analysis.intervals import estimate
from tune_ssl.analysis.labels import configuration_names, pretrained, settings_by_configuration
from tune_ssl.storage.reader import Results

ARMS = ("ssl", "supervised")


def labels_within(study: Results, budgets: pd.Series) -> pd.Series:
    """Budgets for a class, up to the rows that the largest class has. No budget is that too."""
    most = study.data_size.largest_class
    return budgets.astype(float).fillna(most).clip(upper=most)


def conditions(study: Results) -> pd.DataFrame:
    """For each configuration, what has to be equal before a lower loss means a better recipe.

    `labels` is the budget for a class. `batch` is what a `batch_means` score depends on, and 0 for the true mean.
    """
    settings = settings_by_configuration(study)
    return pd.DataFrame(
        {
            "labels": labels_within(study, settings.labels_per_class),
            "batch": settings.batch_size.where(settings.validation_score == "batch_means", 0),
        }
    )


def _finished(study: Results, arm: str) -> pd.DataFrame:
    """The trials in which this arm ran to its end, whatever became of the other one."""
    trials = study.trials
    return trials[trials[f"{arm}_loss"].notna() & trials.configuration_id.isin(study.distinct)]


def arm_scores(study: Results, arm: str) -> pd.DataFrame:
    """For each configuration, this arm's mean `loss` and `accuracy` over its finished `seeds`, and its conditions."""
    trials = _finished(study, arm)
    trials = trials[pretrained(trials)] if arm == "ssl" and pretrained(trials).any() else trials
    scores = trials.groupby("configuration_id").agg(
        loss=(f"{arm}_loss", "mean"), accuracy=(f"{arm}_accuracy", "mean"), seeds=("seed", "size")
    )
    return scores.join(conditions(study))


def alike(scores: pd.DataFrame, condition: pd.Series) -> pd.DataFrame:
    return scores[(scores.labels == condition.labels) & (scores.batch == condition.batch)]


def _best(scores: pd.DataFrame) -> pd.Series:
    """Where any has several seeds, those with one are passed over: they would win by luck. So would `batch_means`."""
    for preferred in (lambda rows: rows.seeds > 1), (lambda rows: rows.batch == 0):
        scores = scores[preferred(scores)] if preferred(scores).any() else scores
    return scores.loc[scores.loss.idxmin()]


def best_of(study: Results, arm: str) -> pd.Series:
    """This arm's row of `arm_scores` that is the one to use, whatever its label budget."""
    return _best(arm_scores(study, arm))


def tuned_gain(study: Results) -> pd.DataFrame:
    """One row, or none where no two arms can be compared. The gain is over the seeds that both have."""
    supervised, ssl = arm_scores(study, "supervised"), arm_scores(study, "ssl")
    matched = ssl.set_index(["labels", "batch"]).index.isin(supervised.set_index(["labels", "batch"]).index)
    if not matched.any():
        return pd.DataFrame()
    winner = _best(ssl[matched])
    best, names = {"supervised": _best(alike(supervised, winner)), "ssl": winner}, configuration_names(study)
    row, losses = dict[str, Any](), {}
    for arm, scores in best.items():
        row |= {f"{arm}_id": scores.name, f"{arm}_configuration": names[scores.name]}
        row |= {f"{arm}_loss": scores.loss, f"{arm}_accuracy": scores.accuracy}
        losses[arm] = _finished(study, arm).set_index(["configuration_id", "seed"])[f"{arm}_loss"][scores.name]
    paired = (losses["supervised"] - losses["ssl"]).dropna()
    gain = estimate(paired if len(paired) else [row["supervised_loss"] - row["ssl_loss"]])
    return pd.DataFrame(
        [row | {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high, "seeds": len(paired)}]
    )


def pareto_front(study: Results) -> pd.DataFrame:
    """Each arm's configurations that no other beats in loss, training time and size at once, on equal conditions."""
    trials, tables = study.trials, []
    seconds = {
        "supervised": trials.supervised_seconds,
        "ssl": trials.pretrain_seconds.fillna(0) + trials.finetune_seconds,
    }
    for arm in ARMS if pretrained(trials).any() else ["supervised"]:
        costs = (
            _finished(study, arm).assign(seconds=seconds[arm]).groupby("configuration_id")[["seconds", "parameters"]]
        )
        tables.append(arm_scores(study, arm).join(costs.mean().astype(float)).assign(arm=arm))
    # Sorted by loss, a row can be beaten only by one before it.
    table = pd.concat(tables).sort_values(["loss", "seconds", "parameters"]).reset_index()
    kept = []
    for _, rows in table.groupby(["labels", "batch"]):
        front: list[Any] = []
        for row in rows.itertuples():
            if not any(other.seconds <= row.seconds and other.parameters <= row.parameters for other in front):
                front.append(row)
        kept += [row.Index for row in front]
    table["configuration"] = table.configuration_id.map(configuration_names(study))
    columns = ["configuration", "arm", "loss", "accuracy", "seconds", "parameters", "seeds", "configuration_id"]
    return table.loc[sorted(kept), columns].reset_index(drop=True)
