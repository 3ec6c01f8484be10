"""Trainables that go wrong on purpose, inside a worker. `lr` chooses the fault."""

import os
from pathlib import Path

import torch

from tune_ssl.training.record import Epoch, History
from tune_ssl.trial import runner
from tune_ssl.trial.events import FULL_LEVEL, Outcome, RungReached
from tune_ssl.trial.tasks import build_task
from tune_ssl.tuning.trainable import JobTrainable

DIES_ONCE, ALWAYS_DIES, RAISES, NEEDS_A_WHOLE_GPU, NEVER_FITS = 0.011, 0.012, 0.013, 0.014, 0.015


def faulty(folder):
    """It notes each stage that it starts in `folder`/started."""

    class Faulty(JobTrainable):
        def setup(self, config):
            def build(stage, dataset, pretrained):
                with (folder / "started").open("a") as log:
                    print(stage.key, file=log)
                lr, first_time = stage.schedule.lr, not Path(folder / "died").exists()
                if lr == ALWAYS_DIES or (lr == DIES_ONCE and stage.start and first_time):
                    (folder / "died").touch()
                    os._exit(1)
                if lr == RAISES and stage.schedule.seed == 1:
                    raise ValueError("on purpose")
                shared = self.trial_resources.required_resources.get("GPU", 0) < 1
                if lr == NEVER_FITS or (lr == NEEDS_A_WHOLE_GPU and shared):
                    raise torch.OutOfMemoryError("CUDA out of memory")
                return build_task(stage, dataset, pretrained)

            runner.build_task = build
            super().setup(config)

    return Faulty


class Instant(JobTrainable):
    """Trials that take no time. The gain peaks at a dropout of 0.1, and above 0.45 their SSL arm diverges.

    The supervised arm gets better with more dropout, so the best one is in a trial that ASHA prunes or that diverges.
    """

    def events(self, config):
        job = config["job"].value
        loss = float("nan") if job.settings.dropout > 0.45 else 0.5 + abs(job.settings.dropout - 0.1)
        for level in job.levels:
            outcomes = []
            for seed in job.seeds:
                histories = {
                    "supervised": History([Epoch(1, 1 - job.settings.dropout / 4, 0.5)]),
                    "finetune": History([Epoch(1, loss + seed / 100, 1 - loss)]),
                }
                outcomes.append(Outcome(seed, level, histories, 1, 1.0))
                yield outcomes[-1]
            if level != FULL_LEVEL:
                yield RungReached(level, outcomes)
