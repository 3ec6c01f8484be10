"""Following the running jobs: their rows for the study, and the progress that a user sees."""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace

from tune_ssl.config import Settings
from tune_ssl.results.writer import StudyWriter
from tune_ssl.trial.events import FULL_LEVEL, Activity, Event, Job, Outcome, Progress
from tune_ssl.trial.rows import rows_of
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.planning import Plan
from tune_ssl.tuning.proposers import Proposer
from tune_ssl.wording import count

MAX_LISTED = 4
"""Of more varied settings, a label names only those that lack their default."""
PLACEMENT_SECONDS = 10
"""A worker takes less than this to start."""


@dataclass(frozen=True)
class Snapshot:
    trials: int
    finished: int
    seconds_left: float
    running: list[tuple[str, Activity]]
    """Each stage in training, with the settings that tell its configuration from the others."""
    waiting: list[str]
    """What waits, and for what."""


@dataclass
class _Running:
    job: Job
    outcomes: dict[int, dict[int, Outcome]] = field(default_factory=lambda: defaultdict(dict))
    """By seed and level, until the seed's row is recorded."""
    recorded: set[int] = field(default_factory=set)
    out_of_memory: set[int] = field(default_factory=set)
    progress: Progress = field(default_factory=lambda: Progress([], 0.0))
    unplaced_since: float | None = field(default_factory=time.monotonic)


class Tracker:
    def __init__(
        self,
        agenda: Agenda,
        plan: Plan,
        job_seconds: Mapping[str, float],
        proposer: Proposer,
        writer: StudyWriter,
        show: Callable[[Snapshot], None],
    ):
        self._agenda, self._plan, self._proposer, self._writer, self._show = agenda, plan, proposer, writer, show
        self.running: dict[str, _Running] = {}
        self.deferred: list[Job] | None = []
        """Trials that ran out of GPU memory and wait for a GPU to themselves. With None, they fail."""
        self.finished = plan.trials - plan.trials_to_run
        self.failed = 0
        self.describe_shortage: Callable[[], str] = lambda: "a worker"
        self._job_seconds, self._usual_seconds = job_seconds, statistics.fmean(job_seconds.values())
        self._total_seconds, self._done_seconds = sum(job_seconds.values()), 0.0
        self._started: float | None = None
        planned = [configuration.settings for configuration in agenda.configurations]
        self._varied = [name for name, first in planned[0] if any(getattr(other, name) != first for other in planned)]

    def begin(self, trial: str, job: Job) -> None:
        self.running[trial] = _Running(job)

    def hear(self, trial: str, event: Event) -> None:
        self._started = self._started or time.monotonic()
        running = self.running[trial]
        running.unplaced_since = None
        if isinstance(event, Progress):
            running.progress = event
        elif isinstance(event, Outcome):
            print(event.trace, end="", file=sys.stderr)
            if event.out_of_memory and self.deferred is not None:
                running.out_of_memory.add(event.seed)
            elif event.seed not in running.recorded | running.out_of_memory:
                running.outcomes[event.seed][event.level] = event
                if event.level == FULL_LEVEL:
                    self._record(running, event.seed)

    def lose(self, trial: str) -> None:
        """The job's worker died, and it waits for another."""
        self.running[trial].progress, self.running[trial].unplaced_since = Progress([], 0.0), time.monotonic()

    def end(self, trial: str, error: str | None = None) -> None:
        """The job ran to its end or was pruned; or its worker died once too often, with `error`."""
        running = self.running.pop(trial)
        for seed in sorted(set(running.job.seeds) - running.recorded - running.out_of_memory):
            if error:
                running.outcomes[seed][FULL_LEVEL] = Outcome(seed, FULL_LEVEL, error=error)
            self._record(running, seed)
        self._done_seconds += self._seconds_of(running.job)
        if running.out_of_memory and self.deferred is not None:
            # Without rungs: the other seeds, which it would be judged with, are past them.
            self.deferred.append(replace(running.job, seeds=tuple(sorted(running.out_of_memory)), rungs={}))
        else:
            self._proposer.learn(running.job)

    def _record(self, running: _Running, seed: int) -> None:
        rows = rows_of(running.job, [outcome for _, outcome in sorted(running.outcomes.pop(seed).items())])
        (row,) = rows["trials"]
        self._writer.add(row["trial_id"], rows)
        self._agenda.ledger.add(row)
        running.recorded.add(seed)
        self.finished += 1
        self.failed += row["status"] == "failed"

    def publish(self, final: bool = False) -> None:
        if final:
            self.running.clear()
        snapshot = self._snapshot()
        self._show(snapshot)
        if final or self._writer.due:
            progress = asdict(snapshot) | {
                "running": [{"configuration": label, **asdict(activity)} for label, activity in snapshot.running]
            }
            self._writer.save(progress, self._proposer.journal)

    def _seconds_of(self, job: Job) -> float:
        return self._job_seconds.get(job.settings.configuration_id, self._usual_seconds)

    def _snapshot(self) -> Snapshot:
        jobs = self.running.values()
        done = self._done_seconds + sum(self._seconds_of(each.job) * each.progress.share_done for each in jobs)
        share = min(1.0, done / self._total_seconds) if self._total_seconds else 0.0
        elapsed = time.monotonic() - self._started if self._started else 0.0
        # The plan's pace counts as a tenth of the work, so that the measured pace takes over gradually.
        whole = (elapsed + 0.1 * self._plan.seconds) / (share + 0.1)
        activities = [(self._label(each.job), activity) for each in jobs for activity in each.progress.activities]
        return Snapshot(self._plan.trials, self.finished, round(whole * (1 - share), 1), activities, self._waiting())

    def _waiting(self) -> list[str]:
        jobs = self.running.values()
        unplaced = sum(
            bool(each.unplaced_since and time.monotonic() - each.unplaced_since > PLACEMENT_SECONDS) for each in jobs
        )
        blocked = sum(each.progress.blocked for each in jobs)
        return [
            *([f"{count(unplaced, 'configuration')} waiting for {self.describe_shortage()}"] if unplaced else []),
            *([f"{count(blocked, 'configuration')} waiting for a stage that another is training"] if blocked else []),
        ]

    def _label(self, job: Job) -> str:
        values = {name: getattr(job.settings, name) for name in self._varied if name != "model"}
        if len(values) > MAX_LISTED:
            usual = Settings(preset=job.settings.preset).replace(preset=None)
            values = {name: value for name, value in values.items() if value != getattr(usual, name)}
        return " ".join([job.settings.model, *(f"{name}={value}" for name, value in values.items())])
