"""The thesis's four hypotheses, tested on a study.

Configurations share their seeds, so their gains are not independent. Each test therefore compares configurations
that are alike in all else, within a seed, and takes its interval over seeds.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tune_ssl.analysis.comparisons import CANT_TELL, by_seed
from tune_ssl.analysis.importance import Importance
from tune_ssl.analysis.intervals import Estimate, estimate, jackknife, margin
from tune_ssl.analysis.labels import HYPERPARAMETERS, in_words, settings_by_configuration
from tune_ssl.storage.reader import Results

SUPPORTED, CONTRADICTED, NOT_TESTED = "supported", "contradicted", "not tested by this study"
CLAIMS = (
    "The configuration has a significant effect on the gain",
    "More pretraining data raises the gain",
    "The learning rate matters most",
    "The gain grows from feedforward to gru to seq2seq",
)
SOPHISTICATION = ("feedforward", "gru", "seq2seq")
_T_TEST = "t-test over seeds"


class Result(NamedTuple):
    verdict: str = NOT_TESTED
    effect: Estimate = Estimate(np.nan, np.nan, np.nan)
    measure: str = ""
    test: str = ""


def hypotheses(study: Results, importance: Importance) -> pd.DataFrame:
    cells = _Cells(study)
    results = _configuration(cells), _more_data(cells), _learning_rate(cells, importance), _architecture(cells)
    rows = [
        (claim, verdict, *effect, measure, test)
        for claim, (verdict, effect, measure, test) in zip(CLAIMS, results, strict=True)
    ]
    columns = ["hypothesis", "verdict", "effect", "low", "high", "measure", "test"]
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name="number"), columns=columns)


class _Cells:
    def __init__(self, study: Results):
        gains = by_seed(study)
        self.gains = gains.to_numpy()
        self.settings = settings_by_configuration(study).loc[gains.index].reset_index(drop=True)
        self._varied = study.varied

    def alike_but_for(self, names: Iterable[str]) -> Iterator[np.ndarray]:
        """The rows of each set of two or more configurations that differ in no other settings."""
        others = [name for name in self._varied if name not in names]
        rows = self.settings.groupby(others, dropna=False).indices.values() if others else [np.arange(len(self.gains))]
        return (group for group in rows if len(group) > 1)


def _fullest(rows: np.ndarray) -> np.ndarray:
    """The rows that have the fullest set of seeds, with only those seeds."""
    present = ~np.isnan(rows)
    seeds = present[present.sum(1).argmax()]
    return rows[(present == seeds).all(1)][:, seeds]


def _pooled(contrasts: list[np.ndarray]) -> np.ndarray:
    return _fullest(np.array(contrasts)).mean(0)


def _defined(contrasts: Iterable[np.ndarray]) -> list[np.ndarray]:
    return [contrast for contrast in contrasts if not np.isnan(contrast).all()]


def _all_positive(alone: list[Estimate], together: list[Estimate]) -> tuple[str, int]:
    """Whether every effect is above zero, and the one that decides it. Finding any below takes the wider intervals."""
    lowest = min(range(len(alone)), key=lambda index: together[index].high)
    if together[lowest].high < 0:
        return CONTRADICTED, lowest
    weakest = min(range(len(alone)), key=lambda index: np.nan_to_num(alone[index].low, nan=alone[index].value))
    return SUPPORTED if all(effect.low > 0 for effect in alone) else CANT_TELL, weakest


def _widest_gap(gains: np.ndarray, pairs: int) -> Estimate:
    """Its error is that of the whole group, which is better known, unless the pair's own is larger."""
    common = ~np.isnan(gains).any(0)
    gains = gains[:, common] if common.sum() > 1 or len(_fullest(gains)) < 2 else _fullest(gains)
    count, seeds = gains.shape
    if not seeds:
        return Estimate(np.nan, np.nan, np.nan)
    gap = gains[gains.mean(1).argmax()] - gains[gains.mean(1).argmin()]
    if seeds == 1:
        return estimate(gap)
    freedom = (count - 1) * (seeds - 1)
    residuals = gains - gains.mean(0) - gains.mean(1, keepdims=True) + gains.mean()
    half = margin(np.sqrt(max(gap.var(ddof=1), 2 * (residuals**2).sum() / freedom) / seeds), freedom + 1, pairs)
    return Estimate(gap.mean(), gap.mean() - half, gap.mean() + half)


