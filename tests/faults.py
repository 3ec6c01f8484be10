"""Trainables that go wrong on purpose, inside a worker. `lr` chooses the fault."""

import os
from pathlib import Path

import ray

from tune_ssl.stages.trials import TrialResult
from tune_ssl.training.config import Epoch, History
from tune_ssl.tuning.trainable import GroupTrainable, _gpu_actor

DIES_ONCE, ALWAYS_DIES, RAISES, NEEDS_A_WHOLE_GPU, NEVER_FITS = 0.011, 0.012, 0.013, 0.014, 0.015


def faulty(folder):
    """It notes each stage that it starts in `folder`/started."""

    class Faulty(GroupTrainable):
        def setup(self, config):
            import torch

            from tune_ssl.stages import tasks

            real = tasks.__dict__.setdefault("real_build", tasks._build)

            def build(stage, *arguments):
                with (folder / "started").open("a") as log:
                    print(stage.key, file=log)
                lr, first_time = stage.config.lr, not Path(folder / "died").exists()
                if lr == ALWAYS_DIES or (lr == DIES_ONCE and stage.parent and first_time):
                    (folder / "died").touch()
                    os._exit(1)
                if lr == RAISES and stage.config.seed == 1:
                    raise ValueError("on purpose")
                shared = self.trial_resources.required_resources.get("GPU", 0) < 1
                if lr == NEVER_FITS or (lr == NEEDS_A_WHOLE_GPU and shared):
                    raise torch.OutOfMemoryError("CUDA out of memory")
                return real(stage, *arguments)

            tasks._build = build
            super().setup(config)

    return Faulty


def noting_processes(folder):
    """It notes in `folder`/processes where each group trains, and kills the shared process under one."""

    class Noting(GroupTrainable):
        def events(self, assignment, cache):
            with (folder / "processes").open("a") as log:
                print(lr := assignment.group.settings.lr, "shared" if assignment.shares_process else "own", file=log)
            if lr == DIES_ONCE and assignment.shares_process:
                ray.get(_gpu_actor(self.actor_name).__ray_call__.remote(lambda _: os._exit(1)))
            yield from super().events(assignment, cache)

    return Noting


def instant_result(settings, seed, level):
    """The gain peaks at a dropout of 0.1, and above 0.45 the SSL arm diverges.

    The supervised arm gets better with more dropout, so the best one is in a trial that ASHA prunes or that diverges.
    """
    loss = float("nan") if settings.dropout > 0.45 else 0.5 + abs(settings.dropout - 0.1)
    histories = {
        "supervised": History([Epoch(1, 1 - settings.dropout / 4, 0.5)]),
        "finetune": History([Epoch(1, loss + seed / 100, 1 - loss)]),
    }
    return TrialResult(seed, level, histories, {"ssl": "finetune", "supervised": "supervised"}, 1, 1.0)


class Instant(GroupTrainable):
    """Trials that take no time, in a worker that needs no torch."""

    def events(self, assignment, cache):
        group = assignment.group
        yield from (instant_result(group.settings, seed, level) for level in group.levels for seed in group.seeds)
