"""A study with each text's part in each score, which its intervals need beside the seeds."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tune_ssl.errors import damaged
from tune_ssl.scoring.intervals import FOLD_WIDENING, text_deviations
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.storage.predictions import Blocks, file_of
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import REFERENCE, REFERENCE_PREDICTIONS
from tune_ssl.wording import count


class ScoredResults(Results):
    """Deviations are `text_deviations`, as (seeds, texts). A study without predictions has None for them."""

    @property
    def scored_texts(self) -> int:
        return self.description["data"]["fingerprints"]["validation"]["rows"]

    @property
    def scored_texts_in_words(self) -> str:
        texts, folds = self.scored_texts, self.description["data"].get("folds")
        return f"{count(texts, 'text')} in {folds} folds" if folds else count(texts, "validation text")

    @property
    def widening(self) -> float:
        """Of the validation texts' deviations."""
        return FOLD_WIDENING if self.description["data"].get("folds") else 1

    @cached_property
    def reference_blocks(self) -> Blocks:
        return self.prediction_files.read(REFERENCE_PREDICTIONS) if self.has_predictions else {}

    def blocks(self, name: str, arm: str, seeds: Iterable[int]) -> list[Predictions]:
        """The predictions of a configuration's arm for each seed, or those of the reference with that id."""
        if arm == REFERENCE:
            return [self.reference_blocks[name, arm]]
        if name not in self._blocks:
            self._blocks[name] = self.prediction_files.read(file_of(name))
        try:
            return [self._blocks[name][self._trial_ids[name, seed], arm] for seed in seeds]
        except KeyError as error:
            raise damaged(self.location / file_of(name), error) from None

    def deviations(self, name: str, arm: str, metric: str, seeds: Iterable[int]) -> np.ndarray | None:
        if not self.has_predictions:
            return None
        kept = slice(len(self._copies))
        influences = np.array([each.take(kept).influences(metric) for each in self.blocks(name, arm, seeds)])
        return self.widening * text_deviations(influences, self._copies, self.scored_texts)

    def gain_deviations(self, name: str, metric: str, seeds: Iterable[int]) -> np.ndarray | None:
        seeds = list(seeds)
        return lead(metric, *(self.deviations(name, arm, metric, seeds) for arm in ("ssl", "supervised")))

    @cached_property
    def different_texts(self) -> int:
        """The scored texts, with copies counted once."""
        return len(np.unique(self.prediction_files.copies("validation")))

    @cached_property
    def _copies(self) -> np.ndarray:
        return self.prediction_files.copies("validation")[: self.description["kept_texts"]]

    @cached_property
    def _blocks(self) -> dict[str, Blocks]:
        return {}

    @cached_property
    def _trial_ids(self) -> dict[tuple[str, int], str]:
        return self.trials.set_index(["configuration_id", "seed"]).trial_id.to_dict()


def lead(metric: str, one: Any, other: Any) -> Any:
    """By how much one is better than the other, in scores or in their deviations. None where those are unknown."""
    return None if one is None or other is None else METRIC_SIGNS[metric] * (one - other) + 0


def gains(table: pd.DataFrame, metric: str) -> pd.Series:
    """Of a table with both arms' scores."""
    return table.ssl_performance if metric == "loss" else table[f"ssl_{metric}"] - table[f"supervised_{metric}"]
