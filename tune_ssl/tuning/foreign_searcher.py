"""A user's own Tune searcher, made to propose configurations of a space."""

import itertools
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from tune_ssl.errors import InputError
from tune_ssl.spec.axis import Axis
from tune_ssl.spec.settings import schema_of
from tune_ssl.spec.space import Configuration
from tune_ssl.stages.trials import TrialGroup
from tune_ssl.storage.schema import SCORE_SIGNS
from tune_ssl.tuning.searchers import SamplingSearcher
from tune_ssl.tuning.state import SearchState

ATTEMPTS = 5
"""After this many repeats in a row, beyond the study's own configurations, a random new point is taken."""


class ForeignSearcher(SamplingSearcher):
    def __init__(self, state: SearchState, groups: list[TrialGroup]):
        super().__init__(state, groups)
        self._searcher, self._objective = state.request.searcher, state.request.objective
        self._ids, self._asked = map(str, itertools.count()), dict[str, str]()
        space = {name: _tune_domain(name, axis) for name, axis in state.domain.dimensions.items()}
        mode = "max" if SCORE_SIGNS[self._objective] > 0 else "min"
        if not self._searcher.set_search_properties(self._objective, mode, space):
            raise InputError(
                "The searcher didn't take this search's space and objective. Pass a new one, without a space, metric "
                "or mode of its own."
            )

    def propose(self) -> Configuration | None:
        for trial_id in itertools.islice(self._ids, ATTEMPTS + len(self.known)):
            if (point := self._searcher.suggest(trial_id)) == Searcher.FINISHED:
                self.finish()
            if point in (None, Searcher.FINISHED):
                return None
            configuration = self.state.domain.at(point)
            if configuration.id not in self.known and self.state.domain.is_valid(configuration.settings):
                self._asked[configuration.id] = trial_id
                return configuration
            self._answer(trial_id, configuration)
        return self.at_random()

    def tell(self, group: TrialGroup) -> None:
        if trial_id := self._asked.pop(group.id, None):
            self._answer(trial_id, self.known[group.id])

    def _answer(self, trial_id: str, configuration: Configuration) -> None:
        """Give the searcher the study's result for a point. One without a result counts as an error."""
        _, value = self.state.index.outcome(configuration)
        result = None if value is None else {self._objective: value}
        self._searcher.on_trial_complete(trial_id, result, error=value is None)


def _tune_domain(name: str, axis: Axis) -> Any:
    if not (span := axis.span):
        return tune.choice(list(axis.values))
    if schema_of(name)["type"] == "integer":
        return (tune.lograndint if span.log else tune.randint)(int(span.low), int(span.high) + 1)
    return (tune.loguniform if span.log else tune.uniform)(span.low, span.high)
