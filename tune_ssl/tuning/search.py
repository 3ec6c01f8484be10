"""A search from start to end: plan it, start Ray, run what the study lacks, and leave the folder whole."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from tune_ssl.results.schema import LOG_FILE
from tune_ssl.results.writer import StudyWriter, locked
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.interrupts import Interrupts
from tune_ssl.tuning.planning import Plan, Planner
from tune_ssl.tuning.proposers import Proposer
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.runtime import ray_session
from tune_ssl.tuning.tracker import Snapshot, Tracker


class Observer(Protocol):
    def planned(self, plan: Plan) -> None: ...

    def progressed(self, snapshot: Snapshot) -> None: ...


class Ending(NamedTuple):
    failed: int
    not_run: int
    """Trials that the time budget left out."""


def run_search(request: Request, observer: Observer) -> Ending:
    """Run the trials that the study lacks. Interrupted, it saves what has finished and raises `KeyboardInterrupt`."""
    deadline = time.monotonic() + (request.budget_seconds or float("inf"))
    agenda = Agenda(request)
    if agenda.unfinished:
        _ = agenda.datasets  # Settings that the data can't meet are refused before a folder is made.
    with locked(request.study_folder):
        agenda.read_study()  # Another search may have ended since.
        if not agenda.unfinished:
            return Ending(0, 0)
        planner = Planner(agenda)
        writer = StudyWriter(request.study_folder, agenda.description, agenda.study)
        plan = planner.plan()
        observer.planned(plan)
        proposer = _proposer(agenda, planner)
        tracker = Tracker(agenda, plan, planner.job_seconds, proposer, writer, observer.progressed)
        tracker.publish()
        with Interrupts() as interrupts, _chatter_to(request.study_folder / LOG_FILE):
            with ray_session(planner.machine.cpus, planner.machine.gpus) as scratch:
                interrupts.listen()
                try:
                    _run_rounds(
                        agenda,
                        planner,
                        proposer,
                        tracker,
                        scratch,
                        lambda: interrupts.requested or time.monotonic() > deadline,
                    )
                finally:
                    tracker.publish(final=True)
        if interrupts.requested:
            raise KeyboardInterrupt
    return Ending(tracker.failed, plan.trials - tracker.finished)


def _proposer(agenda: Agenda, planner: Planner) -> Proposer:
    if agenda.request.chosen_algorithm == "optuna":
        from tune_ssl.tuning.optuna_proposer import OptunaProposer

        return OptunaProposer(agenda, planner.jobs)
    if agenda.request.chosen_algorithm == "random" or agenda.request.time_budget:
        return Proposer(planner.jobs)
    # The longest first, so that no long job is left to run alone at the end.
    return Proposer(sorted(planner.jobs, key=lambda job: -planner.job_seconds[job.settings.configuration_id]))


def _run_rounds(
    agenda: Agenda,
    planner: Planner,
    proposer: Proposer,
    tracker: Tracker,
    scratch: Path,
    should_stop: Callable[[], bool],
) -> None:
    from tune_ssl.tuning.desk import DeskClient

    desk = DeskClient.open(agenda.request.cache_folder)  # It starts while Tune loads.
    from tune_ssl.tuning.pruning import asha_scheduler
    from tune_ssl.tuning.rounds import Round

    request, share, scheduler = agenda.request, planner.share, None
    if request.asha:
        scheduler = asha_scheduler(agenda.study, request.objective, {planned.id for planned in agenda.unfinished})
    round = Round(agenda, tracker, desk, should_stop)
    if not should_stop():
        round.run(proposer, share, scheduler, scratch)
    deferred, tracker.deferred = tracker.deferred, None
    if deferred and not should_stop():
        alone = replace(share, gpus=1 if share.gpus else 0, lanes=1, slots=max(1, planner.machine.gpus), spare_lanes=0)
        desk.post("lanes", 1)
        round.run(Proposer(deferred), alone, None, scratch)


@contextlib.contextmanager
def _chatter_to(path: Path) -> Iterator[None]:
    """Send what Ray and its workers print or log to a file."""
    with (
        path.open("a", encoding="utf-8", buffering=1) as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
    ):
        yield
