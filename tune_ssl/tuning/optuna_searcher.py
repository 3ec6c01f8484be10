"""An Optuna sampler as a searcher, and the journal of its history.

The study's tables are the truth. Each search rebuilds Optuna's history from them, so more seeds or another value
on an axis need no special care, and a killed search leaves no trial running for good. Ray's own `OptunaSearch`
would repeat points on resuming, and record a pruned trial as complete.
"""

import json
from datetime import timedelta
from typing import Any

import optuna
import pandas as pd
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from tune_ssl.hashing import derive_seed
from tune_ssl.spec.space import Configuration
from tune_ssl.stages.trials import TrialGroup
from tune_ssl.storage.reader import caption
from tune_ssl.storage.schema import SCORE_SIGNS
from tune_ssl.tuning.searchers import ATTEMPTS, SamplingSearcher
from tune_ssl.tuning.state import SearchState

RANDOM_STARTS = 10

_STATES = {"completed": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class _JournalInMemory(BaseJournalBackend):
    """Optuna's journal format, kept in memory so that the study's writer can publish it whole."""

    def __init__(self) -> None:
        self._logs: list[dict[str, Any]] = []
        self.content = b""

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = [json.dumps(log, separators=(",", ":")) for log in logs]
        self._logs += map(json.loads, lines)
        self.content += "".join(line + "\n" for line in lines).encode()


class OptunaSearcher(SamplingSearcher):
    def __init__(self, state: SearchState, groups: list[TrialGroup]):
        super().__init__(state, groups)
        request, self._distributions = state.request, state.domain.distributions()
        direction = StudyDirection.MAXIMIZE if SCORE_SIGNS[request.objective] > 0 else StudyDirection.MINIMIZE
        self._backend = _JournalInMemory()
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = JournalStorage(self._backend)
        self._journal_study = optuna.create_study(storage=storage, study_name=state.space.name, direction=direction)
        # The sampler's own view also holds the running trials, which TPE steers clear of, and the refused repeats.
        self._sampler_study = optuna.create_study(direction=direction, sampler=request.sampler)
        optuna.logging.set_verbosity(verbosity)
        # A sampler that runs out of points calls this, which raises outside `Study.optimize`.
        self._sampler_study.stop = lambda: None  # type: ignore[method-assign]
        self._journal_study.set_user_attr("objective", request.objective)
        self._journal_study.set_user_attr("source", caption(state.corpus.name, state.description["quick"]))
        self._asked: dict[str, optuna.Trial] = {}
        for configuration in self.known.values():
            if not state.index.missing_seeds(configuration):
                self._record(configuration)

    @property
    def journal(self) -> bytes:  # type: ignore[override]
        return self._backend.content

    def propose(self) -> Configuration | None:
        request, domain = self.state.request, self.state.domain
        if not request.sampler and len(self.known) < RANDOM_STARTS:
            return self.at_random()
        # On resuming, a user's seeded sampler begins with the points that it gave before.
        for attempt in range(ATTEMPTS + (len(self.known) if request.sampler else 0)):
            if not request.sampler:
                seed = derive_seed("tpe", request.search_seed, len(self.known), attempt)
                self._sampler_study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_STARTS // 2)
            configuration = domain.at((trial := self._sampler_study.ask(self._distributions)).params)
            if (is_valid := domain.is_valid(configuration.settings)) and configuration.id not in self.known:
                self._asked[configuration.id] = trial
                return configuration
            self._sampler_study.tell(trial, state=TrialState.FAIL if is_valid else TrialState.PRUNED)
        return self.at_random()

    def tell(self, group: TrialGroup) -> None:
        self._record(self.known[group.id])

    def _record(self, configuration: Configuration) -> None:
        (status, value), rows = self.state.index.outcome(configuration), self.state.index.rows(configuration)
        ended = pd.Timestamp(max(row["finished_at"] for row in rows)).to_pydatetime().astimezone().replace(tzinfo=None)

        def trial(state: TrialState) -> FrozenTrial:
            frozen = create_trial(
                state=state,
                value=value,
                params=self.state.domain.locate(configuration.settings),
                distributions=self._distributions,
                user_attrs={"configuration_id": configuration.id, "status": status},
            )
            frozen.datetime_start = ended - timedelta(seconds=sum(row["seconds"] for row in rows))
            frozen.datetime_complete = ended
            return frozen

        self._journal_study.add_trial(trial(state := _STATES.get(status, TrialState.FAIL)))
        # TPE ignores a failed trial and ranks a pruned one last, which is what divergence should teach it.
        state = TrialState.PRUNED if status == "diverged" else state
        if asked := self._asked.pop(configuration.id, None):
            self._sampler_study.tell(asked, value, state)
        else:
            self._sampler_study.add_trial(trial(state))
