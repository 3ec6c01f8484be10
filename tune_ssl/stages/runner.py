"""Running a configuration's trials in one process, with independent stages side by side.

Each arm is a generator that yields whenever it has to wait: for a free executor, for a stage that another trial is
training, or for its own epoch. One thread takes turns among the arms, and the executors do the work meanwhile.
"""

import contextlib
import math
import time
import traceback
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.errors import StorageError
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.stages.arms import stages_of
from tune_ssl.stages.cache import StageCache, StageResult
from tune_ssl.stages.costs import epoch_work, likely_epochs
from tune_ssl.stages.kinds import Pretraining
from tune_ssl.stages.stage import PREDICTIONS, WEIGHTS, Artifacts, Stage
from tune_ssl.stages.trials import FULL_LEVEL, TrialGroup, TrialResult
from tune_ssl.stages.write_behind import WriteBehind
from tune_ssl.training.config import History
from tune_ssl.training.executors import open_executor
from tune_ssl.training.hardware import is_out_of_memory
from tune_ssl.training.loop import Training, of_all_folds, of_one_fold

PROGRESS_SECONDS = 0.5
RETRY_SECONDS = 0.05
CHECKPOINT_SECONDS = 120
CURVE_POINTS = 50


class TrialRunner:
    def __init__(
        self,
        group: TrialGroup,
        dataset: Dataset,
        cache: StageCache,
        owner: str,
        parallel_stages: int,
        idle: Callable[[], None] | None = None,
    ):
        """`owner` names this runner in the cache's locks. `idle` is called in place of sleeping, when all arms wait."""
        self._idle = idle or self._sleep
        self.parallel_stages = parallel_stages
        """How many stages may train at once. It can be raised between events."""
        self.curves: dict[tuple[str, int], History] = {}
        """By stage and seed, the epochs so far. The fine-tunes at rungs are left out."""
        self._group, self._dataset, self._cache, self._owner = group, dataset, WriteBehind(cache), owner
        self._arms = {(seed, level): group.arms(seed, dataset, level) for seed in group.seeds for level in group.levels}
        self._unfinished = {stage for arms in self._arms.values() for stage in stages_of(arms).values()}
        self._training: dict[Stage, Training] = {}
        self._finished_work, self._is_blocked = 0.0, False

    def events(self) -> Generator[TrialResult | dict[str, Any], None, None]:
        """Run every seed, level by level. Yield each result, and the progress twice a second. Closing it stops."""
        for level in self._group.levels:
            yield from self._take_turns([TrialResult(seed, level) for seed in self._group.seeds])

    def _take_turns(self, trials: list[TrialResult]) -> Iterator[TrialResult | dict[str, Any]]:
        running: dict[Generator[None, None, Any], TrialResult] = {}
        for trial in trials:
            arms = self._arms[trial.seed, trial.level]
            trial.arms = {arm: last.name for arm, last in arms.items()}
            trial.precisions = {name: stage.hardware.precision for name, stage in stages_of(arms).items()}
            running |= {self._obtain(last, self._group.artifacts, trial): trial for last in arms.values()}
        next_report = time.monotonic() + PROGRESS_SECONDS
        try:
            while running:
                ended = [arm for arm, trial in running.items() if not _advance(arm, trial)]
                for arm in ended:
                    trial = running.pop(arm)
                    if not any(other is trial for other in running.values()):
                        while self._cache.is_writing:
                            self._idle()
                        self._cache.finish()
                        yield trial
                if time.monotonic() >= next_report:
                    yield self._progress()
                    next_report = time.monotonic() + PROGRESS_SECONDS
                if not ended:
                    self._idle()
        finally:
            for arm in running:
                arm.close()
            with contextlib.suppress(StorageError):  # A stage's lock is released by its write.
                self._cache.finish()

    def _sleep(self) -> None:
        if not self._training:
            time.sleep(RETRY_SECONDS / (50 if self._cache.is_writing else 1))
            return
        # A lone executor wakes this thread as soon as it is done. Several have to be looked at in turn.
        seconds = RETRY_SECONDS if len(self._training) == 1 else RETRY_SECONDS / 20
        with contextlib.suppress(Exception):  # The executor's own arm meets the error on its next turn.
            next(iter(self._training.values())).executor.wait(seconds)

    def _obtain(
        self, stage: Stage, artifacts: Collection[str], trial: TrialResult
    ) -> Generator[None, None, StageResult | None]:
        """A stage's result with these artifacts, or None if it or an earlier stage diverged.

        Earlier stages are always asked for their history, but for their artifacts only if this one has to train.
        """
        while _hands_on(artifacts) and (len(self._training) >= self.parallel_stages or self._cache.is_reading):
            yield  # Or every seed would hold its pretrained weights while it waits for an executor.
        asked, artifacts = artifacts, stage.own(artifacts)
        inputs: Mapping[str, bytes] = {}
        if _hands_on(artifacts):
            result = yield from self._cache.reading(stage.key, artifacts)
        else:
            result = self._cache.read(stage.key, artifacts)
        if stage.parent:
            parent = yield from self._obtain(stage.parent, stage.asks_of_parent(asked, not result), trial)
            if not parent:
                return None
            inputs = parent.artifacts
        result = result or (yield from self._lock(stage, artifacts))
        try:
            result = result or (yield from self._train(stage, artifacts, inputs, trial))
        except BaseException:  # Closing the runner too.
            self._cache.release(stage.key)
            raise
        finally:
            self._unfinished.discard(stage)
        trial.histories[stage.name] = result.history
        self._record_curve(stage, result.history, trial)
        if stage.name.startswith("supervised"):
            trial.parameters = (trial.parameters or 0) + result.parameters
        if PREDICTIONS in result.artifacts:
            trial.predictions[stage.name] = _predictions(stage, result.artifacts[PREDICTIONS], self._dataset)
        handed_on = {name: content for name, content in inputs.items() if name in asked and not stage.leaves(name)}
        return None if result.history.diverged else replace(result, artifacts=result.artifacts | handed_on)

    def _lock(self, stage: Stage, artifacts: Collection[str]) -> Generator[None, None, StageResult | None]:
        """Wait for a free executor and the stage's lock. If another trial finishes the stage meanwhile, return that."""
        while True:
            while len(self._training) >= self.parallel_stages:
                yield
            self._is_blocked = not self._cache.try_lock(stage.key, self._owner)
            if not self._is_blocked:
                if result := self._cache.read(stage.key, artifacts):
                    self._cache.release(stage.key)
                return result
            retry = time.monotonic() + RETRY_SECONDS
            while time.monotonic() < retry:
                yield

    def _train(
        self, stage: Stage, artifacts: Collection[str], stored_inputs: Mapping[str, bytes], trial: TrialResult
    ) -> Generator[None, None, StageResult]:
        datasets, hands_on = stage.datasets(self._dataset), _hands_on(artifacts)
        by_fold = list(zip(datasets, _inputs_by_fold(stored_inputs, len(datasets)), strict=True))
        folds = [(stage.build_task(*each), stage.training_data(*each)) for each in by_fold]
        parameters = sum(each.numel() for each in folds[0][0].parameters()) + folds[0][0].encoder.vectors.set_aside
        made: dict[str, bytes] = {}
        # The best epoch's weights are copied only where an artifact needs them.
        config = stage.config if hands_on else replace(stage.config, keep_best_weights=False)
        # Another stage waits for the artifacts, and would otherwise end the search on one core.
        executor = open_executor(stage.hardware.device, urgent=hands_on)
        with contextlib.closing(Training(folds, config, executor, stage.hardware.precision)) as training:
            checkpoint_key = replace(stage, config=config).checkpoint_key
            saved = self._cache.read_checkpoint(checkpoint_key)
            is_of_a_longer_run = saved and len(saved.history.epochs) > config.epochs
            if saved and not is_of_a_longer_run:
                training.restore(safetensors.torch.load(saved.artifacts["state"]), saved.history)

            def write_checkpoint() -> None:
                if not is_of_a_longer_run:
                    state = StageResult(training.history, parameters, {"state": _serialize(training.state())})
                    self._cache.write_checkpoint(checkpoint_key, state)

            def make_artifacts() -> None:
                for name in artifacts:
                    each_fold = zip(training.learners, by_fold, strict=True)
                    made[name] = _serialize(
                        of_all_folds(stage.make_artifact(name, one, *its) for one, its in each_fold)
                    )

            history, earlier_seconds = training.history, training.history.seconds
            self._training[stage], next_checkpoint = training, time.monotonic() + CHECKPOINT_SECONDS
            self._record_curve(stage, history, trial)
            try:
                while not training.is_complete:
                    if time.monotonic() >= next_checkpoint:
                        write_checkpoint()
                        next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
                    training.start_epoch()
                    while not executor.wait(0):
                        yield
                    training.finish_epoch()
                if not history.diverged:
                    executor.submit([make_artifacts])
                    while not executor.wait(0):
                        yield
                    history.seconds += executor.seconds
            finally:
                del self._training[stage]

        trial.seconds += history.seconds - earlier_seconds
        self._finished_work += len(history.epochs) * epoch_work(stage, self._dataset)
        # At a rung, a pretraining is the shortened start of the next level's.
        is_a_start = isinstance(stage, Pretraining) and not config.scheduled_epochs and trial.level != FULL_LEVEL
        if resumes_at_next_rung := is_a_start and WEIGHTS in made:
            write_checkpoint()
        self._cache.write(stage.key, result := StageResult(history, parameters, made))
        if not resumes_at_next_rung and not is_of_a_longer_run:
            self._cache.drop_checkpoint(checkpoint_key)
        return result

    def _record_curve(self, stage: Stage, history: History, trial: TrialResult) -> None:
        """Put a history in `curves`, if it is that of a full-length stage or the start of one."""
        full = stages_of(self._arms[trial.seed, FULL_LEVEL])[stage.name]
        if stage.parent == full.parent:
            self.curves[stage.name, trial.seed] = history

    def _progress(self) -> dict[str, Any]:
        epochs_done = {stage: training.epochs_done for stage, training in self._training.items()}
        done = self._finished_work + sum(done * epoch_work(stage, self._dataset) for stage, done in epochs_done.items())
        left = sum(
            max(likely_epochs(stage)[1] - epochs_done.get(stage, 0), 0.1) * epoch_work(stage, self._dataset)
            for stage in self._unfinished
        )
        stages = [
            {"seed": stage.config.seed, "stage": stage.name, "epoch": epoch, "epochs": stage.config.epochs}
            for stage, training in self._training.items()
            for epoch in [len(training.history.epochs) + 1]
        ]
        share = done / (done + left) if done else 0.0
        curves = [_thinned(training.history) for training in self._training.values()]
        return {"stages": stages, "curves": curves, "share_done": share, "is_blocked": self._is_blocked and not stages}


