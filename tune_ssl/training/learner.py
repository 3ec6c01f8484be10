"""One network's steps: learning from a batch, and scoring one."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tune_ssl.corpus.examples import Examples, Split
from tune_ssl.hashing import derive_seed
from tune_ssl.models.base import Task
from tune_ssl.training.adam import Adam
from tune_ssl.training.config import TrainConfig
from tune_ssl.training.executors import Executor, Step
from tune_ssl.training.loaders import BatchLoader, FixedShapeLoader, features_of
from tune_ssl.training.rates import LearningRates
from tune_ssl.training.schedule import Schedule


class Learner:
    """A task with its data and optimizer. Each epoch's random draws come from the seed and the epoch's number alone."""

    def __init__(self, task: Task, data: Split, config: TrainConfig, executor: Executor, precision: str):
        self.task, self.data = task.to(executor.device), data
        self._config, self._executor, self._precision = config, executor, precision
        self.rates, self._learning = LearningRates(task, config), dict[Tensor, float]()
        self._optimizer = Adam(list(self.rates.after(self.rates.last_thaw)), config.weight_decay, config.clip_norm)
        self._best = _copy(task.output_weights()) if config.keep_best_weights else {}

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
        self.steps_an_epoch = 1 + self._train.steps + self._validation.steps
        is_scheduled = config.warmup or config.lr_schedule != "constant"
        self._schedule = Schedule(config, self._train.steps, executor.device) if is_scheduled else None
        self.settling_epochs = max(self.rates.last_thaw, self._schedule.warmup_epochs if self._schedule else 0)
        """The epochs before every layer learns at its full rate. Patience doesn't count them."""

        # Steps leave their scores here, and the host reads them once an epoch. The last column is the filler's.
        self._train_losses = torch.zeros(len(data.train) + 1, device=executor.device)
        self._validation_scores = torch.zeros(task.validation_size, len(data.validation) + 1, device=executor.device)
        self._best_scores = self._validation_scores.clone()
        self._steps: dict[tuple[BatchLoader, int], Step] = {}

    def is_prepared_for(self, epoch: int) -> bool:
        return len(self.rates.after(epoch)) == len(self._learning)

    def prepare(self, epoch: int) -> None:
        """Prepare the steps for the parameters that learn after so many epochs. Frozen layers cost no backward pass."""
        self._learning = self.rates.after(epoch)
        for parameter in self.task.parameters():
            parameter.requires_grad_(parameter in self._learning)
        self._start_loaders(epoch)
        learned = [self._train_losses[:-1], *self._train.state, *self.state().values()]
        scored = [self._validation_scores[:, :-1], *self._validation.state]
        for loader, step, changed in (self._train, self._learn, learned), (self._validation, self._validate, scored):
            for shape in range(loader.shapes):
                loader.rehearse(shape)
                self._steps[loader, shape] = self._executor.prepare(partial(step, shape), loader.generator, changed)

    def drop_steps(self) -> None:
        self._steps.clear()

    def epoch_steps(self, epoch: int) -> Iterator[Step]:
        """Each is to be asked for only after the one before has run."""
        yield lambda: self._start_loaders(epoch)
        for loader in self._train, self._validation:
            yield from (self._steps[loader, shape] for shape in loader.step_shapes)

    def _learn(self, shape: int) -> None:
        batch, rows, weights = self._train.next_batch(shape)
        with self._mode(training=True):
            losses = self.task(batch).loss
        self._optimizer.minimize(
            (losses * weights).sum(), self._learning, self._schedule.next_factor() if self._schedule else None
        )
        self._train_losses.index_copy_(0, rows, losses.detach())

    @torch.no_grad()
    def _validate(self, shape: int) -> None:
        batch, rows, _ = self._validation.next_batch(shape)
        with self._mode(training=False):
            scores = self.task.validate(batch)
        self._validation_scores.index_copy_(1, rows, scores)

    def _mode(self, training: bool) -> torch.autocast:
        if self.task.training != training:
            self.task.train(training)
        # Its cache of cast weights ends with the step. On a CPU, another stage's thread could clear it at any moment.
        executor = self._executor
        return torch.autocast(executor.device.type, torch.bfloat16, self._precision == "bf16", executor.fixed_shapes)

    def _start_loaders(self, epoch: int) -> None:
        seed = self._config.seed
        self._train.begin(self._train_order(epoch), derive_seed(seed, "training noise", epoch))
        noise = derive_seed(seed, "validation noise", 0 if self._config.fixed_validation_noise else epoch)
        self._validation.begin(self._validation_order, noise)

    def _train_order(self, epoch: int) -> np.ndarray:
        return np.random.RandomState(derive_seed(self._config.seed, "order", epoch)).permutation(len(self.data.train))

    def latest_scores(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the latest epoch: each training example's loss, and each validation example's loss and accuracy."""
        losses, accuracies = self._validation_scores[:2, :-1].cpu().double().numpy()
        return self._train_losses[:-1].cpu().double().numpy(), losses, accuracies

    def keep_as_best(self) -> None:
        self._best_scores.copy_(self._validation_scores)
        if self._config.keep_best_weights:
            self._best = _copy(self.task.output_weights())

    def best_scores(self) -> Tensor:
        """What the task's `validate` gave at the best epoch."""
        return self._best_scores[:, :-1]

    def kept_weights(self) -> Mapping[str, Tensor]:
        """The task's `output_weights`: at the best epoch if the config keeps them, or else the latest."""
        return self._best or self.task.output_weights()

    def features(self, examples: Examples) -> Tensor:
        """What the encoder makes of these texts."""
        with self._mode(training=False), torch.no_grad():
            return features_of(self.task.encoder, examples, self._executor.device)

    def state(self) -> dict[str, Tensor]:
        """Every tensor that training changes. These are the live ones, not copies."""
        return (
            {f"task.{name}": tensor for name, tensor in self.task.state_dict().items()}
            | {f"optimizer.{number}": tensor for number, tensor in enumerate(self._optimizer.state)}
            | {f"best.{name}": tensor for name, tensor in self._best.items()}
            | {"best_scores": self._best_scores}
            | ({"schedule": self._schedule.steps_done} if self._schedule else {})
        )


def _copy(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in weights.items()}
