"""The thesis's stages on a GPU: the time of an epoch, and the kernels of a training step.

python -m benchmarks.gpu_steps --data DIR [--base vanilla] [--kernels 12]
"""

import argparse
import contextlib
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.speed import hardware
from tests.helpers import pair_of, training_of
from tune_ssl.corpus.dataset import Dataset, Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.spec.settings import CONFIGURATIONS, Settings
from tune_ssl.stages.stage import Stage
from tune_ssl.training.hardware import detect
from tune_ssl.training.loop import Training

MODELS, EPOCHS, STREAMS = ("feedforward", "gru", "seq2seq"), 8, 4


def epoch_seconds(trainings: list[Training]) -> float:
    """For each of the stages, when they run side by side."""
    began = time.perf_counter()
    for training in trainings:
        training.start_epoch()
    left = dict.fromkeys(trainings, EPOCHS)
    while left:
        for training in [each for each in left if each.executor.wait(0)]:
            training.finish_epoch()
            left[training] -= 1
            training.start_epoch() if left[training] else left.pop(training)
    return (time.perf_counter() - began) / EPOCHS / len(trainings)


def kernels_of(training: Training) -> list[Any]:
    """Those of one training step, the longest first."""
    next(steps := training.learners[0].epoch_steps(0))()
    learn = next(steps)
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as profiled:
        learn()
        torch.cuda.synchronize()
    return sorted((each for each in profiled.key_averages() if each.device_time), key=lambda k: -k.device_time_total)


def measure(name: str, stage: Stage, dataset: Dataset, listed: int) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        began = time.perf_counter()
        trainings = [stack.enter_context(contextlib.closing(training_of(stage, dataset))) for _ in range(STREAMS)]
        start = (time.perf_counter() - began) / STREAMS
        together, alone, kernels = epoch_seconds(trainings), epoch_seconds(trainings[:1]), kernels_of(trainings[0])
    count = sum(each.count for each in kernels)
    yield f"| {name} | {start:.2f} | {1000 * alone:.1f} | {1000 * together:.1f} | {count} |"
    yield from (f"    {each.device_time_total:6.0f} µs {each.count:4} x {each.key[:200]}" for each in kernels[:listed])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True, help="a folder as `tune-ssl --data` takes")
    parser.add_argument("--base", nargs="+", default=["sota"], choices=list(CONFIGURATIONS))
    parser.add_argument("--kernels", type=int, default=0, help="list so many of the longest")
    options = parser.parse_args()
    datasets = Datasets(load_corpus(DataOptions(options.data)))
    print(f"{hardware()}\n\n| Stage | Seconds to start | ms an epoch | on 4 streams | Kernels |\n|{'---|' * 5}")
    for base in options.base:
        for model in MODELS:
            settings = Settings(**CONFIGURATIONS[base]).replace(model=model, patience=None)
            pair = pair_of(settings, dataset := datasets.for_settings(settings), detect())
            for stage in pair.supervised, pair.pretrain:
                print(*measure(f"{base} {model}, {stage.name}", stage, dataset, options.kernels), sep="\n", flush=True)


if __name__ == "__main__":
    main()
