"""The thesis's stages on a GPU, one at a time: the time of an epoch, and the kernels of a training step.

python -m benchmarks.gpu_steps --data DIR [--base vanilla] [--kernels 12]
"""

import argparse
import contextlib
import time
from collections.abc import Iterator

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.speed import hardware
from tests.helpers import pair_of, train, training_of
from tune_ssl.corpus.dataset import Dataset, Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.spec.settings import CONFIGURATIONS, Settings
from tune_ssl.stages.stage import Stage
from tune_ssl.training.hardware import detect

MODELS, EPOCHS = ("feedforward", "gru", "seq2seq"), 10


def measure(name: str, stage: Stage, dataset: Dataset, listed: int) -> Iterator[str]:
    began = time.perf_counter()
    with contextlib.closing(training_of(stage, dataset)) as training:
        train(training, 1)
        ready = time.perf_counter()
        train(training, EPOCHS)
        epoch = (time.perf_counter() - ready) / EPOCHS
        start, learn, *_ = training.learners[0].epoch_steps(0)
        start()
        torch.cuda.synchronize()
        with profile(activities=[ProfilerActivity.CUDA]) as profiled:
            learn()
            torch.cuda.synchronize()
    kernels = sorted((each for each in profiled.key_averages() if each.device_time), key=lambda each: -each.device_time_total)
    count, busy = sum(each.count for each in kernels), sum(each.device_time_total for each in kernels)
    yield f"| {name} | {ready - began:.1f} | {1000 * epoch:.1f} | {count} | {busy:,.0f} |"
    yield from (f"    {each.device_time_total:6.0f} us {each.count:4} x {each.key[:170]}" for each in kernels[:listed])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True, help="a folder as `tune-ssl --data` takes")
    parser.add_argument("--base", nargs="+", default=["sota"], choices=list(CONFIGURATIONS))
    parser.add_argument("--kernels", type=int, default=0, help="list so many of the longest")
    options = parser.parse_args()
    datasets = Datasets(load_corpus(DataOptions(options.data)))
    print(f"{hardware()}\n\n| Stage | Seconds to start | ms an epoch | Kernels a step | Their µs |\n|{'---|' * 5}")
    for base in options.base:
        for model in MODELS:
            settings = Settings(**CONFIGURATIONS[base]).replace(model=model, patience=None)
            pair = pair_of(settings, dataset := datasets.for_settings(settings), detect())
            for stage in pair.supervised, pair.pretrain:
                print(*measure(f"{base} {model}, {stage.name}", stage, dataset, options.kernels), sep="\n", flush=True)


if __name__ == "__main__":
    main()
