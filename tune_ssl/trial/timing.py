"""How long an epoch takes on this machine, from a few timed steps."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.corpus.examples import Split
from tune_ssl.training.hardware import is_out_of_memory
from tune_ssl.training.lanes import open_lane
from tune_ssl.training.loop import Training
from tune_ssl.trial.stages import VALIDATION_COST, Stage
from tune_ssl.trial.tasks import build_task

CPU_STEP_WORK = 2e9
"""The most multiply-adds in a timed step on a CPU. A larger step is extrapolated from two smaller ones."""
TIMED_STEPS = 8
USUAL_GPU_WORK = 5e12
"""A guess at the work of a second, for a stage that can't be timed."""


def epoch_seconds(stages: Mapping[Stage, Dataset]) -> dict[Stage, float]:
    """For each model and task, the stage of middling size is timed, and the others are scaled by their work."""
    groups: dict[tuple[str, str | None], dict[Stage, float]] = defaultdict(dict)
    for stage, dataset in stages.items():
        groups[stage.network.model, stage.pretext.name if stage.pretext else None][stage] = stage.epoch_work(dataset)
    seconds: dict[Stage, float] = {}
    for works in groups.values():
        middle = statistics.median_low(works.values())
        timed = next(stage for stage, work in works.items() if work == middle)
        try:
            rate = _time_epoch(timed, stages[timed]) / middle
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            rate = 1 / USUAL_GPU_WORK  # Its trials get their own chance, alone on a GPU.
        seconds |= {stage: rate * work for stage, work in works.items()}
    torch.cuda.empty_cache()
    return seconds


def _time_epoch(stage: Stage, dataset: Dataset) -> float:
    split = stage.split_of(dataset)
    batch_size = min(stage.schedule.batch_size, len(split.train))
    rows = len(split.train) + VALIDATION_COST * len(split.validation)
    affordable = max(4, int(CPU_STEP_WORK * rows / stage.epoch_work(dataset)))
    if stage.hardware.device == "cuda" or batch_size <= affordable:
        step = _time_step(stage, dataset, batch_size, min(TIMED_STEPS, max(1, affordable // batch_size)))
    else:
        few, more = affordable // 4, affordable
        short, long = (_time_step(stage, dataset, size, 1) for size in (few, more))
        step = long + max(long - short, 0) / (more - few) * (batch_size - more)
    return step * rows / batch_size


def _time_step(stage: Stage, dataset: Dataset, batch_size: int, steps: int) -> float:
    """The seconds of a step, once a first epoch has warmed it up."""
    split = stage.split_of(dataset)
    train = split.train[np.random.RandomState(0).randint(len(split.train), size=steps * batch_size)]
    sample = Split(train, train[np.array([train.lengths.argmin()])], "")
    schedule = replace(stage.schedule, batch_size=batch_size, epochs=2)
    lane = open_lane(stage.hardware.device)
    with contextlib.closing(
        Training(build_task(stage, dataset), sample, schedule, lane, stage.hardware.precision)
    ) as training:
        for _ in range(schedule.epochs):
            training.start_epoch()
            while not lane.wait(1):
                pass
            training.finish_epoch()
    return lane.seconds / steps
