"""Each arm's best configuration, with its scores corrected for having been picked, and the gaps between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tune_ssl.analysis.arms import CONDITIONS, alike, arm_scores, finished, labels_within
from tune_ssl.analysis.scored import ScoredResults, lead
from tune_ssl.scoring.intervals import Estimate, Noise, in_blocks, score_estimate
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.scoring.selection import CANDIDATES, RIVALS, optimism, own_seed_spread
from tune_ssl.storage.reader import best_first
from tune_ssl.storage.schema import REFERENCE

TEXT_BLOCKS = 2000
"""More texts are resampled in so many blocks, which bounds the memory."""


@dataclass(frozen=True)
class Winner:
    arm: str
    id: str
    """Of its configuration, or of the reference."""
    candidates: int
    condition: pd.Series
    by_seed: pd.DataFrame
    """Its scores as measured, with a column for each metric."""
    optimism: dict[str, float]
    """For each metric, what to subtract from those."""
    text_luck: dict[str, float]
    """The part of that which new seeds on the same texts would have too."""
    scores: dict[str, Estimate]
    """What to expect on new texts."""

    def row(self) -> dict[str, Any]:
        ends = {metric: (metric, f"{metric}_low", f"{metric}_high") for metric in METRIC_SIGNS}
        return {name: end for metric in ends for name, end in zip(ends[metric], self.scores[metric], strict=True)}


def best_of(study: ScoredResults, arm: str, scores: pd.DataFrame) -> Winner:
    """The winner among these rows of `arm_scores` or `reference_scores`.

    Where any has several seeds, those with one are passed over: they would win by luck. So would `batch_means`.
    """
    for preferred in (lambda rows: rows.seeds > 1), (lambda rows: rows.batch == 0):
        scores = scores[preferred(scores)] if preferred(scores).any() else scores
    best = best_first(scores, study.metric).head(CANDIDATES if study.has_predictions else 1)
    runs = _runs(study, arm, best)
    luck = dict.fromkeys(METRIC_SIGNS, 0.0)
    flattery, luck = _optimism(study, arm, best, runs) if len(best) > 1 else (luck, luck)
    by_seed, estimates = runs[name := best.index[0]], {}
    for metric, values in by_seed.items():
        noise = Noise.of(values.to_numpy(), study.deviations(name, arm, str(metric), by_seed.index))
        value = np.clip(values.mean() - flattery[str(metric)], 0, None if metric == "loss" else 1)
        estimates[str(metric)] = score_estimate(str(metric), value, noise)
    return Winner(arm, name, len(scores), best.iloc[0].reindex(CONDITIONS), by_seed, flattery, luck, estimates)


def _runs(study: ScoredResults, arm: str, best: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if arm == REFERENCE:
        return {name: best.loc[[name], list(METRIC_SIGNS)].set_axis([0]) for name in best.index}
    trials = finished(study, arm)
    trials = trials[trials.configuration_id.isin(best.index)].set_index("seed").sort_index()
    scores = trials[[f"{arm}_{metric}" for metric in METRIC_SIGNS]].set_axis(list(METRIC_SIGNS), axis=1)
    return {str(name): rows for name, rows in scores.groupby(trials.configuration_id.to_numpy())}


def _optimism(
    study: ScoredResults, arm: str, best: pd.DataFrame, runs: dict[str, pd.DataFrame]
) -> tuple[dict[str, float], dict[str, float]]:
    """For each metric: all of it, and the texts' part. A candidate's seeds are a source of noise of its own."""
    metrics, whole, of_texts = list(dict.fromkeys([study.metric, *METRIC_SIGNS])), [], []
    for metric in metrics:
        texts, interactions = [], []
        for name in best.index:
            deviations: Any = study.deviations(name, arm, metric, runs[name].index)
            texts.append(in_blocks(deviations.mean(0), TEXT_BLOCKS))
            interactions.append(Noise.of(runs[name][metric].to_numpy(), deviations).interaction)
        by_seed = pd.DataFrame([runs[name][metric] for name in best.index[:RIVALS]])
        seeds = own_seed_spread(by_seed.to_numpy(float), np.array(interactions[:RIVALS])) * np.eye(len(best))
        whole.append(np.hstack([METRIC_SIGNS[metric] * np.array(texts), seeds], dtype=np.float32))
        of_texts.append(whole[-1] * (np.arange(whole[-1].shape[1]) < len(texts[0])))
    found = iter(optimism(METRIC_SIGNS[study.metric] * best[study.metric].to_numpy(), [*whole, *of_texts]))
    flattery, luck = ({metric: METRIC_SIGNS[metric] * next(found) for metric in metrics} for _ in range(2))
    return flattery, luck


def reference_scores(study: ScoredResults) -> pd.DataFrame:
    """As `arm_scores`, for the references that have predictions."""
    rows = study.reference_candidates
    rows = rows[rows.reference_id.isin([name for name, _ in study.reference_blocks])]
    return rows.assign(seeds=1, labels=labels_within(study, rows.labels_per_class), batch=0).set_index("reference_id")


def tuned_pair(study: ScoredResults) -> dict[str, Winner]:
    """The best SSL arm, and the best supervised one on its conditions; or nothing where no two can be compared."""
    supervised, ssl = arm_scores(study, "supervised"), arm_scores(study, "ssl")
    matched = ssl.set_index(CONDITIONS).index.isin(supervised.set_index(CONDITIONS).index)
    if not matched.any():
        return {}
    winner = best_of(study, "ssl", ssl[matched])
    return {"supervised": best_of(study, "supervised", alike(supervised, winner.condition)), "ssl": winner}


def gap(study: ScoredResults, one: Winner, other: Winner, metric: str) -> tuple[float, Noise]:
    """By how much one is better, text by text and over the seeds that both have. A reference serves every seed."""
    seeds = one.by_seed.index if other.arm == REFERENCE else one.by_seed.index.intersection(other.by_seed.index)
    if seeds.empty:
        return lead(metric, one.scores[metric].value, other.scores[metric].value), Noise(np.nan, 0.0, 0.0, 0, np.inf)
    ours, theirs = (
        (each.by_seed[metric] if each.arm == REFERENCE else each.by_seed[metric][seeds]).to_numpy()
        - each.optimism[metric]
        for each in (one, other)
    )
    deviations = lead(metric, *(study.deviations(each.id, each.arm, metric, seeds) for each in (one, other)))
    return lead(metric, ours, theirs).mean(), Noise.of(lead(metric, ours, theirs), deviations)


def better(metric: str, first: Winner, second: Winner) -> Winner:
    """By the corrected scores. The first one wins a tie."""
    return second if lead(metric, second.scores[metric].value, first.scores[metric].value) > 0 else first
