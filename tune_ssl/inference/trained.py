"""The classifier that a trial's arm ended with."""

import contextlib
from collections.abc import Callable

from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.inference.model import Model, ModelConfig
from tune_ssl.spec.settings import DEFAULTS, Settings
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.runner import TrialRunner
from tune_ssl.stages.stage import WEIGHTS
from tune_ssl.stages.trials import TrialGroup, TrialResult, arms_of
from tune_ssl.training.config import Hardware
from tune_ssl.training.executors import restoring_threads
from tune_ssl.training.hardware import detect


def arm_alone(settings: Settings, arm: str) -> Settings:
    """Settings with the same arm, and as little else to train as there can be."""
    plain = {name: DEFAULTS[name] for name in ("vectors", "freeze", "unfreeze_every", "layer_lr_decay")}
    return settings.replace(pretrain_epochs=0, **plain) if arm == "supervised" else settings


def trained_model(
    settings: Settings, arm: str, ran_on: Hardware, datasets: Datasets, cache: StageCache, note: Callable[[str], None]
) -> Model:
    """The arm at its best epoch. A search keeps no classifiers, so unless `confirm` has, it is trained again."""
    dataset = datasets.for_settings(settings)
    stage = arms_of(settings, dataset, ran_on)[arm]
    if (result := cache.read(stage.key, [WEIGHTS])) is None:
        here = detect()
        hardware = ran_on if ran_on.device == here.device and ran_on.precision in ("fp32", here.precision) else here
        note(f"Training seed {settings.seed} again for its weights, on {hardware.device}.")
        stage, error = arms_of(settings, dataset, hardware)[arm], None
        group = TrialGroup(settings, (settings.seed,), hardware, artifacts=(WEIGHTS,))
        with (
            restoring_threads(),
            contextlib.closing(TrialRunner(group, dataset, cache, "export", 2).events()) as events,
        ):
            for event in events:
                error = event.error if isinstance(event, TrialResult) else None
                if result := cache.read(stage.key, [WEIGHTS]):
                    break  # The other arm may take longer, and is not wanted.
        cache.release_all("export")
        if result is None or not result.artifacts:
            raise InputError(f"Training it again failed: {error or 'it diverged'}. Try the study's own hardware.")
    config = ModelConfig(
        stage.network,
        dataset.classes,
        len(dataset.vocabulary),
        dataset.width,
        settings.max_length,
        stage.hardware.precision,
        datasets.corpus.text_columns,
    )
    tokenizer = datasets.tokenized(settings).splitter.standalone(dataset.vocabulary)
    return Model(config, tokenizer, result.artifacts[WEIGHTS], dataset.parts.encoder)
