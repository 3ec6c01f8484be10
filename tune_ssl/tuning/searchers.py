"""The Tune searchers that say which configuration runs next."""

import itertools
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune.search import Searcher

from tune_ssl.errors import InputError
from tune_ssl.spec.axis import Axis
from tune_ssl.spec.settings import schema_of
from tune_ssl.spec.space import Configuration
from tune_ssl.stages.trials import TrialGroup
from tune_ssl.storage.schema import SCORE_SIGNS
from tune_ssl.tuning.state import SearchState

if TYPE_CHECKING:
    from tune_ssl.tuning.tracker import Tracker

ATTEMPTS = 5
"""A sampler repeats itself in a small space. After this many repeats in a row, a random new point is taken."""


class ListSearcher(Searcher):
    """Hands out a list of groups, as grid and random search do."""

    tracker: "Tracker"
    """Told of each group that starts. It is set before Tune runs."""
    journal: bytes | None = None
    """Its history for other tools, if it keeps one."""

    def __init__(self, groups: Iterable[TrialGroup]):
        super().__init__()
        self._waiting = deque(groups)

    @property
    def is_exhausted(self) -> bool:
        return not self._waiting

    def ask(self) -> TrialGroup | None:
        """The next group, if there is one now."""
        return self._waiting.popleft() if self._waiting else None

    def tell(self, group: TrialGroup) -> None:
        """Called when a group has ended, and the index of trials has its rows."""

    def suggest(self, trial_id: str) -> Any:
        if self.tracker.stop_all():  # While no trial runs, Tune asks nobody else.
            return Searcher.FINISHED
        if not (group := self.ask()):
            return Searcher.FINISHED if self.is_exhausted else None
        self.tracker.start(trial_id, group)
        return {name: value for name, value in group.settings.resolved().items() if name != "seed"}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Tune calls this before the rows are known, so `tell` stands in for it."""

    def save(self, checkpoint_path: str) -> None:
        """A search resumes from its study, so there is nothing to save or to pickle."""
        Path(checkpoint_path).touch()

    def __getstate__(self) -> dict[str, Any]:
        return {}


class SamplingSearcher(ListSearcher):
    """Finishes the study's own configurations, and then asks `propose` for each new one."""

    def __init__(self, state: SearchState, groups: list[TrialGroup]):
        self.known = {each.id: each for each in state.configurations if state.index.rows(each)}
        """The configurations that have run or started."""
        super().__init__(group for group in groups if group.id in self.known)
        self.state, self._hardware, self._samples_left = (
            state,
            groups[0].hardware,
            len(state.configurations) - len(self.known),
        )
        self._random = (new for new in state.domain.shuffled(state.request.search_seed) if new.id not in self.known)

    def propose(self) -> Configuration | None:
        """A valid configuration that is not yet known, or None to wait for a result."""
        raise NotImplementedError

    def at_random(self) -> Configuration | None:
        """A new configuration for `propose` to fall back on, while there is one."""
        if not (configuration := next(self._random, None)):
            self.finish()
        return configuration

    def finish(self) -> None:
        self._samples_left = 0

    @property
    def is_exhausted(self) -> bool:
        return super().is_exhausted and not self._samples_left

    def ask(self) -> TrialGroup | None:
        if group := super().ask():
            return group
        if not self._samples_left or not (configuration := self.propose()):
            return None
        self._samples_left, self.known[configuration.id] = self._samples_left - 1, configuration
        return self.state.group(configuration, self._hardware)


class ForeignSearcher(SamplingSearcher):
    """Proposes what a user's own Tune searcher suggests."""

    def __init__(self, state: SearchState, groups: list[TrialGroup]):
        super().__init__(state, groups)
        self._searcher, self._objective = state.request.searcher, state.request.objective
        self._ids, self._asked = map(str, itertools.count()), dict[str, str]()
        space = {name: _tune_domain(name, axis) for name, axis in state.domain.dimensions.items()}
        mode = "max" if SCORE_SIGNS[self._objective] > 0 else "min"
        if self._samples_left and not self._searcher.set_search_properties(self._objective, mode, space):
            raise InputError(
                "The searcher didn't take this search's space and objective. Pass a new one, without a space, metric "
                "or mode of its own."
            )

    def propose(self) -> Configuration | None:
        for trial_id in itertools.islice(self._ids, ATTEMPTS + len(self.known)):
            if (point := self._searcher.suggest(trial_id)) == Searcher.FINISHED:
                self.finish()
                return None
            if point is None:  # It waits for a result, and with nothing running, none would come.
                return None if self.tracker.running else self.at_random()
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


def choose_searcher(state: SearchState, groups: list[TrialGroup], seconds: dict[str, float]) -> ListSearcher:
    request = state.request
    if request.searcher:
        return ForeignSearcher(state, groups)
    if request.chosen_algorithm == "optuna":
        from tune_ssl.tuning.optuna_searcher import OptunaSearcher

        return OptunaSearcher(state, groups)
    if request.chosen_algorithm == "random" or request.time_budget:
        return ListSearcher(groups)
    # The longest first, so that no long one is left to run alone at the end.
    return ListSearcher(sorted(groups, key=lambda group: -seconds[group.id]))
