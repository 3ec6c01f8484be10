"""Each arm's scores on their own, and the conditions under which two of them can be compared."""

from typing import Any

import pandas as pd

from tune_ssl.analysis.labels import configuration_names, pretrained, settings_by_configuration
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.storage.reader import Results, once_a_study
from tune_ssl.storage.schema import ARMS

CONDITIONS = ["labels", "batch", "baseline"]


def labels_within(study: Results, budgets: pd.Series) -> pd.Series:
    """Budgets for a class, up to the rows that the largest class has. No budget is that too."""
    most = study.data_size.largest_class
    return budgets.astype(float).fillna(most).clip(upper=most)


@once_a_study
def conditions(study: Results) -> pd.DataFrame:
    """For each configuration, what has to be equal before a lower loss means a better recipe.

    `labels` is the budget for a class. `batch` is what a `batch_means` score depends on, and 0 for the true mean.
    `baseline` has to be equal too before the difference between two arms is a gain.
    """
    settings = settings_by_configuration(study)
    return pd.DataFrame(
        {
            "labels": labels_within(study, settings.labels_per_class),
            "batch": settings.batch_size.where(settings.validation_score == "batch_means", 0),
            "baseline": settings.baseline,
        }
    )


@once_a_study
def finished(study: Results, arm: str) -> pd.DataFrame:
    """The trials in which this arm ran to its end, whatever became of the other one."""
    trials = study.trials
    return trials[trials[f"{arm}_loss"].notna() & trials.configuration_id.isin(study.distinct)]


@once_a_study
def arm_scores(study: Results, arm: str) -> pd.DataFrame:
    """For each configuration, this arm's mean of each metric over its finished `seeds`, and its conditions."""
    trials = finished(study, arm)
    trials = trials[pretrained(trials)] if arm == "ssl" and pretrained(trials).any() else trials
    means = {metric: (f"{arm}_{metric}", "mean") for metric in METRIC_SIGNS}
    scores = trials.groupby("configuration_id").agg(**means, seeds=("seed", "size"))
    return scores.join(conditions(study))


def alike(scores: pd.DataFrame, condition: pd.Series) -> pd.DataFrame:
    return scores[(scores[CONDITIONS] == condition[CONDITIONS]).all(axis=1)]


def ssl_seconds(table: pd.DataFrame) -> pd.Series:
    return table.pretrain_seconds.fillna(0) + table.finetune_seconds + table.self_training_seconds.fillna(0)


def arm_costs(study: Results) -> pd.DataFrame:
    """A row for each arm of each configuration: its scores, seconds of training and parameters."""
    trials, tables = study.trials, []
    seconds = {
        "supervised": trials.supervised_seconds,
        "ssl": ssl_seconds(trials),
    }
    for arm in ARMS if pretrained(trials).any() else ["supervised"]:
        costs = finished(study, arm).assign(seconds=seconds[arm]).groupby("configuration_id")[["seconds", "parameters"]]
        tables.append(arm_scores(study, arm).join(costs.mean().astype(float)).assign(arm=arm))
    table = pd.concat(tables).reset_index()
    return table.assign(configuration=table.configuration_id.map(configuration_names(study)))


def pareto_front(study: Results) -> pd.DataFrame:
    """Each arm's configurations that no other beats in metric, training time and size at once, on equal conditions."""
    # With the best scores first, a row can be beaten only by one before it.
    table = arm_costs(study)
    table = table.sort_values([study.metric, "seconds", "parameters"], ascending=[study.metric == "loss", True, True])
    table = table.reset_index(drop=True)
    kept = []
    for _, rows in table.groupby(["labels", "batch"]):
        front: list[Any] = []
        for row in rows.itertuples():
            if not any(other.seconds <= row.seconds and other.parameters <= row.parameters for other in front):
                front.append(row)
        kept += [row.Index for row in front]
    columns = ["configuration", "arm", *METRIC_SIGNS, "seconds", "parameters", "seeds", "configuration_id"]
    return table.loc[sorted(kept), columns].reset_index(drop=True)
