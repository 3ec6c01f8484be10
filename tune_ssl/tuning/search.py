"""A search from start to end: plan it, start Ray, run what the study lacks, and leave the folder whole."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol
from unittest import mock

from tune_ssl.corpus.summary import missing_head, notes_on
from tune_ssl.errors import StorageError
from tune_ssl.places import Place
from tune_ssl.results.locking import locked
from tune_ssl.results.schema import LOG_FILE
from tune_ssl.results.superseding import set_aside
from tune_ssl.results.writer import StudyWriter
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.interrupts import Interrupts
from tune_ssl.tuning.planning import Plan, Planner
from tune_ssl.tuning.proposers import Proposer
from tune_ssl.tuning.references import start_on_references, update_references
from tune_ssl.tuning.runtime import find_cluster, ray_session, scratch_folder
from tune_ssl.tuning.site import beside_a_survey, connected_to_a_cluster, survey_cluster, this_machine
from tune_ssl.tuning.tracker import Snapshot, Tracker
from tune_ssl.wording import count

if TYPE_CHECKING:
    from tune_ssl.tuning.desk import DeskClient

UNTIMED_SECONDS = 180


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def planned(self, plan: Plan) -> None: ...

    def progressed(self, snapshot: Snapshot) -> None: ...


class Ending(NamedTuple):
    failed: int
    not_run: int
    """Trials that the time budget left out."""
    changed: bool = True


def make_plan(agenda: Agenda, observer: Observer) -> Plan:
    request, _ = agenda.request, agenda.datasets
    address = find_cluster(request.address)
    if not address and not connected_to_a_cluster():
        return Planner(agenda, this_machine(request.precision)).plan()
    with scratch_folder() as scratch, _chatter_to(Place.of(scratch / LOG_FILE), scratch), ray_session(address):
        return Planner(agenda, survey_cluster(request.precision, observer.note, lambda: False)).plan()


def run_search(agenda: Agenda, observer: Observer) -> Ending:
    """Run the trials that the study lacks. Interrupted, it saves what has finished and raises `KeyboardInterrupt`."""
    request = agenda.request
    deadline = agenda.began + (request.budget_seconds or float("inf"))
    address = None
    if agenda.unfinished:
        # Settings that the data can't meet, and a cluster that isn't there, are refused before a folder is made.
        _, address = agenda.datasets, find_cluster(request.address)
    with locked(request.study_folder) as check_lock, contextlib.ExitStack() as stack:
        agenda.read_study()  # Another search may have ended since.
        if not agenda.unfinished:
            if reranked := bool(agenda.study and agenda.study.description["objective"] != request.objective):
                StudyWriter(request.study_folder, agenda.description, agenda.study, check_lock)
            return Ending(0, 0, changed=update_references(agenda) or reranked)
        for note in _notes(agenda):
            observer.note(note)
        interrupts, scratch = stack.enter_context(Interrupts()), stack.enter_context(scratch_folder())
        # What this machine can't run is refused before the study changes. A cluster has to be asked first.
        on_a_cluster = address or connected_to_a_cluster()
        planner = None if on_a_cluster else Planner(agenda, this_machine(request.precision))
        if agenda.study and agenda.changed:
            copy = set_aside(agenda.study)
            observer.note(f"The study as it was is kept in {copy}.")
        writer = StudyWriter(request.study_folder, agenda.description, agenda.study, check_lock)
        stack.enter_context(_chatter_to(request.study_folder / LOG_FILE, scratch))

        def should_stop() -> bool:
            return interrupts.requested or time.monotonic() > deadline

        if planner is None:
            stack.enter_context(ray_session(address))
            interrupts.listen()
            planner = Planner(agenda, survey_cluster(request.precision, observer.note, lambda: interrupts.requested))
        # Timing the plan's steps, fitting the references and starting Ray each take seconds.
        planning = stack.enter_context(ThreadPoolExecutor(1)).submit(planner.plan, UNTIMED_SECONDS)
        references = start_on_references(agenda)
        stack.enter_context(ray_session(cpus=planner.machine.cpus, gpus=planner.machine.gpus))
        interrupts.listen()
        from tune_ssl.tuning.desk import DeskClient

        with DeskClient.open(request.cache_folder) as desk:  # It starts while Tune loads.
            ending = _run_rounds(agenda, planner, planning, desk, writer, observer, scratch, should_stop)
        while references.is_alive() and not should_stop():
            references.join(0.1)
        if not should_stop():
            agenda.read_study()
            update_references(agenda)  # Optuna may have tried label budgets that were not foreseen.
    if interrupts.requested:
        raise KeyboardInterrupt
    return ending


def _notes(agenda: Agenda) -> list[str]:
    datasets, settings = agenda.datasets, [each.settings for each in agenda.unfinished]
    heads = (missing_head(each, datasets.for_settings(each)) for each in settings if each.pretrained)
    notes = notes_on(agenda.corpus, datasets.for_settings(settings[0])) + list(dict.fromkeys(filter(None, heads)))
    if agenda.study and (others := agenda.study.distinct - {each.id for each in agenda.configurations}):
        notes.append(
            f"The study also holds {count(len(others), 'configuration')} of earlier searches, which count too."
        )
    return notes


def _run_rounds(
    agenda: Agenda,
    planner: Planner,
    planning: Future[Plan],
    desk: "DeskClient",
    writer: StudyWriter,
    observer: Observer,
    scratch: Path,
    should_stop: Callable[[], bool],
) -> Ending:
    from tune_ssl.tuning.pruning import asha_scheduler
    from tune_ssl.tuning.rounds import Round

    plan = planning.result()
    observer.planned(plan)
    proposer = _proposer(agenda, planner)
    tracker = Tracker(agenda, plan, planner.job_seconds, proposer, writer, observer.progressed)
    request, share, scheduler = agenda.request, planner.share, None
    if request.asha:
        scheduler = asha_scheduler(
            agenda.study, request.objective, {job.settings.configuration_id for job in planner.jobs if job.rungs}
        )
    round = Round(agenda, planner.site, tracker, desk, should_stop)
    try:
        tracker.publish()
        round.run(proposer, share, scheduler, scratch)
        deferred, tracker.deferred = tracker.deferred, None
        if deferred:
            whole = share.gpus and (beside_a_survey(1) if planner.site.is_cluster else 1)
            slots = max(1, planner.machine.nodes * planner.machine.gpus)
            round.run(
                Proposer(deferred),
                replace(share, gpus=whole, lanes=1, slots=slots, spare_lanes=0),
                None,
                scratch,
            )
    finally:
        tracker.publish(final=True)
    return Ending(tracker.failed, plan.trials - tracker.finished if should_stop() else 0)


def _proposer(agenda: Agenda, planner: Planner) -> Proposer:
    if agenda.request.chosen_algorithm == "optuna":
        from tune_ssl.tuning.optuna_proposer import OptunaProposer

        return OptunaProposer(agenda, planner)
    if agenda.request.chosen_algorithm == "random" or agenda.request.time_budget:
        return Proposer(planner.jobs)
    # The longest first, so that no long job is left to run alone at the end.
    return Proposer(sorted(planner.jobs, key=lambda job: -planner.job_seconds[job.settings.configuration_id]))


@contextlib.contextmanager
def _chatter_to(log: Place, scratch: Path) -> Iterator[None]:
    """Send what Ray and its workers print or log to a file. At a URI, it is added when the search ends."""
    import ray  # On import it gives its logger a handler that holds on to standard error.

    path = log.local or scratch / LOG_FILE
    if path.is_symlink():  # In someone else's study, it could point at any file of the user's.
        path.unlink()
    try:
        with (
            path.open("a", encoding="utf-8", buffering=1) as file,
            contextlib.redirect_stdout(file),
            contextlib.redirect_stderr(file),
            mock.patch.object(logging.getLogger(ray.__name__), "handlers", [logging.StreamHandler(file)]),
        ):
            yield
    finally:
        if not log.local:
            with contextlib.suppress(StorageError):
                log.write((log.read() or b"") + path.read_bytes())
