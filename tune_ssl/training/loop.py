"""The training loop of every stage, on every device."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from tune_ssl.corpus.examples import Split
from tune_ssl.hashing import derive_seed
from tune_ssl.models.base import Task
from tune_ssl.training.config import Epoch, History, TrainConfig
from tune_ssl.training.executors import Executor, Step
from tune_ssl.training.learner import Learner


class Training:
    """Trains a task for each fold, an epoch at a time: `start_epoch`, wait for the executor, `finish_epoch`.

    The folds keep in step and share one history, so one best epoch is picked on all their texts. A fold's own best
    epoch would flatter its few. `state` with `history` is all that it takes to go on elsewhere.
    """

    def __init__(self, folds: Iterable[tuple[Task, Split]], config: TrainConfig, executor: Executor, precision: str):
        self.config, self.executor, self.history = config, executor, History()
        self.learners = [Learner(task, data, config, executor, precision) for task, data in folds]
        self._steps_done = 0
        if config.epochs:
            self._prepare_steps()

    def _prepare_steps(self) -> None:
        if not self.learners[0].is_prepared_for(epoch := len(self.history.epochs)):
            # The end of a CUDA graph frees its stream's cuBLAS workspace, so all old ones go before any new one.
            for learner in self.learners:
                learner.drop_steps()
            for learner in self.learners:
                learner.prepare(epoch)

    def start_epoch(self) -> None:
        def steps(epoch: int) -> Iterator[Step]:
            for learner in self.learners:
                for step in learner.epoch_steps(epoch):
                    yield step
                    self._steps_done += 1

        self._prepare_steps()
        self.executor.submit(steps(len(self.history.epochs)))

    def finish_epoch(self) -> None:
        by_fold = (learner.latest_scores() for learner in self.learners)
        train_losses, losses, accuracies = map(np.concatenate, zip(*by_fold, strict=True))
        with np.errstate(invalid="ignore"):
            scores = train_losses.mean(), self._validation_loss(losses), accuracies.mean()
        self.history.epochs.append(Epoch(*map(float, scores)))
        self.history.seconds += self.executor.seconds
        self.history.gpu_paths = sorted({*self.history.gpu_paths, *self.executor.paths})
        self._steps_done = 0
        if self.history.best_epoch == len(self.history.epochs):
            for learner in self.learners:
                learner.keep_as_best()

    @property
    def is_complete(self) -> bool:
        return self.history.is_complete(self.config, self.learners[0].settling_epochs)

    @property
    def epochs_done(self) -> float:
        """The epochs so far, with the finished share of the current one."""
        return len(self.history.epochs) + self._steps_done / sum(each.steps_an_epoch for each in self.learners)

    def _validation_loss(self, losses: np.ndarray) -> float:
        if self.config.validation_score == "mean":
            return losses.mean()
        seed, size = derive_seed(self.config.seed, "batch means", len(self.history.epochs)), self.config.batch_size
        shuffled = np.random.RandomState(seed).permutation(losses)
        return float(np.mean([shuffled[start : start + size].mean() for start in range(0, len(losses), size)]))

    def close(self) -> None:
        """Stop its executor. The steps refer to their learner, and would hold its memory until a garbage collection."""
        self.executor.close()
        for learner in self.learners:
            learner.drop_steps()

    def state(self) -> dict[str, Tensor]:
        return of_all_folds(learner.state() for learner in self.learners)

    def restore(self, state: Mapping[str, Tensor], history: History) -> None:
        """Go on from a saved state. It is copied in place, since a graph holds the tensors' addresses."""
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self.history = replace(history, epochs=list(history.epochs))


def of_all_folds(by_fold: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Each fold's tensors under one set of names. Those of the first fold keep theirs."""
    return {
        f"{name}@{fold}" if fold else name: tensor for fold, each in enumerate(by_fold) for name, tensor in each.items()
    }


def of_one_fold(tensors: Mapping[str, Tensor], fold: int) -> dict[str, Tensor]:
    """The inverse of `of_all_folds`."""
    named = ((*name.partition("@"), tensor) for name, tensor in tensors.items())
    return {name: tensor for name, _, number, tensor in named if int(number or 0) == fold}
