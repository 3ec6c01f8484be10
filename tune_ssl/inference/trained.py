"""One arm of one trial, from the cache or trained again in this process."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tune_ssl.corpus.dataset import Dataset, Datasets
from tune_ssl.errors import InputError
from tune_ssl.inference.network import NetworkConfig, NetworkModel
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.spec.settings import DEFAULTS, Settings
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.runner import TrialRunner
from tune_ssl.stages.stage import PREDICTIONS, WEIGHTS, Stage
from tune_ssl.stages.trials import FULL_LEVEL, TrialGroup, TrialResult
from tune_ssl.training.config import Hardware
from tune_ssl.training.executors import restoring_threads
from tune_ssl.training.hardware import detect
from tune_ssl.wording import count


def arm_alone(settings: Settings, arm: str) -> Settings:
    """Settings with the same arm, and as little else to train as there can be."""
    plain = {name: DEFAULTS[name] for name in ("vectors", "freeze", "unfreeze_every", "layer_lr_decay")}
    return settings.replace(pretrain_epochs=0, **plain) if arm == "supervised" else settings


@dataclass(frozen=True)
class _OneArm(TrialGroup):
    arm: str = "ssl"
    epochs: int | None = None
    """If given, the last stage runs exactly so many, whatever its validation texts say."""

    def arms(self, seed: int, dataset: Dataset, level: int = FULL_LEVEL) -> dict[str, Stage]:
        last = super().arms(seed, dataset, level)[self.arm]
        fixed = replace(last.config, epochs=self.epochs or 0, patience=None, keep_best_weights=False)
        return {self.arm: replace(last, config=fixed) if self.epochs else last}


@dataclass(frozen=True)
class TrainedArm:
    settings: Settings
    arm: str
    ran_on: Hardware
    cache: StageCache
    note: Callable[[str], None]

    def predictions(self, datasets: Datasets) -> Predictions:
        """For the validation texts."""
        stage, result = self._run(datasets.for_settings(self.settings), PREDICTIONS, None)
        return result.predictions[stage.name]

    def model(self, datasets: Datasets, epochs: int | None = None) -> NetworkModel:
        """After so many epochs, or else at its best one. A search keeps no classifiers, so it may have to train."""
        dataset = datasets.for_settings(self.settings)
        stage, _ = self._run(dataset, WEIGHTS, epochs)
        config = NetworkConfig(
            labels=dataset.classes,
            text_columns=datasets.corpus.text_columns,
            network=stage.network,
            vocabulary_size=len(dataset.vocabulary),
            width=dataset.width,
            max_length=self.settings.max_length,
            precision=stage.hardware.precision,
        )
        tokenizer = datasets.tokenized(self.settings).splitter.standalone(dataset.vocabulary)
        stored: Any = self.cache.read(stage.key, [WEIGHTS])
        return NetworkModel(config, tokenizer, stored.artifacts[WEIGHTS], dataset.parts.encoder)

    def _run(self, dataset: Dataset, artifact: str, epochs: int | None) -> tuple[Stage, TrialResult]:
        seed, ran_on = self.settings.seed, self.ran_on
        group = _OneArm(self.settings, (seed,), ran_on, artifacts=(artifact,), arm=self.arm, epochs=epochs)
        if not self.cache.read(group.arms(seed, dataset)[self.arm].key, [artifact]):
            here = detect()
            if ran_on.device != here.device or ran_on.precision not in ("fp32", here.precision):
                group = replace(group, hardware=here)
            how = f"on all the labels for {count(epochs, 'epoch')}" if epochs else f"again for its {artifact}"
            self.note(f"Training seed {seed} {how}, on {group.hardware.device}.")
        runner = TrialRunner(group, dataset, self.cache, "export", 1)
        with restoring_threads(), contextlib.closing(runner.events()) as events:
            (result,) = (event for event in events if isinstance(event, TrialResult))
        if f"{self.arm}_loss" not in result.scores():
            raise InputError(
                f"Training it again failed: {result.error or 'it diverged'}. Try the study's own hardware."
            )
        return group.arms(seed, dataset)[self.arm], result
