"""One run of Ray Tune over a proposer's jobs."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher

from tune_ssl.errors import InputError, StorageError
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.desk import DeskClient
from tune_ssl.tuning.proposers import Proposer
from tune_ssl.tuning.shares import Share
from tune_ssl.tuning.site import Site, describe_cluster, versions
from tune_ssl.tuning.tracker import Tracker
from tune_ssl.tuning.trainable import JobTrainable, Sealed

RETRIES, CLUSTER_RETRIES = 2, 10
"""Of a job whose worker dies, as spot workers do. A trial's own exception would happen again, and is not retried."""

# It warns that the result files are missing which the session has turned off.
logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)


class Round:
    def __init__(self, agenda: Agenda, site: Site, tracker: Tracker, desk: DeskClient, should_stop: Callable[[], bool]):
        self.agenda, self.tracker, self.desk, self._should_stop = agenda, tracker, desk, should_stop
        self.fatal: StorageError | InputError | None = None
        self.retries = CLUSTER_RETRIES if site.is_cluster else RETRIES
        # A worker that joins later has not been surveyed.
        desk.post("versions", versions() if site.is_cluster else None)
        tracker.describe_shortage = self._describe_shortage
        self._shipped: set[str] = set()
        self._shortage = 0.0, ""

    def run(self, proposer: Proposer, share: Share, scheduler: TrialScheduler | None, scratch: Path) -> None:
        if self.should_stop():
            return
        self.proposer, self.share, self._lanes = proposer, share, share.lanes
        self.desk.post("lanes", share.lanes)
        tune.Tuner(
            tune.with_resources(JobTrainable, {"cpu": share.cpus, "gpu": share.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(self),
                scheduler=scheduler,
                num_samples=-1,
                max_concurrent_trials=share.slots,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch),
                verbose=0,
                callbacks=[_Listener(self)],
                stop=_Stopper(self),
                failure_config=tune.FailureConfig(max_failures=self.retries),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
        if self.fatal:
            raise self.fatal

    def should_stop(self) -> bool:
        return bool(self.fatal) or self._should_stop()

    def next_config(self, trial: str) -> dict[str, Any] | None:
        if (job := self.proposer.propose()) is None:
            return None
        dataset = self.agenda.datasets.for_settings(job.settings)
        if (name := dataset.name) not in self._shipped:
            self.desk.post(name, [ray.put(dataset)])
            self._shipped.add(name)
        self.tracker.begin(trial, job)
        objective = self.agenda.request.objective
        return {
            "job": Sealed(job),
            "dataset": name,
            "desk": self.desk.name,
            "may_widen": bool(self.share.spare_lanes),
            "objective": objective,
        }

    def _describe_shortage(self) -> str:
        if time.monotonic() > self._shortage[0]:
            needs = f"{self.share.gpus:g} of a GPU" if self.share.gpus else f"{self.share.cpus:g} CPU"
            self._shortage = time.monotonic() + 5, f"a worker with {needs} free. {describe_cluster()}"
        return self._shortage[1]

    def tick(self) -> None:
        if self.proposer.exhausted and self.tracker.running:
            lanes = self.share.spare_lanes // len(self.tracker.running)
            if lanes > self._lanes:
                self._lanes = lanes
                self.desk.post("lanes", lanes)
        try:
            self.tracker.publish()
        except StorageError as error:
            self.fatal = error


class _Hook:
    """Tune pickles what it is given, for a restore that a study never needs, and then calls the live object."""

    def __init__(self, round: Round):
        super().__init__()
        self.round = round

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_Hook, Searcher):
    def suggest(self, trial_id: str) -> Any:
        return self.round.next_config(trial_id) or Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The tracker tells the proposer, once the rows are known."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Stopper(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.round.should_stop()


class _Listener(_Hook, tune.Callback):
    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        event = result["event"].take() if "event" in result else None
        if isinstance(event, StorageError | InputError):
            self.round.fatal = event
        elif event:
            self.round.tracker.hear(trial.trial_id, event)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if not self.round.fatal:
            self.round.tracker.end(trial.trial_id)

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.round.desk.release_all(trial.trial_id)
        self.round.tracker.lose(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.round.desk.release_all(trial.trial_id)
        cause = " ".join(str(trial.get_error() or "").strip().splitlines()[-2:])[-300:]
        self.round.tracker.end(trial.trial_id, f"Its worker died {self.round.retries + 1} times. {cause}")

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.round.tick()
