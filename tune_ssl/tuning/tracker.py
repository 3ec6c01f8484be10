"""The Tune callback that follows each running group, and turns its results into the study's rows and progress."""

import itertools
import logging
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import ray
from ray import tune

from tune_ssl.cluster.resources import TrialResources
from tune_ssl.cluster.survey import describe_cluster
from tune_ssl.errors import InputError, StorageError
from tune_ssl.spec.settings import SETTING_NAMES, Settings
from tune_ssl.stages.trials import FULL_LEVEL, TrialGroup, TrialResult, rows_of
from tune_ssl.storage.writer import StudyWriter
from tune_ssl.tuning.cache_actor import Assignment, CacheActor
from tune_ssl.tuning.planning import Plan
from tune_ssl.tuning.searchers import ListSearcher
from tune_ssl.tuning.state import SearchState
from tune_ssl.tuning.trainable import EVENT
from tune_ssl.wording import count

MAX_LISTED = 4
"""Of more varied settings, a label names only those that lack their default."""
MOST_CURVES = 8
PLACEMENT_SECONDS = 10
"""A worker takes less than this to start."""

log = logging.getLogger(__name__)


class Tracker(tune.Callback, tune.Stopper):
    def __init__(
        self,
        state: SearchState,
        searcher: ListSearcher,
        cache: CacheActor,
        writer: StudyWriter,
        plan: Plan,
        group_seconds: Mapping[str, float],
        show: Callable[[dict[str, Any]], None],
        should_stop: Callable[[], bool],
    ):
        self.searcher, self._state, self._cache, self._writer = searcher, state, cache, writer
        self._plan, self._show, self._should_stop = plan, show, should_stop
        self._dataset_references: dict[str, Any] = {}
        self.running: dict[str, TrialGroup] = {}
        """By the id of Tune's trial, like the three dictionaries below."""
        self._unrecorded: dict[str, dict[int, dict[int, TrialResult]]] = {}
        """For each seed that has no row yet, its results by level."""
        self._progress: dict[str, dict[str, Any]] = {}
        self._without_worker_since: dict[str, float] = {}
        self.to_retry: list[TrialGroup] = []
        """Trials that ran out of memory, to try again with a GPU to themselves."""
        self.error: StorageError | InputError | None = None
        """One that ends the search."""
        self._total_trials, self._finished = plan.trials, plan.trials - plan.trials_to_run
        usual, self._total_seconds = statistics.fmean(group_seconds.values()), sum(group_seconds.values())
        self._group_seconds = defaultdict(lambda: usual, group_seconds)
        """The likely seconds of each configuration, also of one that the plan didn't foresee."""
        self._done_seconds, self._first_result_at = 0.0, 0.0
        planned = [configuration.settings for configuration in state.configurations]
        self._varied = {
            model: [name for name in SETTING_NAMES if len({getattr(each, name) for each in alike}) > 1]
            for model in {each.model for each in planned}
            for alike in [[each for each in planned if each.model == model]]
        }

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for a restore that a study never needs, and goes on calling the live ones."""
        return {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """As a `Stopper`, it never stops just one trial."""
        return False

    def stop_all(self) -> bool:
        return bool(self.error) or self._should_stop()

    def begin_run(self, resources: TrialResources, expected_versions: dict[str, str] | None, is_retry: bool) -> None:
        """Call before each run of Tune. In a retry, a trial that runs out of memory fails."""
        self._resources, self._expected_versions, self._is_retry = resources, expected_versions, is_retry
        self._parallel_stages, self._shortage, self._shortage_asked_at = resources.parallel_stages, "", -math.inf
        self._cache.put("parallel_stages", resources.parallel_stages)

    def start(self, trial_id: str, group: TrialGroup) -> None:
        """Follow a group, and leave in the cache actor what its worker will need."""
        dataset, request = self._state.datasets.for_settings(group.settings), self._state.request
        if (name := dataset.name) not in self._dataset_references:
            self._dataset_references[name] = ray.put(dataset)
        reports_epochs, may_grow = bool(request.callbacks or request.log_to), bool(self._resources.spare_stages)
        shared = self._dataset_references[name], self._expected_versions
        self._cache.put(trial_id, Assignment(group, *shared, reports_epochs, may_grow, self._resources.shares_process))
        self.running[trial_id], self._without_worker_since[trial_id] = group, time.monotonic()
        self._unrecorded[trial_id] = {seed: {} for seed in group.seeds}

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        self._first_result_at = self._first_result_at or time.monotonic()
        self._without_worker_since.pop(trial.trial_id, None)
        for event in result.pop(EVENT, ()):  # Neither the user's callbacks nor Tune's own records get it.
            if isinstance(event, StorageError | InputError):
                self.error = event
            elif isinstance(event, TrialResult):
                self._on_seed_result(trial.trial_id, event)
            else:
                self._progress[trial.trial_id] = event

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        """The group ran to its end, or was pruned."""
        if not self.error:
            self._end(trial.trial_id)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        """The group's worker died, and it waits for another."""
        self._cache.release_all(trial.trial_id)
        # In a process of its own now, or one group's crashes would use up the retries of all beside it.
        self._cache.put(trial.trial_id, self._cache.get(trial.trial_id)._replace(shares_process=False))
        self._progress.pop(trial.trial_id, None)
        self._without_worker_since[trial.trial_id] = time.monotonic()

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._cache.release_all(trial.trial_id)
        cause = " ".join(str(trial.get_error() or "").strip().splitlines()[-2:])[-300:]
        self._end(trial.trial_id, f"Its worker died {trial.max_failures + 1} times. {cause}")

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        stages = self._resources.spare_stages // max(1, len(self.running))
        if self.running and self.searcher.is_exhausted and stages > self._parallel_stages:
            self._parallel_stages = stages  # The last groups get the cores that fall idle.
            self._cache.put("parallel_stages", stages)
        try:
            self.publish()
        except StorageError as error:
            self.error = error

    def publish(self, final: bool = False) -> None:
        """Show the progress, and save it with the new rows if that is due."""
        if final:
            self._progress.clear()
            self._without_worker_since.clear()
            if self.searcher.is_exhausted and not (self.running or self.to_retry):  # A searcher may end early.
                self._total_trials = self._finished
        self._show(progress := self._overall_progress() | {"ended": final})
        if final or self._writer.due:
            self._writer.save(progress, self.searcher.journal)

    def _on_seed_result(self, trial_id: str, result: TrialResult) -> None:
        if result.traceback:
            log.warning(result.traceback)
        # A worker that took over from a dead one gives its results again.
        if (levels := self._unrecorded[trial_id].get(result.seed)) is not None:
            levels[result.level] = result
            if result.level == FULL_LEVEL and not self._is_to_retry(levels):
                self._record(trial_id, result.seed)

    def _is_to_retry(self, levels: dict[int, TrialResult]) -> bool:
        return not self._is_retry and any(result.out_of_memory for result in levels.values())

    def _end(self, trial_id: str, error: str | None = None) -> None:
        group, unrecorded = self.running[trial_id], self._unrecorded[trial_id]
        to_retry = tuple(seed for seed, levels in unrecorded.items() if self._is_to_retry(levels))
        for seed in [seed for seed in unrecorded if seed not in to_retry]:
            if error:
                unrecorded[seed][FULL_LEVEL] = TrialResult(seed, FULL_LEVEL, error=error)
            self._record(trial_id, seed)
        for by_trial in self.running, self._unrecorded, self._progress, self._without_worker_since:
            by_trial.pop(trial_id, None)
        self._done_seconds += self._group_seconds[group.id]
        if to_retry:
            # Without rungs: the other seeds, which it would be judged with, are past them.
            self.to_retry.append(replace(group, seeds=to_retry, rungs={}))
        else:
            self.searcher.tell(group)

    def _record(self, trial_id: str, seed: int) -> None:
        results = [result for _, result in sorted(self._unrecorded[trial_id].pop(seed).items())]
        (row,) = (rows := rows_of(self.running[trial_id], results))["trials"]
        self._writer.add(row["trial_id"], rows)
        self._state.index.add(row)
        self._finished += 1

    def _overall_progress(self) -> dict[str, Any]:
        """What `progress.json` holds."""
        now, groups = time.monotonic(), [(self.running[name], each) for name, each in self._progress.items()]
        done = self._done_seconds + sum(self._group_seconds[group.id] * each["share_done"] for group, each in groups)
        share = min(1.0, done / self._total_seconds) if self._total_seconds else 0.0
        # The plan's pace counts as a tenth of the work, so that the measured pace takes over gradually.
        whole = (now - (self._first_result_at or now) + 0.1 * self._plan.seconds) / (share + 0.1)
        waiting = []
        if unplaced := sum(now - since > PLACEMENT_SECONDS for since in self._without_worker_since.values()):
            if now > self._shortage_asked_at + PLACEMENT_SECONDS:
                self._shortage, self._shortage_asked_at = describe_cluster(), now
            needs = f"{self._resources.gpus:g} of a GPU" if self._resources.gpus else f"{self._resources.cpus:g} CPU"
            waiting.append(
                f"{count(unplaced, 'configuration')} waiting for a worker with {needs} free. {self._shortage}"
            )
        if blocked := sum(each["is_blocked"] for _, each in groups):
            waiting.append(f"{count(blocked, 'configuration')} waiting for a stage that another is training")
        curves = (
            (f"{self._label(group.settings)} seed={stage['seed']}: {stage['stage']}", curve)
            for group, each in groups
            for stage, curve in zip(each["stages"], each.get("curves", ()), strict=False)
        )
        return {
            "trials": self._total_trials,
            "finished": self._finished,
            "seconds_left": round(whole * (1 - share), 1),
            "running": [
                {"configuration": self._label(group.settings), **stage}
                for group, each in groups
                for stage in each["stages"]
            ],
            "waiting": waiting,
            "curves": dict(itertools.islice(curves, MOST_CURVES)),
        }

    def _label(self, settings: Settings) -> str:
        """The settings that tell a configuration from the others of its model."""
        values = {name: getattr(settings, name) for name in self._varied.get(settings.model, ())}
        if len(values) > MAX_LISTED:
            usual = Settings(preset=settings.preset).replace(preset=None)
            values = {name: value for name, value in values.items() if value != getattr(usual, name)}
        return " ".join([settings.model, *(f"{name}={value}" for name, value in values.items())])
