"""A search from start to end: plan it, start Ray, run what the study lacks, and leave the folder whole."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from tune_ssl.cluster.resources import Cluster
from tune_ssl.cluster.session import find_cluster, logging_to, ray_session, scratch_folder
from tune_ssl.cluster.survey import connected_to_a_cluster, survey_cluster
from tune_ssl.paths import StoragePath
from tune_ssl.storage.locking import locked
from tune_ssl.storage.schema import LOG_FILE
from tune_ssl.storage.superseding import set_aside
from tune_ssl.storage.writer import StudyWriter
from tune_ssl.tuning.planning import Plan, make_plan, pending_work, size_trials
from tune_ssl.tuning.references import fitting_references, update_references
from tune_ssl.tuning.state import SearchState

if TYPE_CHECKING:
    from tune_ssl.reporting.terminal.progress import ProgressDisplay

UNTIMED_SECONDS = 180
"""A search that seems shorter than this starts without timing its steps."""


def plan_search(state: SearchState, display: "ProgressDisplay") -> Plan:
    state.check_runnable()
    for note in state.fitting_notes:
        display.note(note)
    address, wanted = find_cluster(state.request.address), (state.request.precision, state.request.device)
    with contextlib.ExitStack() as stack:
        if is_remote := address or connected_to_a_cluster(state.request.device):
            stack.enter_context(logging_to(StoragePath.of(stack.enter_context(scratch_folder()) / LOG_FILE)))
            stack.enter_context(ray_session(address))
        cluster = survey_cluster(*wanted, display.note, lambda: False) if is_remote else Cluster.local(*wanted)
        work = pending_work(state, cluster)
        return make_plan(state, cluster, work, size_trials(state.request, cluster, work))[0]


def run_search(state: SearchState, display: "ProgressDisplay") -> bool:
    """Run the trials that the study lacks, and say whether the study changed.

    When interrupted, it saves what has finished and raises `KeyboardInterrupt`.
    """
    request, address = state.request, None
    if state.unfinished:  # What can't run is refused before a folder is made.
        state.check_runnable()
        if request.hooks or request.log_to:
            from tune_ssl.tuning.hooks import check_hooks

            check_hooks(request)
        address = find_cluster(request.address)
    with locked(request.study_folder) as check_lock:
        state.read_study()  # Another search may have ended since.
        if state.unfinished:
            _run_trials(state, address, check_lock, display)
            return True
        ranked_by = state.study and (state.study.description["objective"], state.study.metric)
        if is_reranked := bool(ranked_by and ranked_by != (request.objective, state.metric)):
            state.open_writer(check_lock)
        return update_references(state) or is_reranked


def _run_trials(
    state: SearchState, address: str | None, check_lock: Callable[[], None], display: "ProgressDisplay"
) -> None:
    request, interrupted = state.request, threading.Event()

    def should_stop() -> bool:
        return interrupted.is_set() or time.monotonic() > state.began + (request.budget_seconds or math.inf)

    def open_study() -> StudyWriter:
        if state.study and state.changed:
            display.note(f"The study as it was is kept in {set_aside(state.study)}.")
        writer = state.open_writer(check_lock)
        stack.enter_context(logging_to(request.study_folder / LOG_FILE))
        return writer

    def start_ray(cpus: int = 0, gpus: int = 0) -> None:
        stack.enter_context(ray_session(address, cpus, gpus))
        stack.enter_context(_interrupts_set(interrupted))  # Ray's native code has installed a handler of its own.

    for note in state.notes():
        display.note(note)
    with _interrupts_set(interrupted), contextlib.ExitStack() as stack:
        # A cluster may take minutes to start a worker, so its study is there to see meanwhile. On this machine, what
        # can't run is refused before the study changes.
        writer = None
        if address or connected_to_a_cluster(request.device):
            writer, total = open_study(), sum(len(each.seeds) for each in state.configurations)
            left = sum(len(state.index.missing_seeds(each)) for each in state.unfinished)
            writer.save({"trials": total, "finished": total - left})
            start_ray()
            try:
                cluster = survey_cluster(request.precision, request.device, display.note, should_stop)
            except KeyboardInterrupt:
                if interrupted.is_set():
                    raise
                display.note("The time budget ran out before a worker was ready.")
                return
        else:
            cluster = Cluster.local(request.precision, request.device)
        work = pending_work(state, cluster)
        resources, writer = size_trials(request, cluster, work), writer or open_study()

        # Timing the plan's steps and starting Ray each take seconds, so they overlap.
        pool = stack.enter_context(ThreadPoolExecutor(1))
        planning = pool.submit(make_plan, state, cluster, work, resources, UNTIMED_SECONDS)
        start_ray(cluster.cpus, cluster.gpus)
        from tune_ssl.tuning.cache_actor import connect, running_cache_actor

        with running_cache_actor(request.cache_folder) as actor_name:  # It starts while Tune loads.
            from tune_ssl.tuning.searchers import choose_searcher
            from tune_ssl.tuning.tracker import Tracker
            from tune_ssl.tuning.tuner import run_tuner

            plan, seconds = planning.result()
            display.planned(plan)
            searcher, cache = choose_searcher(state, [each.group for each in work], seconds), connect(actor_name)
            tracker = Tracker(state, searcher, cache, writer, plan, seconds, display.progressed, should_stop)
            # This process has little else to do while the workers start.
            references = stack.enter_context(fitting_references(state))
            run_tuner(state, cluster, resources, tracker, actor_name)

        while references.is_alive() and not should_stop():
            references.join(0.1)
        if not should_stop():
            state.read_study()
            update_references(state)  # A sampler may have tried label budgets that were not foreseen.
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextlib.contextmanager
def _interrupts_set(interrupted: threading.Event) -> Iterator[None]:
    """Let Ctrl-C or SIGTERM only set this event, which the search looks at between its steps. A second one raises."""

    def handle(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
