"""Does pretraining help? The paired gain of each configuration, and of the best against the best."""

import numpy as np
import pandas as pd

from tune_ssl.analysis.intervals import ALPHA, estimate, holm, margin, p_values, seeds_needed
from tune_ssl.analysis.labels import settings_by_configuration, variant_names
from tune_ssl.analysis.standings import completed, standings
from tune_ssl.results.reader import Results
from tune_ssl.results.schema import STAGES

HELPS, HURTS, CANT_TELL, ONE_SEED, CONTROL = "helps", "hurts", "can't tell", "one seed", "no pretraining"


def _pretrained(settings: pd.DataFrame) -> pd.Series:
    """Here, or by someone else."""
    return (settings.pretrain_epochs > 0) | settings.pretrained.notna() | settings.vectors.notna()


def number_compared(study: Results) -> int:
    """Every configuration that had two seeds or more. Pruning picks the lucky ones, so the pruned count too."""
    return max(1, int((study.trials.configuration_id[_pretrained(study.trials)].value_counts() > 1).sum()))


def comparisons(study: Results) -> pd.DataFrame:
    """`standings` with each gain's spread, 95% interval, corrected p-value and verdict."""
    table = standings(study)
    table.insert(0, "configuration", (table.model + " " + variant_names(study).reindex(table.index)).str.strip())
    table["gain_sd"] = completed(study).groupby("configuration_id").ssl_performance.std()
    mean, deviation, seeds = (table[name].to_numpy(float) for name in ("ssl_performance", "gain_sd", "seeds"))
    half, compared = margin(deviation / np.sqrt(seeds), seeds), number_compared(study)
    table["gain_low"], table["gain_high"] = mean - half, mean + half
    table["p_value"] = corrected = holm(p_values(mean, deviation, seeds), compared)
    control = ~_pretrained(settings_by_configuration(study))[table.index].to_numpy()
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


def tuned_gain(study: Results, compared: pd.DataFrame) -> pd.DataFrame:
    """One row, or none in an empty study: the best supervised configuration against the best SSL one.

    Where any configuration has several seeds, those with one are passed over: they would win by luck. The
    gain is over the seeds that both have.
    """
    if compared.empty:
        return pd.DataFrame()
    candidates = compared[compared.seeds > 1] if (compared.seeds > 1).any() else compared
    pretrained = candidates[candidates.verdict != CONTROL]
    supervised = candidates.loc[candidates.supervised_loss.idxmin()]
    ssl = candidates.loc[(pretrained if len(pretrained) else candidates).ssl_loss.idxmin()]
    paired = (
        by_seed(study, "supervised_loss").loc[supervised.name] - by_seed(study, "ssl_loss").loc[ssl.name]
    ).dropna()
    gain = estimate(paired if len(paired) else [supervised.supervised_loss - ssl.ssl_loss])
    row = {
        "supervised_id": supervised.name,
        "supervised_configuration": supervised.configuration,
        "supervised_loss": supervised.supervised_loss,
        "supervised_accuracy": supervised.supervised_accuracy,
        "ssl_id": ssl.name,
        "ssl_configuration": ssl.configuration,
        "ssl_loss": ssl.ssl_loss,
        "ssl_accuracy": ssl.ssl_accuracy,
        "gain": gain.value,
        "gain_low": gain.low,
        "gain_high": gain.high,
        "seeds": len(paired),
    }
    return pd.DataFrame([row])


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
