"""The thesis's four hypotheses, tested on a study.

Configurations share their seeds, so their gains are not independent. Each test therefore compares configurations
that are alike in all else, within a seed, and takes its interval over seeds and texts.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tune_ssl.analysis.comparisons import by_seed_over_one_baseline
from tune_ssl.analysis.importance import Importance
from tune_ssl.analysis.labels import HYPERPARAMETERS, in_words, settings_by_configuration
from tune_ssl.analysis.scored import ScoredResults
from tune_ssl.analysis.verdicts import CANT_TELL
from tune_ssl.scoring.intervals import Estimate, Noise

SUPPORTED, CONTRADICTED, NOT_TESTED = "supported", "contradicted", "not tested by this study"
CLAIMS = (
    "The configuration has a significant effect on the gain",
    "More pretraining data raises the gain",
    "The learning rate matters most",
    "The gain grows from feedforward to gru to seq2seq",
)
SOPHISTICATION = ("feedforward", "gru", "seq2seq")

Contrast = tuple[np.ndarray, np.ndarray]
"""Some configurations' rows, and the weight of each one's gain."""


class Result(NamedTuple):
    verdict: str = NOT_TESTED
    effect: Estimate = Estimate(np.nan, np.nan, np.nan)
    measure: str = ""
    test: str = ""


def hypotheses(study: ScoredResults, importance: Importance) -> pd.DataFrame:
    cells = _Cells(study)
    results = _configuration(cells), _more_data(cells), _learning_rate(cells, importance), _architecture(cells)
    rows = [
        (claim, verdict, *effect, measure, test)
        for claim, (verdict, effect, measure, test) in zip(CLAIMS, results, strict=True)
    ]
    columns = ["hypothesis", "verdict", "effect", "low", "high", "measure", "test"]
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name="number"), columns=columns)


class _Cells:
    def __init__(self, study: ScoredResults):
        gains = by_seed_over_one_baseline(study)
        self.gains = gains.to_numpy()
        self.settings = settings_by_configuration(study).loc[gains.index].reset_index(drop=True)
        self._study, self._names, self._seeds = study, gains.index, gains.columns
        self.t_test = "t-test over seeds" + " and texts" * study.has_predictions

    def noise(self, contrast: Contrast, seeds: np.ndarray) -> tuple[float, Noise]:
        """A contrast's value, on the seeds that this mask has."""
        study, (rows, weights), deviations = self._study, contrast, None
        by_seed = weights @ self.gains[rows][:, seeds]
        if study.has_predictions and len(by_seed) > 1:
            each: Any = (study.gain_deviations(name, study.metric, self._seeds[seeds]) for name in self._names[rows])
            deviations = functools.reduce(np.add, map(np.multiply, weights, each))
        return by_seed.mean(), Noise.of(by_seed, deviations)

    def seeds_of(self, rows: np.ndarray) -> np.ndarray:
        """A mask of the seeds that all these configurations have."""
        return ~np.isnan(self.gains[rows]).any(0)

    def pooled(self, contrasts: list[Contrast]) -> tuple[float, Noise] | None:
        """The mean of those that have the fullest set of seeds, if any has a seed."""
        present = np.array([self.seeds_of(rows) for rows, _ in contrasts])
        if not present.any():
            return None
        kept = list(itertools.compress(contrasts, _is_fullest(present)))
        rows, weights = map(np.concatenate, zip(*kept, strict=True))
        return self.noise((rows, weights / len(kept)), self.seeds_of(rows))

    def alike_but_for(self, names: Iterable[str]) -> Iterator[np.ndarray]:
        """The rows of each set of two or more configurations that differ in no other settings."""
        others = [name for name in self._study.varied if name not in names]
        rows = self.settings.groupby(others, dropna=False).indices.values() if others else [np.arange(len(self.gains))]
        return (group for group in rows if len(group) > 1)


def _is_fullest(present: np.ndarray) -> np.ndarray:
    """Which rows have the fullest set of seeds."""
    return (present == present[present.sum(1).argmax()]).all(1)


def _all_positive(alone: list[Estimate], together: list[Estimate]) -> tuple[str, int]:
    """Whether every effect is above zero, and the one that decides it. Finding any below takes the wider intervals."""
    lowest = min(range(len(alone)), key=lambda index: together[index].high)
    if together[lowest].high < 0:
        return CONTRADICTED, lowest
    weakest = min(range(len(alone)), key=lambda index: np.nan_to_num(alone[index].low, nan=alone[index].value))
    return SUPPORTED if all(effect.low > 0 for effect in alone) else CANT_TELL, weakest


