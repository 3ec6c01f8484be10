"""One arm of one trial, from the cache or trained again in this process."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from tune_ssl.corpus.dataset import Dataset, Datasets
from tune_ssl.errors import InputError
from tune_ssl.imported.architecture import HEAD
from tune_ssl.inference.network import NetworkConfig, NetworkModel
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.spec.settings import DEFAULTS, Settings
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.kinds import Encoding
from tune_ssl.stages.runner import TrialRunner
from tune_ssl.stages.stage import PREDICTIONS, WEIGHTS, Stage
from tune_ssl.stages.trials import FULL_LEVEL, TrialGroup, TrialResult
from tune_ssl.training.config import Hardware
from tune_ssl.training.executors import restoring_threads
from tune_ssl.training.hardware import detect


def arm_alone(settings: Settings, arm: str) -> Settings:
    """Settings with the same arm, and as little else to train as there can be."""
    if arm != "supervised":
        return settings
    of_ssl = () if settings.shares_start else ("vectors", "freeze", "unfreeze_every", "layer_lr_decay")
    plain = {name: DEFAULTS[name] for name in ("self_training", "self_training_size", *of_ssl)}
    return settings.replace(pretrain_epochs=0, baseline=settings.resolved()["baseline"], **plain)


@dataclass(frozen=True)
class _OneArm(TrialGroup):
    arm: str = "ssl"
    epochs: Mapping[str, int] = field(default_factory=dict)
    """By name, stages that run exactly so many, whatever their validation texts say."""
    up_to: str | None = None
    """The name of the stage to end with, if not its last."""

    def arms(self, seed: int, dataset: Dataset, level: int = FULL_LEVEL) -> dict[str, Stage]:
        last: Any = None
        for stage in super().arms(seed, dataset, level)[self.arm].chain:
            if epochs := self.epochs.get(stage.name):
                stage = replace(
                    stage, config=replace(stage.config, epochs=epochs, patience=None, keep_best_weights=False)
                )
            if (last := replace(stage, parent=last)).name == self.up_to:
                break
        return {self.arm: last}


@dataclass(frozen=True)
class TrainedArm:
    settings: Settings
    arm: str
    ran_on: Hardware
    cache: StageCache
    note: Callable[[str], None]
    features: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    """By frozen encoder, what its models have computed. Arms that share this read their test texts once."""

    def predictions(self, datasets: Datasets) -> Predictions:
        """For the validation texts."""
        stage, result = self._run(datasets.for_settings(self.settings), PREDICTIONS, {})
        return result.predictions[stage.name]

    def model(self, datasets: Datasets, epochs: Mapping[str, int] | None = None) -> NetworkModel:
        """With its labeled stages run for these epochs, or else to their best. A search keeps no classifiers."""
        dataset = datasets.for_settings(self.settings)
        stage, _ = self._run(dataset, WEIGHTS, epochs or {})
        weights, encodings = self._stored(stage), [each for each in stage.chain if isinstance(each, Encoding)]
        if encodings:
            stage, classifier = encodings[0], safetensors.torch.load(weights)
            encoder = self._frozen_weights(stage, dataset)
            weights = safetensors.torch.save(classifier | {f"encoder.{name}": each for name, each in encoder.items()})
        config = NetworkConfig(
            labels=dataset.classes,
            text_columns=datasets.corpus.text_columns,
            network=stage.network,
            vocabulary_size=len(dataset.vocabulary),
            width=dataset.width,
            max_length=self.settings.max_length,
            # In bf16 its probabilities would be a point or two off those of its exports for other libraries.
            precision="fp32" if stage.network.architecture else stage.hardware.precision,
        )
        tokenizer = datasets.tokenized(self.settings).splitter.standalone(dataset.vocabulary)
        model = NetworkModel(config, tokenizer, weights, dataset.parts.encoder)
        model.remembered = self.features.setdefault(stage.key, {}) if encodings else None
        return model

    def _stored(self, stage: Stage) -> bytes:
        result: Any = self.cache.read(stage.key, [WEIGHTS])
        return result.artifacts[WEIGHTS]

    def _frozen_weights(self, encoding: Stage, dataset: Dataset) -> dict[str, Tensor]:
        if encoding.parent:
            return safetensors.torch.load(self._stored(self._run(dataset, WEIGHTS, {}, encoding.parent.name)[0]))
        arrays = dataset.parts.weights.arrays if dataset.parts.weights else {}
        return {f"network.{name}": torch.tensor(each) for name, each in arrays.items() if not name.startswith(HEAD)}

    def _run(
        self, dataset: Dataset, artifact: str, epochs: Mapping[str, int], up_to: str | None = None
    ) -> tuple[Stage, TrialResult]:
        seed, ran_on = self.settings.seed, self.ran_on
        group = _OneArm(self.settings, (seed,), ran_on, artifacts=(artifact,), arm=self.arm, epochs=epochs, up_to=up_to)
        if not self.cache.read(group.arms(seed, dataset)[self.arm].key, [artifact]):
            here = detect(device=ran_on.device)
            if ran_on.device != here.device or ran_on.precision not in ("fp32", here.precision):
                group = replace(group, hardware=here)
            how = "on all the labels" if epochs else f"again for its {artifact}"
            self.note(f"Training seed {seed} {how}, on {group.hardware.device}.")
        runner = TrialRunner(group, dataset, self.cache, "export", 1)
        with restoring_threads(), contextlib.closing(runner.events()) as events:
            (result,) = (event for event in events if isinstance(event, TrialResult))
        if f"{self.arm}_loss" not in result.scores():
            raise InputError(
                f"Training it again failed: {result.error or 'it diverged'}. Try the study's own hardware."
            )
        return group.arms(seed, dataset)[self.arm], result
