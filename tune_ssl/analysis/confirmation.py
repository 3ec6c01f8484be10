"""How a study's winners did on new seeds, and on its test split."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tune_ssl.analysis.scored import lead
from tune_ssl.analysis.verdicts import counterpart, verdict
from tune_ssl.analysis.winners import Winner, better
from tune_ssl.scoring.intervals import Estimate, Noise, score_estimate, text_deviations
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.storage.schema import ARMS, CONFIRMATION_PREDICTIONS, REFERENCE
from tune_ssl.wording import count

if TYPE_CHECKING:
    from tune_ssl.analysis.analysis import Analysis

BEST = "best"


def confirmed(study: "Analysis") -> pd.DataFrame:
    """The confirmation, unless the search has found other winners since."""
    rows, winners = study.confirmation, {arm: winner.id for arm, winner in study.tuned_pair.items()}
    return rows if winners.items() <= set(zip(rows.arm, rows.configuration_id, strict=True)) else rows[:0]


def to_confirm(study: "Analysis") -> dict[str, Winner]:
    """The tuned gain's two, by arm; and as `BEST` the best network, if it has another baseline or budget than they."""
    best, pair = better(study.metric, study.best_by_arm["supervised"], study.best_by_arm["ssl"]), study.tuned_pair
    return pair | ({} if pair[best.arm].id == best.id else {BEST: best})


def better_on_new_seeds(study: "Analysis") -> str:
    """An arm, by its validation scores. The test split picks nothing."""
    signed = METRIC_SIGNS[study.metric] * study.confirmed[f"validation_{study.metric}"]
    means = signed.fillna(-np.inf).groupby(study.confirmed.arm).mean()
    return "ssl" if means["ssl"] > means["supervised"] else "supervised"


class _Scores(NamedTuple):
    by_seed: np.ndarray
    deviations: np.ndarray | None


class Confirmation:
    """On the test split if there is one. On the validation texts, scores lose the luck that those gave the winners."""

    def __init__(self, study: "Analysis"):
        self._study, rows = study, study.confirmed
        self.split = "test" if rows.test_loss.notna().any() else "validation"
        self.seeds = rows.pivot(index="seed", columns="arm", values=f"{self.split}_loss").dropna().index
        """Those on which neither arm diverged."""
        self.texts = study.description["data"]["fingerprints"][self.split]["rows"]
        self._blocks = study.prediction_files.read(CONFIRMATION_PREDICTIONS)
        self.counts_texts = all((str(seed), arm) in self._blocks for seed in self.seeds for arm in ARMS)
        ran = set(zip(rows.arm, rows.configuration_id, strict=True))
        self.winners = {name: each for name, each in to_confirm(study).items() if (name, each.id) in ran}
        reference = study.reference_beside(self.winners.get(BEST, self.winners["ssl"]))
        if reference and self.counts_texts and (reference.id, REFERENCE) in self._blocks:
            self.winners[REFERENCE] = reference

    @property
    def in_words(self) -> str:
        texts = f"{self.texts:,} test texts" if self.split == "test" else f"the same {self.texts:,} validation texts"
        return f"{count(len(self.seeds), 'new seed')} and {texts}"

    def verdict(self) -> tuple[str, Estimate]:
        """With the gain that it is on."""
        value, noise = self.gap("ssl", "supervised", metric := self._study.metric)
        gain, other = noise.around(value), self.gap("ssl", "supervised", counterpart(metric))
        return str(verdict(metric, value, gain.low > 0 or gain.high < 0, *other)), gain

    def name_of(self, winner: Winner) -> str | None:
        """Its key in `winners`, if it was confirmed."""
        return next(
            (name for name, each in self.winners.items() if (each.arm, each.id) == (winner.arm, winner.id)), None
        )

    def score(self, arm: str, metric: str) -> Estimate:
        scores = self._scores(arm, metric)
        return score_estimate(metric, scores.by_seed.mean(), Noise.of(*scores))

    def gap(self, one: str, other: str, metric: str) -> tuple[float, Noise]:
        by_seed, deviations = map(lead, [metric] * 2, self._scores(one, metric), self._scores(other, metric))
        return by_seed.mean(), Noise.of(by_seed, deviations)

    def _scores(self, arm: str, metric: str) -> _Scores:
        rows, winner = self._study.confirmed, self.winners[arm]
        names = [winner.id] if arm == REFERENCE else map(str, self.seeds)
        blocks = [self._blocks[name, arm] for name in names] if self.counts_texts else []
        by_seed: Any = [each.score(metric) for each in blocks]
        if arm != REFERENCE:
            by_seed = rows[rows.arm == arm].set_index("seed")[f"{self.split}_{metric}"][self.seeds]
        by_seed = np.array(by_seed) - (winner.text_luck[metric] if self.split == "validation" else 0)
        if not blocks:
            return _Scores(by_seed, None)
        influences = np.array([each.influences(metric) for each in blocks])
        deviations = text_deviations(influences, self._study.prediction_files.copies(self.split))
        return _Scores(by_seed, deviations * (self._study.widening if self.split == "validation" else 1))
