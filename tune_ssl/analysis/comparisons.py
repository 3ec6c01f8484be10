"""Does pretraining help? The paired gain of each configuration, and what it costs."""

import numpy as np
import pandas as pd

from tune_ssl.analysis.intervals import ALPHA, holm, margin, p_values, seeds_needed
from tune_ssl.analysis.labels import configuration_names, pretrained, settings_by_configuration
from tune_ssl.analysis.standings import completed, standings
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import STAGES

HELPS, HURTS, CANT_TELL, ONE_SEED, CONTROL = "helps", "hurts", "can't tell", "one seed", "no pretraining"


def number_compared(study: Results) -> int:
    """Every configuration that had two seeds or more. Pruning picks the lucky ones, so the pruned count too."""
    names = study.trials.configuration_id
    return max(1, int((names[pretrained(study.trials) & names.isin(study.distinct)].value_counts() > 1).sum()))


def comparisons(study: Results) -> pd.DataFrame:
    """`standings` with each gain's spread, 95% interval, corrected p-value and verdict."""
    table = standings(study)
    table.insert(0, "configuration", configuration_names(study).reindex(table.index))
    table["gain_sd"] = completed(study).groupby("configuration_id").ssl_performance.std()
    mean, deviation, seeds = (table[name].to_numpy(float) for name in ("ssl_performance", "gain_sd", "seeds"))
    half, compared = margin(deviation / np.sqrt(seeds), seeds), number_compared(study)
    table["gain_low"], table["gain_high"] = mean - half, mean + half
    control = ~pretrained(settings_by_configuration(study))[table.index].to_numpy()
    # A control is no test of pretraining, so it takes no rank among those that are.
    table["p_value"] = corrected = holm(np.where(control, np.nan, p_values(mean, deviation, seeds)), compared)
    cases = {CONTROL: control, ONE_SEED: seeds < 2, CANT_TELL: ~(corrected < ALPHA), HELPS: mean > 0}
    verdicts = np.select(list(cases.values()), list(cases), HURTS)
    table["verdict"] = verdicts
    needed = np.maximum(seeds_needed(mean, deviation, compared), seeds + 1)
    table["seeds_needed"] = np.where(verdicts == CANT_TELL, needed, np.nan)
    table["seeds_left_out"] = study.trials.configuration_id.value_counts().reindex(table.index) - table.seeds
    return table


def by_seed(study: Results, column: str = "ssl_performance") -> pd.DataFrame:
    """A row for each configuration and a column for each seed, of completed trials."""
    return completed(study).pivot(index="configuration_id", columns="seed", values=column)


def cost(study: Results) -> pd.DataFrame:
    """For each configuration, the mean seconds of a seed's training without pretraining and with it."""
    seconds = completed(study).groupby("configuration_id")[[f"{stage}_seconds" for stage in STAGES]].mean()
    with_pretraining = seconds.pretrain_seconds.fillna(0) + seconds.finetune_seconds
    table = pd.DataFrame({"seconds_without": seconds.supervised_seconds, "seconds_with": with_pretraining})
    return table.assign(ratio=table.seconds_with / table.seconds_without)


def still_improving(study: Results) -> pd.DataFrame:
    """The stages of completed trials whose best epoch was their last."""
    last = study.epochs.groupby(["trial_id", "stage"], as_index=False).epoch.max()
    columns = {f"{stage}_best_epoch": stage for stage in STAGES}
    best = completed(study).rename(columns=columns).melt(["trial_id", "configuration_id"], STAGES, "stage", "epoch")
    return best.dropna().astype({"stage": "string", "epoch": "int32"}).merge(last)
