"""Optuna's TPE as a proposer, and the journal of its history.

The study's tables are the truth. Each search rebuilds Optuna's history from them, so more seeds or another value
on an axis need no special care, and a killed search leaves no trial running for good. Ray's own `OptunaSearch`
would repeat points on resuming, and record a pruned trial as complete.
"""

import json
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from tune_ssl.config import schema_of
from tune_ssl.hashing import derive_seed
from tune_ssl.results.schema import OBJECTIVES
from tune_ssl.space.axis import Axis
from tune_ssl.space.space import Configuration
from tune_ssl.trial.events import Job
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.planning import Planner
from tune_ssl.tuning.proposers import Proposer

RANDOM_STARTS = 10
ATTEMPTS = 5
"""TPE repeats itself in a small space. After this many repeats in a row, a random new point is taken."""

_TRUE_STATES = {"completed": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class _Lines(BaseJournalBackend):
    """Optuna's journal format, kept in memory so that the study's writer can publish it whole."""

    def __init__(self) -> None:
        self._logs: list[dict[str, Any]] = []
        self.content = bytearray()

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = [json.dumps(log, separators=(",", ":")) for log in logs]
        self._logs += map(json.loads, lines)
        self.content += "".join(line + "\n" for line in lines).encode()


class OptunaProposer(Proposer):
    def __init__(self, agenda: Agenda, planner: Planner):
        tried = {configuration.id for configuration in agenda.tried}
        super().__init__(job for job in planner.jobs if job.settings.configuration_id in tried)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._agenda, self._domain, self._known = agenda, agenda.domain, tried
        self._job, self._to_sample = planner.job, len(agenda.drawn)
        self._random = (
            new for new in self._domain.random_walk(agenda.request.search_seed) if new.id not in self._known
        )
        self._distributions = {name: _distribution(name, axis) for name, axis in self._domain.dimensions.items()}
        self._running: dict[str, optuna.Trial] = {}

        direction = StudyDirection.MAXIMIZE if OBJECTIVES[agenda.request.objective] > 0 else StudyDirection.MINIMIZE
        self._lines = _Lines()
        self._published = optuna.create_study(
            storage=JournalStorage(self._lines), study_name=agenda.space.name, direction=direction
        )
        self._published.set_user_attr("objective", agenda.request.objective)
        self._published.set_user_attr("source", agenda.caption)
        # TPE's own view also holds the running trials, which it steers clear of, and the repeats that were turned down.
        self._working = optuna.create_study(direction=direction)
        for configuration in agenda.tried:
            if not agenda.ledger.missing_seeds(configuration):
                self._record(configuration)

    @property
    def journal(self) -> bytes:
        return bytes(self._lines.content)

    @property
    def exhausted(self) -> bool:
        return super().exhausted and not self._to_sample

    def propose(self) -> Job | None:
        if not super().exhausted or not self._to_sample:
            return super().propose()
        self._to_sample -= 1
        configuration = (len(self._known) >= RANDOM_STARTS and self._ask()) or next(self._random, None)
        if not configuration:
            self._to_sample = 0
            return None
        self._known.add(configuration.id)
        return self._job(configuration.settings, configuration.seeds)

    def _ask(self) -> Configuration | None:
        for attempt in range(ATTEMPTS):
            seed = derive_seed("tpe", self._agenda.request.search_seed, len(self._known), attempt)
            self._working.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_STARTS // 2)
            trial = self._working.ask(self._distributions)
            configuration = self._domain.at(trial.params)
            sensible = self._domain.makes_sense(configuration.settings)
            if sensible and configuration.id not in self._known:
                self._running[configuration.id] = trial
                return configuration
            self._working.tell(trial, state=TrialState.FAIL if sensible else TrialState.PRUNED)
        return None

    def learn(self, job: Job) -> None:
        if asked := self._running.pop(job.settings.configuration_id, None):
            self._working.tell(asked, state=TrialState.FAIL)  # Its result is added like any other.
        self._record(self._domain.at(self._domain.locate(job.settings) or {}))

    def _record(self, configuration: Configuration) -> None:
        verdict = self._agenda.ledger.verdict(configuration)

        def trial(state: TrialState) -> FrozenTrial:
            return create_trial(
                state=state,
                value=verdict.value,
                params=self._domain.locate(configuration.settings),
                distributions=self._distributions,
                user_attrs={"configuration_id": configuration.id, "status": verdict.status},
            )

        state = _TRUE_STATES.get(verdict.status, TrialState.FAIL)
        self._published.add_trial(trial(state))
        # TPE ignores a failed trial and ranks a pruned one last, which is what divergence should teach it.
        self._working.add_trial(trial(TrialState.PRUNED if verdict.status == "diverged" else state))


def _distribution(name: str, axis: Axis) -> BaseDistribution:
    if not (span := axis.span):
        return CategoricalDistribution(axis.values)
    if schema_of(name)["type"] == "integer":
        return IntDistribution(int(span.low), int(span.high), log=span.log)
    return FloatDistribution(span.low, span.high, log=span.log)