def _configuration(cells: _Cells) -> Result:
    """No finite study can show that there is no effect at all, so this one is never contradicted."""
    groups = [cells.gains[rows] for rows in cells.alike_but_for(HYPERPARAMETERS)]
    repeated = [group[(~np.isnan(group)).sum(1) > 1] for group in groups]
    groups = [group for group in repeated if len(group) > 1] or groups
    pairs = sum(len(group) * (len(group) - 1) // 2 for group in groups)
    effects = [_widest_gap(group, pairs) for group in groups]
    if not effects:
        return Result()
    effect = max(effects, key=lambda each: (each.low > 0, np.nan_to_num(each.value)))
    test = f"t-test in blocks of one seed, Bonferroni-corrected for {pairs:,} pairs"
    return Result(
        SUPPORTED if effect.low > 0 else CANT_TELL,
        effect,
        "widest gap in gain between two configurations of a model",
        test,
    )


def _more_data(cells: _Cells) -> Result:
    def slope(rows: np.ndarray) -> np.ndarray:
        doublings = np.log2(cells.settings.pretext_size[rows].to_numpy(float))
        centered = doublings - doublings.mean()
        return centered @ cells.gains[rows] / (centered @ centered)

    sized = (
        rows[cells.settings.pretext_size.notna().to_numpy()[rows]] for rows in cells.alike_but_for(["pretext_size"])
    )
    slopes = _defined(slope(rows) for rows in sized if len(rows) > 1)
    if not slopes:
        return Result()
    effect = estimate(_pooled(slopes))
    return Result(
        _all_positive([effect], [effect])[0], effect, "gain for each doubling of the windows", f"{_T_TEST} on the slope"
    )


def _learning_rate(cells: _Cells, importance: Importance) -> Result:
    values, replicates = importance.values, importance.replicates
    rivals = [name for name in HYPERPARAMETERS if name in values.index and name != "lr"]
    if "lr" not in values.index or not rivals:
        return Result()
    leads = [(values["lr"] - values[name], (replicates["lr"] - replicates[name]).to_numpy()) for name in rivals]
    alone, together = ([jackknife(*lead, count) for lead in leads] for count in (1, len(rivals)))
    verdict, index = _all_positive(alone, together)
    verdict = verdict if cells.gains.shape[1] > 1 else CANT_TELL
    measure = f"its lead in importance over {in_words(rivals[index])}"
    return Result(
        verdict,
        (together if verdict == CONTRADICTED else alone)[index],
        measure,
        "jackknife t-test against each other hyperparameter",
    )


def _architecture(cells: _Cells) -> Result:
    by_model = (
        dict(zip(cells.settings.model[rows], cells.gains[rows], strict=True)) for rows in cells.alike_but_for(["model"])
    )
    groups = [gains for gains in by_model if set(SOPHISTICATION) <= set(gains)]
    pairs = list(itertools.pairwise(SOPHISTICATION))
    steps = [_defined(gains[later] - gains[earlier] for gains in groups) for earlier, later in pairs]
    if not all(steps):
        return Result()
    alone, together = ([estimate(_pooled(step), count) for step in steps] for count in (1, len(steps)))
    verdict, index = _all_positive(alone, together)
    measure = f"gain of {pairs[index][1]} less that of {pairs[index][0]}, the weaker step"
    return Result(
        verdict, (together if verdict == CONTRADICTED else alone)[index], measure, f"paired {_T_TEST} on each step"
    )
