"""A study's tables with every number that is drawn from them."""

from functools import cached_property

import pandas as pd

from tune_ssl.analysis import arms, comparisons, confirmation, hypotheses, importance, views
from tune_ssl.storage.reader import Results

LINE_SETTINGS = ("pretext_size", "pretrain_epochs", "labels_per_class")


class Analysis(Results):
    """A configuration's gain is over its completed trials. The tuned gain takes every arm that finished."""

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """For each configuration: both losses and accuracies, the gain with its interval, and the verdict."""
        return comparisons.comparisons(self)

    @cached_property
    def tuned_gain(self) -> pd.DataFrame:
        """One row: the best supervised configuration against the best SSL one, on equal labels."""
        return arms.tuned_gain(self)

    @cached_property
    def pareto_front(self) -> pd.DataFrame:
        """The arms that no other beats in validation loss, seconds of training and parameters at once."""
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
