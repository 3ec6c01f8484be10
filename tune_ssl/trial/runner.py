"""Running a configuration's paired trials in one process, with independent stages side by side.

An arm is a generator that yields whenever it has to wait: for a free lane, for a stage that another trial is
training, or for its own epoch. One thread takes turns among the arms, and the lanes do the work meanwhile.
"""

import contextlib
import time
import traceback
from collections.abc import Generator, Iterator, Mapping

import safetensors.torch
import torch

from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.errors import StorageError
from tune_ssl.training.hardware import is_out_of_memory
from tune_ssl.training.lanes import CaptureError, open_lane
from tune_ssl.training.loop import Training
from tune_ssl.trial.cache import Entry
from tune_ssl.trial.claims import Claims
from tune_ssl.trial.events import FULL_LEVEL, Activity, Event, Job, Outcome, Progress, RungReached
from tune_ssl.trial.stages import Pair, Stage
from tune_ssl.trial.tasks import build_task

PROGRESS_SECONDS = 0.5
RETRY_SECONDS = 0.05
CHECKPOINT_SECONDS = 120

Waiting = Generator[None, None, None]


class JobRunner:
    def __init__(self, job: Job, dataset: Dataset, claims: Claims, owner: str, lanes: int):
        self.lanes = lanes
        """How many stages may train at once. It can be raised between events."""
        self._job, self._dataset, self._claims, self._owner = job, dataset, claims, owner
        self._training: dict[Stage, Training] = {}
        self._finished_work, self._refused = 0.0, False
        levels = job.levels.values()
        self._unfinished = {
            stage for settings in levels for seed in job.seeds for stage in job.pair(settings, seed, dataset)
        }

    def events(self) -> Generator[Event, None, None]:
        """Run the job. Closing the generator stops it."""
        for level, settings in self._job.levels.items():
            outcomes = [Outcome(seed, level) for seed in self._job.seeds]
            yield from self._take_turns(settings, outcomes)
            if level != FULL_LEVEL:
                yield RungReached(level, outcomes)

    def _take_turns(self, settings: Settings, outcomes: list[Outcome]) -> Iterator[Event]:
        arms: dict[Waiting, Outcome] = {}
        for outcome in outcomes:
            pair = self._job.pair(settings, outcome.seed, self._dataset)
            ran = {"labeled": pair.supervised, "pretrain": pair.pretrain}
            outcome.precisions = {name: stage.hardware.precision for name, stage in ran.items() if stage}
            # The longer arm first, so that the shorter one can fill a lane that falls free.
            arms[self._ssl_arm(pair, outcome)] = arms[self._supervised_arm(pair, outcome)] = outcome
        next_report = time.monotonic() + PROGRESS_SECONDS
        try:
            while arms:
                ended = [arm for arm, outcome in arms.items() if not _advance(arm, outcome)]
                for arm in ended:
                    outcome = arms.pop(arm)
                    if not any(other is outcome for other in arms.values()):
                        yield outcome
                if time.monotonic() >= next_report:
                    yield self._progress()
                    next_report = time.monotonic() + PROGRESS_SECONDS
                if not ended:
                    self._rest()
        finally:
            for arm in arms:
                arm.close()

    def _rest(self) -> None:
        if not self._training:
            time.sleep(RETRY_SECONDS)
            return
        # A lone lane wakes this thread as soon as it is done. Several have to be looked at in turn.
        seconds = RETRY_SECONDS if len(self._training) == 1 else RETRY_SECONDS / 20
        with contextlib.suppress(Exception):  # The lane's own arm meets the error on its next turn.
            next(iter(self._training.values())).lane.wait(seconds)

    def _supervised_arm(self, pair: Pair, outcome: Outcome) -> Waiting:
        entry = yield from self._obtain(pair.supervised, outcome)
        outcome.histories["supervised"], outcome.parameters = entry.history, entry.parameters

    def _ssl_arm(self, pair: Pair, outcome: Outcome) -> Waiting:
        weights = b""
        if pair.pretrain:
            pretrained = yield from self._obtain(pair.pretrain, outcome)
            outcome.histories["pretrain"], weights = pretrained.history, pretrained.tensors
            if pretrained.history.diverged:
                return
        outcome.histories["finetune"] = (yield from self._obtain(pair.finetune, outcome, weights)).history

    def _obtain(self, stage: Stage, outcome: Outcome, weights: bytes = b"") -> Generator[None, None, Entry]:
        """A stage's result: from the cache, from the trial that is training it, or by training it."""
        while True:
            while len(self._training) >= self.lanes:
                yield
            answer = self._claims.claim(stage.key, self._owner)
            self._refused = not answer
            if answer:
                break
            retry = time.monotonic() + RETRY_SECONDS
            while time.monotonic() < retry:
                yield
        try:
            return answer if isinstance(answer, Entry) else (yield from self._train(stage, outcome, weights))
        except Exception:
            self._claims.release(stage.key)
            raise
        finally:
            self._unfinished.discard(stage)

    def _train(self, stage: Stage, outcome: Outcome, weights: bytes) -> Generator[None, None, Entry]:
        task = build_task(stage, self._dataset, safetensors.torch.load(weights) if weights else None)
        parameters = sum(parameter.numel() for parameter in task.parameters()) + task.encoder.vectors.set_aside
        # A pretraining has its fine-tune behind it, which would otherwise end the search on one core.
        lane = open_lane(stage.hardware.device, urgent=bool(stage.pretext))
        training = Training(task, stage.split_of(self._dataset), stage.schedule, lane, stage.hardware.precision)
        with contextlib.closing(training):
            saved = self._claims.load_checkpoint(stage.checkpoint_key)
            ahead_of_us = saved is not None and len(saved.history.epochs) > stage.schedule.epochs
            if saved and not ahead_of_us:
                training.restore(safetensors.torch.load(saved.tensors), saved.history)

            def checkpoint() -> None:
                if not ahead_of_us:
                    state = Entry(training.history, parameters, _serialize(training.state()))
                    self._claims.save_checkpoint(stage.checkpoint_key, state)

            self._training[stage], earlier_seconds = training, training.history.seconds
            try:
                next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
                while not training.is_complete:
                    if time.monotonic() >= next_checkpoint:
                        checkpoint()
                        next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
                    training.start_epoch()
                    while not lane.wait(0):
                        yield
                    training.finish_epoch()
            finally:
                del self._training[stage]

        history = training.history
        outcome.seconds += history.seconds - earlier_seconds
        self._finished_work += len(history.epochs) * stage.epoch_work(self._dataset)
        usable = bool(stage.pretext or stage.schedule.keep_best_weights) and not history.diverged
        goes_on = usable and bool(stage.pretext) and outcome.level != FULL_LEVEL
        if goes_on:
            checkpoint()
        entry = Entry(history, parameters, _serialize(training.kept_weights()) if usable else b"")
        self._claims.finish(stage.key, entry)
        if not goes_on and not ahead_of_us:
            self._claims.drop_checkpoint(stage.checkpoint_key)
        return entry

    def _progress(self) -> Progress:
        epochs_done = {stage: training.epochs_done for stage, training in self._training.items()}
        done = self._finished_work + sum(
            count * stage.epoch_work(self._dataset) for stage, count in epochs_done.items()
        )
        left = sum(
            max(stage.likely_epochs[1] - epochs_done.get(stage, 0), 0.1) * stage.epoch_work(self._dataset)
            for stage in self._unfinished
        )
        activities = [
            Activity(stage.schedule.seed, stage.name, len(training.history.epochs) + 1, stage.schedule.epochs)
            for stage, training in self._training.items()
        ]
        return Progress(activities, done / (done + left) if done else 0.0, blocked=not activities and self._refused)


def _advance(arm: Waiting, outcome: Outcome) -> bool:
    """Give an arm its turn, and say whether it goes on. Its error fails its own trial, and no other."""
    try:
        next(arm)
        return True
    except StopIteration:
        pass
    except (StorageError, CaptureError):
        raise
    except Exception as error:
        outcome.error, outcome.trace = f"{type(error).__name__}: {error}", traceback.format_exc()
        outcome.out_of_memory |= is_out_of_memory(error)
        if torch.cuda.is_initialized() and not outcome.out_of_memory:
            torch.cuda.synchronize()  # Some errors ruin the process for good. This raises then, and Tune replaces it.
    return False


def _serialize(tensors: Mapping[str, torch.Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.cpu() for name, tensor in tensors.items()})
