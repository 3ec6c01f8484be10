"""Does pretraining help? The paired gain of each configuration, and what it costs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tune_ssl.analysis.arms import ssl_seconds
from tune_ssl.analysis.labels import configuration_names, pretrained, settings_by_configuration
from tune_ssl.analysis.scored import ScoredResults, gains
from tune_ssl.analysis.standings import completed, standings
from tune_ssl.analysis.verdicts import CANT_TELL, CONTROL, ONE_SEED, counterpart, verdict
from tune_ssl.scoring.intervals import ALPHA, Noise, holm, needed, score_estimate, share_interval
from tune_ssl.storage.reader import Results, once_a_study
from tune_ssl.storage.schema import ARMS, STAGES


def number_compared(study: Results) -> int:
    """Every configuration that had two seeds or more. Pruning picks the lucky ones, so the pruned count too."""
    names = study.trials.configuration_id
    return max(1, int((names[pretrained(study.trials) & names.isin(study.distinct)].value_counts() > 1).sum()))


def comparisons(study: ScoredResults) -> pd.DataFrame:
    """`standings` with each gain's spread, 95% interval, corrected p-value and verdict."""
    table, metric, compared = standings(study), study.metric, number_compared(study)
    table.insert(0, "configuration", configuration_names(study).reindex(table.index))
    table["gain_sd"] = completed(study).groupby("configuration_id").gain.std()
    gain, noise = table.gain.to_numpy(float), _gain_noise(study, metric, table.index)
    table["gain_low"], table["gain_high"] = gain - noise.margin(), gain + noise.margin()
    control = ~pretrained(settings_by_configuration(study))[table.index].to_numpy(bool)
    cautious = noise.with_usual_seed_noise(~control)
    # A control is no test of pretraining, so it takes no rank among those that are.
    table["p_value"] = corrected = holm(np.where(control, np.nan, cautious.p_value(gain)), compared)
    other = gains(table, counterpart(metric)).to_numpy(float), _gain_noise(study, counterpart(metric), table.index)
    table["verdict"] = np.select(
        [control, noise.seeds < 2], [CONTROL, ONE_SEED], verdict(metric, gain, corrected < ALPHA, *other)
    )
    unclear = (table.verdict == CANT_TELL).to_numpy()
    seeds, texts_factor = needed(gain[unclear], Noise(*(each[unclear] for each in cautious)), compared)
    table["seeds_needed"] = pd.Series(seeds, table.index[unclear], float)
    texts = np.ceil(texts_factor * study.scored_texts) if study.has_predictions else np.nan
    table["texts_needed"] = pd.Series(texts, table.index[unclear], float)
    table["seeds_left_out"] = study.trials.configuration_id.value_counts().reindex(table.index) - table.seeds
    for arm in reversed(ARMS):
        table[f"{arm}_accuracy_low"], table[f"{arm}_accuracy_high"] = _accuracy_intervals(study, arm, table)
    return table


@once_a_study
def by_seed(study: Results, column: str = "gain") -> pd.DataFrame:
    """A row for each configuration and a column for each seed, of completed trials."""
    return completed(study).pivot(index="configuration_id", columns="seed", values=column)


def by_seed_over_one_baseline(study: Results) -> pd.DataFrame:
    """`by_seed` for what pools gains, which have to be over one baseline. It takes that of most configurations."""
    table = by_seed(study)
    baselines = settings_by_configuration(study).baseline[table.index]
    return table[(baselines == baselines.mode().min()).to_numpy(bool)] if len(table) else table


def seeds_and_values(table: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each row of `by_seed`: its configuration, and the seeds that it has with their values."""
    for name, row in zip(table.index, table.to_numpy(float), strict=True):
        yield name, table.columns.to_numpy()[~np.isnan(row)], row[~np.isnan(row)]


def _gain_noise(study: ScoredResults, metric: str, names: pd.Index) -> Noise:
    trials = completed(study)
    table = trials.assign(gain=gains(trials, metric)).pivot(index="configuration_id", columns="seed", values="gain")
    return Noise.stacked(
        Noise.of(values, study.gain_deviations(name, metric, seeds) if len(seeds) > 1 else None)
        for name, seeds, values in seeds_and_values(table.loc[names])
    )


def _accuracy_intervals(study: ScoredResults, arm: str, table: pd.DataFrame) -> np.ndarray:
    """(2, configurations). One seed's interval needs only the number of texts, so its file is not read."""
    texts = study.different_texts if study.has_predictions else np.nan
    ends = np.array(share_interval(table[f"{arm}_accuracy"].to_numpy(float), texts))
    for place, (name, seeds, values) in enumerate(seeds_and_values(by_seed(study, f"{arm}_accuracy").loc[table.index])):
        if len(seeds) > 1:
            noise = Noise.of(values, study.deviations(name, arm, "accuracy", seeds))
            ends[:, place] = score_estimate("accuracy", values.mean(), noise)[1:]
    return ends


def cost(study: Results) -> pd.DataFrame:
    """For each configuration, the mean seconds of a seed's training without pretraining and with it."""
    seconds = completed(study).groupby("configuration_id")[[f"{stage}_seconds" for stage in STAGES]].mean()
    table = pd.DataFrame({"seconds_without": seconds.supervised_seconds, "seconds_with": ssl_seconds(seconds)})
    return table.assign(ratio=table.seconds_with / table.seconds_without)


def still_improving(study: Results) -> pd.DataFrame:
    """The stages of completed trials whose best epoch was their last."""
    last = study.epochs.groupby(["trial_id", "stage"], as_index=False).epoch.max()
    stages = [stage for stage in STAGES if stage != "self_training"]  # Its length is fixed.
    columns = {f"{stage}_best_epoch": stage for stage in stages}
    best = completed(study).rename(columns=columns).melt(["trial_id", "configuration_id"], stages, "stage", "epoch")
    return best.dropna().astype({"stage": "string", "epoch": "int32"}).merge(last)
