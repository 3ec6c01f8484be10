"""The training loop of every stage, on every device."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from tune_ssl.corpus.examples import Split
from tune_ssl.hashing import derive_seed
from tune_ssl.models.base import Scores, Task
from tune_ssl.models.batch import Batch
from tune_ssl.training.adam import Adam
from tune_ssl.training.config import Epoch, History, TrainConfig
from tune_ssl.training.executors import Executor, Step
from tune_ssl.training.loaders import BatchLoader, FixedShapeLoader
from tune_ssl.training.rates import LearningRates


class Training:
    """Trains a task an epoch at a time: `start_epoch`, wait for the executor, `finish_epoch`.

    Each epoch's random draws come from the seed and the epoch's number alone. So two runs with one seed see the same
    batches, and `state` with `history` is all that it takes to go on elsewhere.
    """

    def __init__(self, task: Task, data: Split, config: TrainConfig, executor: Executor, precision: str):
        self.task, self.config, self.executor = task.to(executor.device), config, executor
        self.history = History()
        self._precision, self._steps_done = precision, 0
        self._rates, self._learning = LearningRates(task, config), dict[Tensor, float]()
        self._optimizer = Adam(list(self._rates.after(self._rates.last_thaw)))
        self._best = _copy(task.output_weights()) if config.keep_best_weights else {}

        self._train_rows = len(data.train)
        # Shuffled, so that every validation batch has much the same lengths and one packing fits them tightly.
        self._validation_order = np.random.RandomState(0).permutation(len(data.validation))
        if executor.fixed_shapes:
            orders = map(self._train_order, range(config.horizon))
            self._train: BatchLoader = FixedShapeLoader(data.train, config.batch_size, executor.device, orders)
            self._validation: BatchLoader = FixedShapeLoader(
                data.validation, config.validation_batch_size, executor.device, [self._validation_order]
            )
        else:
            self._train = BatchLoader(data.train, config.batch_size, executor.device)
            self._validation = BatchLoader(data.validation, config.validation_batch_size, executor.device)

        # Steps leave their scores here, and the host reads them once an epoch. The last column is the filler's.
        self._train_losses = torch.zeros(len(data.train) + 1, device=executor.device)
        self._validation_scores = torch.zeros(2, len(data.validation) + 1, device=executor.device)
        self._steps: list[Step] = []
        self._prepare_steps()

    def _prepare_steps(self) -> None:
        """Prepare the step for the parameters that learn now. Frozen layers cost it no backward pass."""
        rates = self._rates.after(len(self.history.epochs))
        if len(rates) != len(self._learning):
            self._learning = rates
            for parameter in self.task.parameters():
                parameter.requires_grad_(parameter in rates)
            # The end of a CUDA graph frees its stream's cuBLAS workspace, so both old ones go before any new one.
            self._steps.clear()
            self._start_loaders()
            self._steps.append(self.executor.prepare(self._learn, self._train.generator, list(self.state().values())))
            self._steps.append(self.executor.prepare(self._validate, self._validation.generator, []))

    def _learn(self) -> None:
        batch, rows, weights = self._train.next_batch()
        losses = self._score(batch, training=True).loss
        self._optimizer.minimize((losses * weights).sum(), self._learning)
        self._train_losses.index_copy_(0, rows, losses.detach())

    @torch.no_grad()
    def _validate(self) -> None:
        batch, rows, _ = self._validation.next_batch()
        loss, accuracy = self._score(batch, training=False)
        self._validation_scores.index_copy_(
            1, rows, torch.stack([loss, loss * torch.nan if accuracy is None else accuracy])
        )

    def _score(self, batch: Batch, training: bool) -> Scores:
        if self.task.training != training:
            self.task.train(training)
        # Autocast's cache of cast weights would outlive a graph's capture.
        with torch.autocast(self.executor.device.type, torch.bfloat16, self._precision == "bf16", cache_enabled=False):
            return self.task(batch)

    def start_epoch(self) -> None:
        def steps() -> Iterator[Step]:
            learn, validate = self._steps
            yield self._start_loaders
            for _ in range(self._train.steps):
                yield learn
                self._steps_done += 1
            yield from [validate] * self._validation.steps

        self._prepare_steps()
        self.executor.submit(steps())

    def finish_epoch(self) -> None:
        train_losses = self._train_losses[:-1].cpu().double().numpy()
        losses, accuracies = self._validation_scores[:, :-1].cpu().double().numpy()
        with np.errstate(invalid="ignore"):
            scores = train_losses.mean(), self._validation_loss(losses), accuracies.mean()
        self.history.epochs.append(Epoch(*map(float, scores)))
        self.history.seconds += self.executor.seconds
        self._steps_done = 0
        if self.config.keep_best_weights and self.history.best_epoch == len(self.history.epochs):
            self._best = _copy(self.task.output_weights())

    @property
    def is_complete(self) -> bool:
        return self.history.is_complete(self.config, self._rates.last_thaw)

    @property
    def epochs_done(self) -> float:
        """The epochs so far, with the finished share of the current one."""
        return len(self.history.epochs) + self._steps_done / self._train.steps

    def _validation_loss(self, losses: np.ndarray) -> float:
        if self.config.validation_score == "mean":
            return losses.mean()
        shuffled = np.random.RandomState(self._seed("batch means", len(self.history.epochs))).permutation(losses)
        size = self.config.batch_size
        return float(np.mean([shuffled[start : start + size].mean() for start in range(0, len(losses), size)]))

    def _start_loaders(self) -> None:
        epoch = len(self.history.epochs)
        self._train.begin(self._train_order(epoch), self._seed("training noise", epoch))
        noise = self._seed("validation noise", 0 if self.config.fixed_validation_noise else epoch)
        self._validation.begin(self._validation_order, noise)

    def _train_order(self, epoch: int) -> np.ndarray:
        return np.random.RandomState(self._seed("order", epoch)).permutation(self._train_rows)

    def _seed(self, purpose: str, epoch: int) -> int:
        return derive_seed(self.config.seed, purpose, epoch)

    def close(self) -> None:
        """Stop its executor. Its steps refer to it, and would hold its memory until the next garbage collection."""
        self.executor.close()
        self._steps.clear()

    def kept_weights(self) -> dict[str, Tensor]:
        """The task's `output_weights`: at the best epoch if the config keeps them, or else the latest."""
        return self._best or self.task.output_weights()

    def state(self) -> dict[str, Tensor]:
        """Every tensor that training changes. These are the live ones, not copies."""
        return (
            {f"task.{name}": tensor for name, tensor in self.task.state_dict().items()}
            | {f"optimizer.{number}": tensor for number, tensor in enumerate(self._optimizer.state)}
            | {f"best.{name}": tensor for name, tensor in self._best.items()}
        )

    def restore(self, state: Mapping[str, Tensor], history: History) -> None:
        """Go on from a saved state. It is copied in place, since a graph holds the tensors' addresses."""
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self.history = History(list(history.epochs), history.seconds)


def _copy(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in weights.items()}
