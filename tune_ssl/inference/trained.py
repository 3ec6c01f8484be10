"""The classifier that a trial's arm ended with."""

import contextlib
from collections.abc import Callable

from tune_ssl.config import DEFAULTS, Settings
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.inference.model import Model, ModelConfig
from tune_ssl.training.hardware import detect
from tune_ssl.training.record import Hardware
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.claims import Claims
from tune_ssl.trial.events import Job, Outcome
from tune_ssl.trial.runner import JobRunner
from tune_ssl.trial.stages import Stage


def arm_alone(settings: Settings, arm: str) -> Settings:
    """Settings with the same arm, and as little else to train as there can be."""
    plain = {name: DEFAULTS[name] for name in ("vectors", "freeze", "unfreeze_every", "layer_lr_decay")}
    return settings.replace(pretrain_epochs=0, **plain) if arm == "supervised" else settings


def trained_model(
    settings: Settings, arm: str, ran_on: Hardware, datasets: Datasets, cache: StageCache, note: Callable[[str], None]
) -> Model:
    """The arm at its best epoch. A search keeps no classifiers, so unless `confirm` has, it is trained again."""
    dataset = datasets.for_settings(settings)

    def job_on(hardware: Hardware) -> Job:
        return Job(settings, (settings.seed,), hardware, keep_classifiers=True)

    def stage_of(job: Job) -> Stage:
        pair = job.pair(settings, settings.seed, dataset)
        return pair.finetune if arm == "ssl" else pair.supervised

    stage = stage_of(job_on(ran_on))
    if (entry := cache.read(stage.key)) is None:
        here = detect()
        job = job_on(
            ran_on if ran_on.device == here.device and "bf16" not in {ran_on.precision} - {here.precision} else here
        )
        note(f"Training seed {settings.seed} again for its weights, on {job.hardware.device}.")
        stage, error = stage_of(job), None
        with contextlib.closing(JobRunner(job, dataset, Claims(cache), "export", lanes=2).events()) as events:
            for event in events:
                error = event.error if isinstance(event, Outcome) else None
                if entry := cache.read(stage.key):
                    break  # The other arm may take longer, and is not wanted.
        if entry is None or not entry.tensors:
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
    return Model(config, tokenizer, entry.tensors, dataset.parts.encoder)