def _advance(arm: Generator[None, None, Any], trial: TrialResult) -> bool:
    """Give an arm its turn, and say whether it goes on. Its error fails its own trial, and no other."""
    try:
        next(arm)
        return True
    except StopIteration:
        pass
    except StorageError:
        raise
    except Exception as error:
        trial.error, trial.traceback = f"{type(error).__name__}: {error}", traceback.format_exc()
        trial.out_of_memory |= is_out_of_memory(error)
        if torch.cuda.is_initialized() and not trial.out_of_memory:
            torch.cuda.synchronize()  # Some errors ruin the process for good. This raises then, and Tune replaces it.
    return False


def _thinned(history: History) -> list[tuple[int, float]]:
    """Some epochs and their validation losses, the latest among them."""
    points = [(number, round(each.validation_loss, 4)) for number, each in enumerate(history.epochs, start=1)]
    return [point for point in points[:: -(len(points) // CURVE_POINTS + 1)][::-1] if math.isfinite(point[1])]


def _hands_on(artifacts: Collection[str]) -> bool:
    """Whether any is for a later stage or an export, and not just for scoring."""
    return any(name != PREDICTIONS for name in artifacts)


def _inputs_by_fold(stored: Mapping[str, bytes], folds: int) -> list[Artifacts]:
    """An artifact of one network serves every fold."""
    loaded = {name: safetensors.torch.load(content) for name, content in stored.items()}
    return [{name: of_one_fold(tensors, fold) or tensors for name, tensors in loaded.items()} for fold in range(folds)]


def _predictions(stage: Stage, artifact: bytes, dataset: Dataset) -> Predictions:
    """The folds' predictions, one fold after another."""
    tensors = safetensors.torch.load(artifact)
    folds = [of_one_fold(tensors, fold) for fold in range(stage.folds)]
    label = np.concatenate([each.labeled.validation.labels for each in stage.datasets(dataset)])
    predicted, loss, likeliest = (
        torch.cat([fold[name] for fold in folds]).numpy() for name in ("predicted", "loss", "likeliest")
    )
    return Predictions.calibrated(label, predicted, loss, likeliest, len(dataset.classes))


def _serialize(tensors: Mapping[str, torch.Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
