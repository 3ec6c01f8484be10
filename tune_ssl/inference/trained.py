"""The classifier that a trial's arm ended with."""

import contextlib
from collections.abc import Callable

from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.inference.model import Model, ModelConfig
from tune_ssl.training.hardware import detect
from tune_ssl.training.record import Hardware
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.claims import Claims
from tune_ssl.trial.events import Job, Outcome
from tune_ssl.trial.runner import JobRunner


def arm_alone(settings: Settings, arm: str) -> Settings:
    """Settings whose SSL arm is the given arm of `settings`."""
    return settings.replace(pretrain_epochs=0) if arm == "supervised" else settings


def trained_model(
    settings: Settings, ran_on: Hardware, datasets: Datasets, cache: StageCache, note: Callable[[str], None]
) -> Model:
    """The SSL arm at its best epoch. A search keeps no classifiers, so unless `confirm` has, it is trained again."""
    dataset = datasets.for_settings(settings)

    def job_on(hardware: Hardware) -> Job:
        return Job(settings, (settings.seed,), hardware, keep_classifiers=True)

    stage = job_on(ran_on).pair(settings, settings.seed, dataset).finetune
    if (entry := cache.read(stage.key)) is None:
        here = detect()
        job = job_on(
            ran_on if ran_on.device == here.device and "bf16" not in {ran_on.precision} - {here.precision} else here
        )
        note(f"Training seed {settings.seed} again for its weights, on {job.hardware.device}.")
        with contextlib.closing(JobRunner(job, dataset, Claims(cache), "export", lanes=2).events()) as events:
            (outcome,) = (event for event in events if isinstance(event, Outcome))
        stage = job.pair(settings, settings.seed, dataset).finetune
        entry = cache.read(stage.key)
        if entry is None or not entry.tensors:
            raise InputError(
                f"Training it again failed: {outcome.error or 'it diverged'}. Try the study's own hardware."
            )
    config = ModelConfig(
        stage.network,
        dataset.classes,
        len(dataset.vocabulary),
        dataset.width,
        settings.max_length,
        stage.hardware.precision,
    )
    return Model(config, datasets.tokenized(settings.subwords).splitter.standalone(dataset.vocabulary), entry.tensors)
