"""Which settings move the gain, by the method that suits the study's design."""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tune_ssl.analysis.comparisons import by_seed_over_one_baseline, seeds_and_values
from tune_ssl.analysis.labels import HYPERPARAMETERS, settings_by_configuration
from tune_ssl.analysis.scored import ScoredResults
from tune_ssl.scoring.intervals import Estimate, Noise, in_blocks, jackknife_variance

VARIANCE_SHARES = "share of the variance, exact on this full grid"
PLAIN_EFFECTS = "change in gain when only this setting changes"
FANOVA = "share of the variance, estimated by fANOVA"
INTERACTIONS = "interactions"

MIN_SAMPLED = 10
FOLDS, TEXT_BLOCKS = 5, 10


@dataclass(frozen=True)
class Importance:
    method: str
    values: pd.Series
    replicates: pd.DataFrame
    """The values with one seed left out at a time; or under fANOVA, a fifth of the configurations and of the texts."""
    text_replicates: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The values with a tenth of the texts left out at a time."""

    def estimate(self, name: str, less: str | None = None, comparisons: int = 1) -> Estimate:
        """Of a setting's importance, or of its lead over another's."""
        value, seeds, texts = (
            np.asarray(each[name] - (each[less] if less else 0) if len(each) else [])
            for each in (self.values, self.replicates, self.text_replicates)
        )
        over_texts = jackknife_variance(texts) if len(texts) > 1 else 0.0
        noise = Noise(jackknife_variance(seeds), over_texts, 0.0, len(seeds), len(texts) if over_texts else np.inf)
        return noise.around(float(value), comparisons)

    def table(self) -> pd.DataFrame:
        rows = {name: self.estimate(name) for name in self.values.index}
        table = pd.DataFrame(
            list(rows.values()), index=pd.Index(list(rows), name="setting"), columns=["importance", "low", "high"]
        )
        table = table.clip(0, None if self.method == PLAIN_EFFECTS else 1).assign(method=self.method)
        return table.sort_values("importance", ascending=False, kind="stable")


NONE = Importance("", pd.Series(dtype=float), pd.DataFrame())


def importance(study: ScoredResults) -> Importance:
    gains = by_seed_over_one_baseline(study)
    factors = _factors(settings_by_configuration(study).loc[gains.index, study.varied])
    if factors.shape[1] == 0:
        return NONE
    codes = factors.apply(lambda column: column.factorize(use_na_sentinel=False)[0])
    measure: Callable[[pd.Series], pd.Series]
    if len(codes) == math.prod(codes.nunique().tolist()):
        method, measure = VARIANCE_SHARES, lambda gain: _variance_shares(codes, gain)
    elif study.description["algorithm"] == "grid" and (groups := _matched_groups(codes)):
        method, measure = PLAIN_EFFECTS, lambda gain: _plain_effects(groups, gain)
    elif len(codes) >= MIN_SAMPLED:
        gain, fold = gains.mean(axis=1), np.arange(len(gains)) % FOLDS
        fewer = itertools.cycle(_without_texts(study, gains, FOLDS) or [gain])
        replicates = [_fanova(factors[fold != number], next(fewer)[fold != number]) for number in range(FOLDS)]
        return Importance(FANOVA, _fanova(factors, gain), pd.DataFrame(replicates))
    else:
        return NONE
    # Leaving a seed out shows the noise only where every configuration has it and another.
    common = gains.dropna(axis=1).columns
    values = measure(gains.mean(axis=1))
    replicates = [measure(gains.drop(columns=seed).mean(axis=1)) for seed in (common if len(common) > 1 else [])]
    by_texts = list(map(measure, _without_texts(study, gains, TEXT_BLOCKS))) if replicates else []
    return Importance(method, values, *(pd.DataFrame(each, columns=values.index) for each in (replicates, by_texts)))


def _without_texts(study: ScoredResults, gains: pd.DataFrame, blocks: int) -> list[pd.Series]:
    """Each configuration's mean gain, with one of so many blocks of texts left out at a time."""
    if not study.has_predictions:
        return []
    each: Any = (study.gain_deviations(name, study.metric, seeds) for name, seeds, _ in seeds_and_values(gains))
    sums = np.array([in_blocks(deviations.mean(0), blocks) for deviations in each]).T
    return [gains.mean(axis=1) - block * len(sums) / max(1, len(sums) - 1) for block in sums]


def _factors(settings: pd.DataFrame) -> pd.DataFrame:
    """Settings that only ever change together can't be told apart, and become one factor."""
    together: dict[object, list[str]] = {}
    for name, column in settings.items():
        codes, levels = column.factorize(use_na_sentinel=False)
        if len(levels) > 1:
            together.setdefault(codes.tobytes() if len(levels) < MIN_SAMPLED else name, []).append(str(name))
    return pd.DataFrame({_factor_name(group): settings[group[0]] for group in together.values()}, index=settings.index)


def _factor_name(settings: list[str]) -> str:
    if leaders := [name for name in ("preset", "model") if name in settings]:
        return leaders[0]
    return "configuration" if set(settings) == set(HYPERPARAMETERS) else " with ".join(settings)


def _variance_shares(codes: pd.DataFrame, gain: pd.Series) -> pd.Series:
    total = gain.var(ddof=0)
    shares = {name: gain.groupby(column).mean().var(ddof=0) / total if total else 0.0 for name, column in codes.items()}
    rest = {INTERACTIONS: 1 - sum(shares.values()) if total else 0.0} if len(shares) > 1 else {}
    return pd.Series(shares | rest)


def _matched_groups(codes: pd.DataFrame) -> dict[str, pd.Series]:
    """For each factor, the sets of configurations that differ in it alone; or nothing if a factor has no such set."""
    groups = {}
    for name in codes.columns:
        group = codes.groupby([other for other in codes.columns if other != name]).ngroup()
        groups[name] = group[group.duplicated(keep=False)]
    return groups if all(map(len, groups.values())) else {}


def _plain_effects(groups: dict[str, pd.Series], gain: pd.Series) -> pd.Series:
    matched = {name: gain[group.index].groupby(group) for name, group in groups.items()}
    return pd.Series({name: (within.max() - within.min()).mean() for name, within in matched.items()})


def _fanova(factors: pd.DataFrame, gain: pd.Series) -> pd.Series:
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    if gain.nunique() == 1:
        return pd.Series(0.0, index=factors.columns)
    # Ranks, so that a log range and a linear one are both filled evenly.
    points = factors.apply(
        lambda column: (
            column.fillna("none")
            if column.dtype == "string"
            else column.rank(method="dense", na_option="bottom").astype(float)
        )
    )
    distributions: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(sorted(set(column)))
        if column.dtype == "string"
        else FloatDistribution(0.5, column.max() + 0.5)
        for name, column in points.items()
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    history = optuna.create_study()
    for point, value in zip(points.to_dict("records"), gain, strict=True):
        history.add_trial(optuna.create_trial(params=point, distributions=distributions, value=value))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, max_depth=6, seed=0)
        return pd.Series(optuna.importance.get_param_importances(history, evaluator=evaluator))[factors.columns]
