"""Which parameters learn in an epoch, and how fast: freezing, gradual unfreezing and a rate for each layer."""

from torch import Tensor

from tune_ssl.models.base import Task
from tune_ssl.training.config import TrainConfig


class LearningRates:
    def __init__(self, task: Task, config: TrainConfig):
        layers = task.encoder.layers()
        # The classifier, like all else outside the encoder's layers, has depth 0, and the embedding the greatest.
        depths: dict[Tensor, int] = {each: len(layers) - up for up, layer in enumerate(layers) for each in layer}
        deepest = {None: len(layers), "embedding": len(layers) - 1, "encoder": 0}[config.freeze]
        self._config = config
        self._depths: dict[Tensor, int] = {
            each: depths.get(each, 0)
            for each in task.parameters()
            if each.requires_grad and depths.get(each, 0) <= deepest
        }
        self.last_thaw = deepest * (config.unfreeze_every or 0)
        """The epochs after which the last layer starts to learn."""

    def after(self, epochs: int) -> dict[Tensor, float]:
        """The learning rate of each parameter that learns once so many epochs are done."""
        lr, decay, every = self._config.lr, self._config.layer_lr_decay, self._config.unfreeze_every or 0
        return {each: lr * decay**depth for each, depth in self._depths.items() if depth * every <= epochs}
