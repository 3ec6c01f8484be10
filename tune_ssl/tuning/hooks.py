"""The objects of Tune and Optuna that a user passes to a search, and the loggers that `--log-to` names."""

import contextlib
import importlib.util
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyarrow import fs
from ray import tune
from ray.tune import schedulers
from ray.tune.logger import TBXLoggerCallback

from tune_ssl.errors import InputError
from tune_ssl.paths import StoragePath
from tune_ssl.storage.schema import MLFLOW_FILE, SCORE_SIGNS, TUNE_FOLDER
from tune_ssl.tuning.request import Request

COPY_SECONDS = 5
_PAUSING = schedulers.HyperBandScheduler, schedulers.PopulationBasedTraining, schedulers.ResourceChangingScheduler


def check_hooks(request: Request) -> None:
    from optuna.samplers import BaseSampler

    kinds = {"sampler": BaseSampler, "searcher": tune.search.Searcher, "scheduler": schedulers.TrialScheduler}
    given = [(name, getattr(request, name), kind) for name, kind in kinds.items() if getattr(request, name)]
    for name, value, kind in [*given, *(("callbacks", each, tune.Callback) for each in request.callbacks)]:
        if not isinstance(value, kind):
            raise InputError(f"{name}= takes instances of {kind.__module__}.{kind.__name__}, not {value!r}.")
    if isinstance(request.scheduler, _PAUSING):
        raise InputError(
            f"{type(request.scheduler).__name__} pauses or changes trials, and a search can only stop them. "
            "Use one such as MedianStoppingRule or ASHAScheduler."
        )
    if request.scheduler and request.scheduler.metric not in (None, *SCORE_SIGNS):
        raise InputError(
            f"The scheduler's metric has to be one of {', '.join(SCORE_SIGNS)}, or None for the objective."
        )
    if missing := [name for name in request.log_to if name != "tensorboard" and not importlib.util.find_spec(name)]:
        raise InputError(f"--log-to {missing[0]} needs its package: pip install {missing[0]}")
    if "wandb" in request.log_to:
        try:
            _wandb_logger(request).setup()
        except ValueError:
            raise InputError("--log-to wandb found no API key. Run `wandb login`, or set WANDB_MODE=offline.") from None


@contextlib.contextmanager
def user_callbacks(request: Request) -> Iterator[list[Any]]:
    callbacks = list(request.callbacks)
    with contextlib.ExitStack() as stack:
        if "tensorboard" in request.log_to:
            callbacks.append(TBXLoggerCallback())
        if "wandb" in request.log_to:
            callbacks.append(_wandb_logger(request))
        if "mlflow" in request.log_to:
            callbacks.append(stack.enter_context(_mlflow_logger(request)))
        yield callbacks and [
            _EndStoppedTrials(callbacks),
            *callbacks,
            _CopyTrialFiles(request.study_folder / TUNE_FOLDER),
        ]


def _local_folder(request: Request) -> Path:
    """Where a logger keeps its own store: in the study, or in the working folder if that is at a URI."""
    return request.study_folder.local or Path.cwd()


def _wandb_logger(request: Request) -> Any:
    from ray.air.integrations.wandb import WandbLoggerCallback

    project, mode = os.environ.get("WANDB_PROJECT", "tune-ssl"), os.environ.get("WANDB_MODE")
    return WandbLoggerCallback(project, request.study_folder.name, mode=mode, dir=str(_local_folder(request)))


@contextlib.contextmanager
def _mlflow_logger(request: Request) -> Iterator[Any]:
    import mlflow
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    class Logger(MLflowLoggerCallback):
        def log_trial_result(self, iteration: int, trial: Any, result: dict[str, Any]) -> None:
            """Log only the curves and scores. Tune's 50 other numbers would each take a call to the store."""
            if scores := {name: value for name, value in result.items() if "/" in name or name in SCORE_SIGNS}:
                self.mlflow_util.log_metrics(result["timesteps_total"], scores, self._trial_runs[trial])

    earlier = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    try:
        uri = earlier or f"sqlite:///{_local_folder(request) / MLFLOW_FILE}"
        yield Logger(uri, experiment_name=request.study_folder.name)
    finally:
        mlflow.set_tracking_uri(earlier)


class _EndStoppedTrials(tune.Callback):
    """Tells callbacks that the trials of a stopped search are over. Tune doesn't, and W&B would wait for them."""

    def __init__(self, callbacks: list[Any]):
        self._callbacks, self._running = callbacks, dict[str, Any]()

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._running[trial.trial_id] = trial

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._running.pop(trial.trial_id, None)

    on_trial_error = on_trial_complete

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        while self._running:
            _, trial = self._running.popitem()
            for callback in self._callbacks:
                callback.on_trial_complete(iteration=0, trials=trials, trial=trial)


class _CopyTrialFiles(tune.Callback):
    """Copies what callbacks write in Tune's folder of a trial, which is temporary, into the study."""

    def __init__(self, target: StoragePath):
        self._target, self._folders, self._next_copy = target, set[Path](), 0.0

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._folders.add(Path(trial.local_path))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._folders.discard(folder := Path(trial.local_path))
        self._copy(folder)

    on_trial_error = on_trial_complete

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if time.monotonic() > self._next_copy:
            self.on_experiment_end(trials)

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        for folder in self._folders:
            self._copy(folder)
        self._next_copy = time.monotonic() + COPY_SECONDS

    def _copy(self, folder: Path) -> None:
        if folder.is_dir() and any(folder.iterdir()):
            target = self._target / folder.name
            with contextlib.suppress(OSError):  # The study's own next write reports a full disk.
                target.system.create_dir(target.path)
                fs.copy_files(str(folder), target.path, destination_filesystem=target.system)
