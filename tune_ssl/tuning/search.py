"""A search from start to end: plan it, start Ray, run what the study lacks, and leave the folder whole."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from tune_ssl.files import write_atomically
from tune_ssl.results.schema import LOG_FILE, REFERENCE_FILE
from tune_ssl.results.writer import StudyWriter, locked
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.reference import reference_scores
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
    changed: bool = True


def run_search(request: Request, observer: Observer) -> Ending:
    """Run the trials that the study lacks. Interrupted, it saves what has finished and raises `KeyboardInterrupt`."""
    deadline = time.monotonic() + (request.budget_seconds or float("inf"))
    agenda = Agenda(request)
    if agenda.unfinished:
        _ = agenda.datasets  # Settings that the data can't meet are refused before a folder is made.
    with locked(request.study_folder):
        agenda.read_study()  # Another search may have ended since.
        if not agenda.unfinished:
            lacks_reference = not (agenda.study and agenda.study.reference)
            if lacks_reference:
                _save_reference(agenda)
            return Ending(0, 0, changed=lacks_reference)
        planner = Planner(agenda)
        writer = StudyWriter(request.study_folder, agenda.description, agenda.study)
        with Interrupts() as interrupts, _chatter_to(request.study_folder / LOG_FILE), ThreadPoolExecutor(1) as aside:
            plan = aside.submit(planner.plan)  # Timing its steps and starting Ray each take seconds.
            with ray_session(planner.machine.cpus, planner.machine.gpus) as scratch:
                interrupts.listen()

                def should_stop() -> bool:
                    return interrupts.requested or time.monotonic() > deadline

                ending = _run_rounds(agenda, planner, plan, writer, observer, scratch, should_stop)
    if interrupts.requested:
        raise KeyboardInterrupt
    return ending


def _run_rounds(
    agenda: Agenda,
    planner: Planner,
    planning: Future[Plan],
    writer: StudyWriter,
    observer: Observer,
    scratch: Path,
    should_stop: Callable[[], bool],
) -> Ending:
    from tune_ssl.tuning.desk import DeskClient

    desk = DeskClient.open(agenda.request.cache_folder)  # It starts while Tune loads.
    from tune_ssl.tuning.pruning import asha_scheduler
    from tune_ssl.tuning.rounds import Round

    plan = planning.result()
    observer.planned(plan)
    proposer = _proposer(agenda, planner)
    tracker = Tracker(agenda, plan, planner.job_seconds, proposer, writer, observer.progressed)
    request, share, scheduler = agenda.request, planner.share, None
    if request.asha:
        scheduler = asha_scheduler(agenda.study, request.objective, {planned.id for planned in agenda.unfinished})
    round = Round(agenda, tracker, desk, should_stop)
    # A daemon, so that an interrupted search needn't wait for it.
    reference = threading.Thread(target=_save_reference, args=(agenda,), daemon=True)
    reference.start()
    try:
        tracker.publish()
        round.run(proposer, share, scheduler, scratch)
        deferred, tracker.deferred = tracker.deferred, None
        if deferred:
            alone = replace(share, gpus=share.gpus and 1, lanes=1, slots=max(1, planner.machine.gpus), spare_lanes=0)
            round.run(Proposer(deferred), alone, None, scratch)
    finally:
        tracker.publish(final=True)
    while reference.is_alive() and not should_stop():
        reference.join(0.1)
    return Ending(tracker.failed, plan.trials - tracker.finished if should_stop() else 0)


def _save_reference(agenda: Agenda) -> None:
    scores = reference_scores(agenda.corpus, StageCache(agenda.request.cache_folder))
    write_atomically(agenda.request.study_folder / REFERENCE_FILE, json.dumps(scores).encode())


def _proposer(agenda: Agenda, planner: Planner) -> Proposer:
    if agenda.request.chosen_algorithm == "optuna":
        from tune_ssl.tuning.optuna_proposer import OptunaProposer

        return OptunaProposer(agenda, planner.jobs)
    if agenda.request.chosen_algorithm == "random" or agenda.request.time_budget:
        return Proposer(planner.jobs)
    # The longest first, so that no long job is left to run alone at the end.
    return Proposer(sorted(planner.jobs, key=lambda job: -planner.job_seconds[job.settings.configuration_id]))


@contextlib.contextmanager
def _chatter_to(path: Path) -> Iterator[None]:
    """Send what Ray and its workers print or log to a file."""
    with (
        path.open("a", encoding="utf-8", buffering=1) as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
    ):
        yield
