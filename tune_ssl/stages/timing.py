"""How long an epoch takes on this machine, from a few timed steps."""

import contextlib
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.corpus.examples import Examples, Split
from tune_ssl.stages.costs import VALIDATION_COST, epoch_work, step_work, usual_epoch_seconds, weight_bytes
from tune_ssl.stages.kinds import Pretraining
from tune_ssl.stages.stage import Stage
from tune_ssl.training.executors import open_executor, restoring_threads
from tune_ssl.training.hardware import is_out_of_memory
from tune_ssl.training.loop import Training

CPU_STEP_WORK = {"fp32": 2e9, "bf16": 8e9}
"""The most multiply-adds in a timed step on a CPU. A larger step is extrapolated from two smaller ones."""
TIMED_STEPS = 8
MOST_TIMED = 4
"""Shapes of one model and task. The others are scaled from the nearest of those."""
TIMING_SECONDS = 3
"""After these, a model and task get only one shape timed."""
CPU_WEIGHT_BYTES = 300 * 2**20
"""A larger network takes seconds to set up, and is timed on a CPU only if there is no smaller one like it."""


@restoring_threads()
def epoch_seconds(stages: Mapping[Stage, Dataset]) -> dict[Stage, float]:
    groups: dict[object, list[Stage]] = defaultdict(list)
    # Encoding takes no steps to time.
    seconds = {stage: usual_epoch_seconds(stage, each) for stage, each in stages.items() if not stage.config.epochs}
    for stage in (each for each in stages if each not in seconds):
        task = stage.pretext.name if isinstance(stage, Pretraining) else type(stage)
        groups[stage.network.model, task, stage.config.freeze].append(stage)
    # The rate of work depends most on the size of a step.
    sizes = {stage: math.log2(step_work(stage, stages[stage])) for group in groups.values() for stage in group}
    rates: dict[object, dict[Stage, float]] = defaultdict(dict)
    shapes, deadline = (
        {kind: _to_time(group, stages, sizes) for kind, group in groups.items()},
        time.monotonic() + TIMING_SECONDS,
    )
    for turn, (kind, timed) in itertools.product(range(MOST_TIMED), shapes.items()):
        if not turn or (turn < len(timed) and time.monotonic() < deadline):
            rates[kind][timed[turn]] = _seconds_per_work(timed[turn], stages[timed[turn]])
    for kind, group in groups.items():
        for stage in group:
            nearest = min(rates[kind], key=lambda each: abs(sizes[each] - sizes[stage]))
            seconds[stage] = epoch_work(stage, stages[stage]) * rates[kind][nearest]
    torch.cuda.empty_cache()
    return seconds


def _to_time(group: list[Stage], datasets: Mapping[Stage, Dataset], sizes: Mapping[Stage, float]) -> list[Stage]:
    """Stages spread over the group's sizes, the largest first. Those within a factor of two count as one shape."""
    weights = {stage: weight_bytes(stage, datasets[stage]) / stage.folds for stage in group}
    most = max(min(weights.values()), CPU_WEIGHT_BYTES if group[0].hardware.device == "cpu" else math.inf)
    light = sorted((stage for stage in group if weights[stage] <= most), key=sizes.__getitem__, reverse=True)
    shapes = list({round(sizes[stage]): stage for stage in light}.values())
    return [shapes[place] for place in np.unique(np.linspace(0, len(shapes) - 1, MOST_TIMED).round().astype(int))]


def _seconds_per_work(stage: Stage, dataset: Dataset) -> float:
    stage, dataset = replace(stage, folds=1), stage.datasets(dataset)[0]
    split, work = stage.costed_split(dataset), epoch_work(stage, dataset)
    batch_size = min(stage.config.batch_size, len(split.train))
    rows = len(split.train) + VALIDATION_COST * len(split.validation)
    affordable = max(4, int(CPU_STEP_WORK[stage.hardware.precision] * rows / work))
    try:
        if stage.hardware.device == "cuda":
            step = step_seconds(stage, dataset, batch_size, TIMED_STEPS)
        elif batch_size <= affordable:
            step = step_seconds(stage, dataset, batch_size, min(TIMED_STEPS, affordable // batch_size))
        else:
            few, more = affordable // 4, affordable
            short, long = (step_seconds(stage, dataset, size, 1) for size in (few, more))
            step = long + max(long - short, 0) / (more - few) * (batch_size - more)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return usual_epoch_seconds(stage, dataset) / work  # Its trials get their own chance, alone on a GPU.
    return step * rows / batch_size / work


def typical_rows(examples: Examples, rows: int) -> Examples:
    """So many rows, evenly spread over the examples' lengths, shortest first."""
    return examples[
        np.argsort(examples.packed_lengths, kind="stable")[(2 * np.arange(rows) + 1) * len(examples) // (2 * rows)]
    ]


def step_seconds(stage: Stage, dataset: Dataset, batch_size: int, steps: int) -> float:
    """The time of a step on rows of typical lengths, in the quicker of two short epochs."""
    typical = typical_rows((split := stage.costed_split(dataset)).train, steps * batch_size)
    config = replace(stage.config, batch_size=batch_size, epochs=2, unfreeze_every=None, keep_best_weights=False)
    executor, times = open_executor(stage.hardware.device), []
    training = Training(
        [(stage.build_task(dataset, stage.timed_inputs(dataset)), Split(typical, split.validation[:1], ""))],
        config,
        executor,
        stage.hardware.precision,
    )
    with contextlib.closing(training):
        for _ in range(config.epochs):
            training.start_epoch()
            while not executor.wait(1):
                pass
            training.finish_epoch()
            times.append(executor.seconds / steps)
    return min(times)
