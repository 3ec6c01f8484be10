"""A study's tables with every number that is drawn from them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd

from tune_ssl.analysis import arms, comparisons, confirmation, hypotheses, importance, views, winners
from tune_ssl.analysis.labels import configuration_names
from tune_ssl.analysis.scored import ScoredResults
from tune_ssl.analysis.verdicts import ONE_SEED, counterpart, verdict
from tune_ssl.analysis.winners import Winner
from tune_ssl.scoring import details
from tune_ssl.storage.schema import ARMS, REFERENCE

LINE_SETTINGS = ("pretext_size", "pretrain_epochs", "labels_per_class")


class Analysis(ScoredResults):
    """A configuration's gain is over its completed trials. The tuned gain takes every arm that finished."""

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """For each configuration: both arms' scores, the gain with its interval, and the verdict."""
        return comparisons.comparisons(self)

    @cached_property
    def tuned_pair(self) -> dict[str, Winner]:
        return winners.tuned_pair(self)

    @cached_property
    def tuned_gain(self) -> pd.DataFrame:
        """One row: the best supervised configuration against the best SSL one, on equal labels."""
        if not (pair := self.tuned_pair):
            return pd.DataFrame()
        row = dict[str, Any]()
        for arm, winner in pair.items():
            named = {"id": winner.id, "configuration": self.name_of(winner), **winner.row()}
            row |= {f"{arm}_{name}": value for name, value in named.items()}
        (value, noise), other = (
            winners.gap(self, pair["ssl"], pair["supervised"], each) for each in (self.metric, counterpart(self.metric))
        )
        gain = noise.around(value)
        judged = (
            str(verdict(self.metric, value, gain.low > 0 or gain.high < 0, *other)) if noise.seeds > 1 else ONE_SEED
        )
        row |= {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high, "verdict": judged}
        row["baseline"] = pair["ssl"].condition.baseline
        return pd.DataFrame([row | {"seeds": noise.seeds}])

    @cached_property
    def best_by_arm(self) -> dict[str, Winner]:
        """Whatever its label budget. The reference is among them where the study has its predictions."""
        scores = {arm: arms.arm_scores(self, arm) for arm in reversed(ARMS)}
        scores[REFERENCE] = winners.reference_scores(self)
        # With one condition, these are the tuned gain's two.
        known = self.tuned_pair if len(arms.conditions(self).drop_duplicates()) == 1 else {}
        return {arm: known.get(arm) or winners.best_of(self, arm, rows) for arm, rows in scores.items() if len(rows)}

    @cached_property
    def best_network(self) -> Winner:
        best = self.best_by_arm
        if len(self.confirmed) and all(best[arm].id == winner.id for arm, winner in self.tuned_pair.items()):
            return best[confirmation.better_on_new_seeds(self)]
        return winners.better(self.metric, best["supervised"], best["ssl"])

    @cached_property
    def best(self) -> Winner:
        """The classifier to use."""
        reference, network = self.best_by_arm.get(REFERENCE), self.best_network
        is_comparable = self.metric != "loss" or not network.condition.batch  # batch_means undercuts the true loss.
        return winners.better(self.metric, reference, network) if reference and is_comparable else network

    def reference_beside(self, network: Winner) -> Winner | None:
        """The best reference with as many labels."""
        rows = winners.reference_scores(self)
        rows = rows[rows.labels == network.condition.labels]
        return winners.best_of(self, REFERENCE, rows) if len(rows) else None

    def name_of(self, winner: Winner) -> str:
        return "TF-IDF" if winner.arm == REFERENCE else self._names[winner.id]

    @cached_property
    def _names(self) -> pd.Series:
        return configuration_names(self)

    @cached_property
    def winners(self) -> pd.DataFrame:
        """Each arm's best classifier and the reference's, with the scores to expect on new texts."""
        rows = (
            {"arm": arm, "configuration": self.name_of(each), **each.row(), "candidates": each.candidates}
            | {"is_best": each is self.best, "id": each.id}
            for arm, each in (self.best_by_arm if len(self.comparisons) else {}).items()
        )
        return pd.DataFrame(list(rows))

    def predictions_of(self, winner: Winner) -> pd.DataFrame:
        blocks = self.blocks(winner.id, winner.arm, winner.by_seed.index)
        keyed = {(str(number), winner.arm): block for number, block in enumerate(blocks)}
        return self.prediction_files.table(keyed).to_pandas()

    def _detail(self, of: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        return of(self.predictions_of(self.best)) if self.has_predictions and len(self.comparisons) else pd.DataFrame()

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """The best classifier's precision, recall and F1 for each class."""
        return self._detail(details.per_class)

    @cached_property
    def confusions(self) -> pd.DataFrame:
        """Its commonest mistakes."""
        return self._detail(details.confusions)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Its accuracy against its calibrated probability."""
        return self._detail(details.calibration)

    @cached_property
    def pareto_front(self) -> pd.DataFrame:
        """The arms that no other beats in the metric, seconds of training and parameters at once."""
        return arms.pareto_front(self)

    @cached_property
    def confirmed(self) -> pd.DataFrame:
        """`confirmation`, if it is of today's winners."""
        return confirmation.confirmed(self)

    @cached_property
    def cost(self) -> pd.DataFrame:
        """For each configuration, the seconds of training without pretraining and with it."""
        return comparisons.cost(self)

    @cached_property
    def still_improving(self) -> pd.DataFrame:
        """The stages whose best epoch was their last."""
        return comparisons.still_improving(self)

    @cached_property
    def _importance(self) -> importance.Importance:
        return importance.importance(self)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """How much each varied setting moves the gain, with a 95% interval."""
        return self._importance.table()

    @cached_property
    def hypotheses(self) -> pd.DataFrame:
        """The thesis's four, each with its verdict, effect size, interval and test."""
        return hypotheses.hypotheses(self, self._importance)

    @cached_property
    def views(self) -> dict[str, pd.DataFrame]:
        """The numbers behind each figure that suits this study."""
        compared = self.comparisons
        every = {
            "spread": views.spread(self, compared),
            **{f"along_{setting}": views.along(self, compared, setting) for setting in LINE_SETTINGS},
            "label_worth": views.label_worth(self),
            "flips": views.flips(self, compared),
            "surface": views.surface(self, compared, self.importance),
            "best_so_far": views.best_so_far(self),
            "rungs": views.by_pretraining_length(self),
        }
        return {name: view for name, view in every.items() if len(view)}
