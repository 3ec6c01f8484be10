"""The numbers behind the figures. A view is empty where the study didn't vary what it shows."""

import math

import numpy as np
import pandas as pd

from tune_ssl.analysis.arms import arm_scores, labels_within
from tune_ssl.analysis.comparisons import by_seed_over_one_baseline
from tune_ssl.analysis.labels import as_text, configuration_names, in_words, settings_by_configuration, variant_names
from tune_ssl.analysis.scored import gains
from tune_ssl.analysis.standings import completed, ranked_by
from tune_ssl.spec.settings import Settings
from tune_ssl.spec.space_files import load_space
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import ARMS, settings_of

MAX_BOXES, MAX_BOX_LABEL = 12, 36
MAX_LINES = 4
MIN_BOX_SEEDS = 3


def spread(study: Results, compared: pd.DataFrame) -> pd.DataFrame:
    """Each trial's gain, for a few variants that have short names and enough seeds for a box plot."""
    repeated = compared.index[compared.seeds >= MIN_BOX_SEEDS]
    trials = completed(study)[completed(study).configuration_id.isin(repeated)]
    table = trials[["model", "seed", "gain"]].assign(variant=trials.configuration_id.map(variant_names(study)))
    return (
        table.loc[trials.sort_values([*study.varied, "seed"]).index]
        if table.variant.nunique() <= MAX_BOXES and (table.variant.astype("string").str.len() <= MAX_BOX_LABEL).all()
        else table[:0]
    )


def along(study: Results, compared: pd.DataFrame, setting: str) -> pd.DataFrame:
    """The gain against one setting, for the few variants that take it through most of its values."""
    if setting not in study.varied:
        return pd.DataFrame()
    table = compared.assign(variant=variant_names(study, without=(setting,))).dropna(subset=setting)
    if setting == "labels_per_class":
        table[setting] = labels_within(study, table[setting]).astype(int)
    points = table.groupby(["variant", "model"])[setting].transform("size")
    table = table[(points > 1) & (points > points.max() / 2)]
    table = table if table.variant.nunique() <= MAX_LINES else table[:0]
    return table[["variant", "model", setting, "gain", "gain_low", "gain_high"]].sort_values(["variant", setting])


def label_worth(study: Results) -> pd.DataFrame:
    """For each label budget, each arm's best accuracy, and the budget that the supervised arm needs to match."""
    scores = {arm: arm_scores(study, arm) for arm in reversed(ARMS)}
    baseline = scores["ssl"].sort_values("accuracy").baseline.tail(1)
    best = {
        f"{arm}_accuracy": rows[rows.baseline.isin(baseline)].groupby("labels").accuracy.max()
        for arm, rows in scores.items()
    }
    table = pd.DataFrame(best).drop(math.inf, errors="ignore").dropna(subset="supervised_accuracy").sort_index()
    if len(table) < 2:
        return pd.DataFrame()
    reached, budgets = np.maximum.accumulate(table.supervised_accuracy), np.log(table.index)
    table["worth"] = np.exp(np.interp(table.ssl_accuracy, reached, budgets, left=np.nan, right=np.nan))
    reference = study.reference.groupby(labels_within(study, study.reference.labels_per_class)).accuracy.first()
    table = table.assign(reference_accuracy=reference)
    return table.set_axis(table.index.astype(int).rename("labels_per_class")).reset_index()


def flips(study: Results, compared: pd.DataFrame) -> pd.DataFrame:
    """For designs that change one or two settings at a time: the gain of each base and of each change from it."""
    rows, names = [], variant_names(study)
    designs = [design for design in load_space(study.description["space"]).designs if design.combine != "full"]
    ran = (
        settings_by_configuration(study).sort_values("pretext_size").to_dict("index")
        if any(design.fit for design in designs)
        else {}
    )
    sizes = {name: settings_of({**row, "seed": 0}) for name, row in ran.items()}

    def name_of(planned: Settings) -> str:
        """A fitted configuration ran with the most text that there was, up to its size."""
        lowered = (
            name
            for name, each in reversed(sizes.items())
            if (each.pretext_size or math.inf) <= (planned.pretext_size or math.inf)
            and planned.replace(pretext_size=each.pretext_size).configuration_id == name
        )
        return next(lowered, planned.configuration_id)

    for design in designs:
        for base in design.bases:
            for point in design.points(base):
                origin = name_of(design.settings_at(base, {name: point[name] for name in design.for_each}))
                changed = [f"{in_words(name)} {as_text(point[name])}" for name in design.axes if name in point]
                if origin in names.index:
                    title = f"{design.combine.replace('_', ' ')}, from {names[origin] or 'the base'}"
                    rows.append((title, ", ".join(changed) or "no change", name_of(design.settings_at(base, point))))
    table = pd.DataFrame(rows, columns=["base", "change", "configuration_id"]).astype("string")
    return table.join(compared[["model", "gain", "gain_low", "gain_high"]], on="configuration_id", how="inner")


def surface(study: Results, compared: pd.DataFrame, importance: pd.DataFrame) -> pd.DataFrame:
    """The mean gain of each model over two settings: the only two of a grid, or the two most important sampled ones."""
    settings = [name for name in importance.index if name in study.varied and name != "model"]
    if study.description["algorithm"] != "grid":
        settings = [name for name in settings if compared[name].dtype != "string" and compared[name].notna().all()][:2]
    if len(settings) != 2:
        return pd.DataFrame()
    compared = compared.loc[by_seed_over_one_baseline(study).index]
    return compared.groupby(["model", *settings], as_index=False, dropna=False).gain.mean()


def best_so_far(study: Results) -> pd.DataFrame:
    """Each configuration's objective, and the best yet, against the training time of all trials up to its last."""
    objective = ranked_by(study)
    trials = study.trials.sort_values("finished_at", kind="stable")
    trials = trials.assign(training_seconds=trials.seconds.cumsum(), gain=gains(trials, study.metric))
    trials = trials[trials.status == "completed"]
    table = trials.groupby("configuration_id").agg(
        model=("model", "first"), training_seconds=("training_seconds", "last"), value=(objective, "mean")
    )
    table, sign = table.sort_values("training_seconds"), -1 if objective == "ssl_loss" else 1
    return table.assign(configuration=configuration_names(study), best=sign * np.maximum.accumulate(sign * table.value))


def by_pretraining_length(study: Results) -> pd.DataFrame:
    """The mean gain of each configuration at each of ASHA's rungs that it reached."""
    rungs = study.rungs.assign(gain=gains(study.rungs, study.metric)).dropna(subset="gain")
    table = rungs.groupby(["configuration_id", "pretrain_epochs"], as_index=False).gain.mean()
    named = settings_by_configuration(study)[["model"]].assign(configuration=configuration_names(study))
    return table.join(named, on="configuration_id")