def _widest_gap(cells: _Cells, rows: np.ndarray, pairs: int) -> Estimate:
    """Its error over seeds is that of the whole group, which is better known, unless the pair's own is larger."""
    fullest = rows[_is_fullest(~np.isnan(cells.gains[rows]))]
    rows = rows if cells.seeds_of(rows).sum() > 1 or len(fullest) < 2 else fullest
    count, seeds = (gains := cells.gains[rows][:, cells.seeds_of(rows)]).shape
    if not seeds:
        return Estimate(np.nan, np.nan, np.nan)
    ends = rows[[gains.mean(1).argmax(), gains.mean(1).argmin()]]
    gap, noise = cells.noise((ends, np.array([1, -1])), cells.seeds_of(rows))
    if seeds > 1:
        freedom = (count - 1) * (seeds - 1)
        residuals = gains - gains.mean(0) - gains.mean(1, keepdims=True) + gains.mean()
        over_seeds = max(noise.over_seeds, 2 * (residuals**2).sum() / freedom / seeds)
        noise = noise._replace(over_seeds=over_seeds, seeds=freedom + 1)
    return noise.around(gap, pairs)


def _configuration(cells: _Cells) -> Result:
    """No finite study can show that there is no effect at all, so this one is never contradicted."""
    groups = list(cells.alike_but_for(HYPERPARAMETERS))
    repeated = [rows[(~np.isnan(cells.gains[rows])).sum(1) > 1] for rows in groups]
    groups = [rows for rows in repeated if len(rows) > 1] or groups
    pairs = sum(len(rows) * (len(rows) - 1) // 2 for rows in groups)
    effects = [_widest_gap(cells, rows, pairs) for rows in groups]
    if not effects:
        return Result()
    effect = max(effects, key=lambda each: (each.low > 0, np.nan_to_num(each.value)))
    test = f"{cells.t_test}, Bonferroni-corrected for {pairs:,} pairs"
    return Result(
        SUPPORTED if effect.low > 0 else CANT_TELL,
        effect,
        "widest gap in gain between two configurations of a model",
        test,
    )


def _more_data(cells: _Cells) -> Result:
    def slope(rows: np.ndarray) -> Contrast:
        doublings = np.log2(cells.settings.pretext_size[rows].to_numpy(float))
        centered = doublings - doublings.mean()
        return rows, centered / (centered @ centered)

    sized = (
        rows[cells.settings.pretext_size.notna().to_numpy()[rows]] for rows in cells.alike_but_for(["pretext_size"])
    )
    if not (pooled := cells.pooled([slope(rows) for rows in sized if len(rows) > 1])):
        return Result()
    effect = pooled[1].around(pooled[0])
    return Result(
        _all_positive([effect], [effect])[0],
        effect,
        "gain for each doubling of the windows",
        f"{cells.t_test} on the slope",
    )


def _learning_rate(cells: _Cells, importance: Importance) -> Result:
    values = importance.values
    rivals = [name for name in HYPERPARAMETERS if name in values.index and name != "lr"]
    if "lr" not in values.index or not rivals:
        return Result()
    alone, together = ([importance.estimate("lr", name, count) for name in rivals] for count in (1, len(rivals)))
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
    by_model = (dict(zip(cells.settings.model[rows], rows, strict=True)) for rows in cells.alike_but_for(["model"]))
    groups = [row_of for row_of in by_model if set(SOPHISTICATION) <= set(row_of)]
    pairs = list(itertools.pairwise(SOPHISTICATION))
    pooled = (
        cells.pooled([(np.array([row_of[earlier], row_of[later]]), np.array([-1, 1])) for row_of in groups])
        for earlier, later in pairs
    )
    if len(steps := list(filter(None, pooled))) < len(pairs):
        return Result()
    alone, together = ([noise.around(step, count) for step, noise in steps] for count in (1, len(steps)))
    verdict, index = _all_positive(alone, together)
    measure = f"gain of {pairs[index][1]} less that of {pairs[index][0]}, the weaker step"
    return Result(
        verdict, (together if verdict == CONTRADICTED else alone)[index], measure, f"paired {cells.t_test} on each step"
    )


def worth_showing(study: ScoredResults, judged: pd.DataFrame) -> pd.DataFrame:
    """Those that the study tests, unless it is on a user's own data, of which the thesis claims nothing."""
    return judged[(judged.verdict != NOT_TESTED) & ("labeled" not in study.description["data"].get("options", {}))]
