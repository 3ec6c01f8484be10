"""Training steps of every encoder and pretext on generated text, as a share of this machine's matrix rate.

python -m benchmarks.steps              # all cases
python -m benchmarks.steps lstm glove   # those whose name has one of these words
"""

import os
import sys
import time

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import generated
from tune_ssl.cluster.session import WORKER_ENVIRONMENT
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.dataset import Dataset, Datasets
from tune_ssl.spec.catalog import MODELS, PRETEXTS
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.arms import arms_of
from tune_ssl.stages.stage import Stage
from tune_ssl.stages.timing import step_seconds, typical_rows
from tune_ssl.training.hardware import detect
from tune_ssl.training.loaders import BatchLoader

HARDWARE = detect()
ENCODER_FOR = {"bilm": "elmo", "translate": "cove", "causal": "lstm"}
STEPS = 3


class Products(TorchDispatchMode):
    """Counts the floating-point operations of dense matrix products. Attention's own are not among them."""

    operations = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket.__name__.rstrip("_") in ("mm", "addmm", "bmm"):
            left, right = arguments[-2:]
            self.operations += 2 * left.numel() * right.shape[-1]
        return operation(*arguments, **(options or {}))


def matrix_rate() -> float:
    """Operations a second in large products, on one core or the GPU."""
    size, kind = 8192 if HARDWARE.device == "cuda" else 1536, torch.bfloat16 if HARDWARE.precision == "bf16" else None
    matrix, times = torch.randn(size, size, device=HARDWARE.device, dtype=kind), []
    for _ in range(8):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * size**3 / min(times)


def step_operations(stage: Stage, dataset: Dataset) -> float:
    train, task = (
        typical_rows(stage.split(dataset).train, STEPS * stage.config.batch_size),
        stage.build_task(dataset, {}),
    )
    loader = BatchLoader(train, len(train), torch.device("cpu"))
    loader.begin(np.arange(len(train)), 0)
    with Products() as products:
        task(loader.next_batch().batch).loss.sum().backward()
    return products.operations / STEPS


def corpus(**shape: float) -> Datasets:
    table, documents = generated.labeled(3000, **shape), generated.texts(20_000, 17, 200, seed=5)
    part = LabeledTexts(table.text.tolist(), table.category.tolist())
    pairs = [(text, text[::-1]) for text in documents]
    return Datasets(Corpus("", "", part, part, documents, thesis_rules=False, pairs=pairs))


def main(wanted: list[str]) -> None:
    torch.set_num_threads(1)
    torch.ones(2**30)  # The heap keeps these pages, so that no case pays for touching them first.
    usual, rate, base = corpus(), matrix_rate(), Settings(batch_size=256, pretext_size=12_000, max_length=1000)
    tables = {
        "Encoder": {
            "batch 256": (usual, {}),
            "batch 32": (usual, {"batch_size": 32}),
            "300 words, batch 8": (corpus(mean_length=300, longest=1000), {"batch_size": 8}),
            "2 classes": (corpus(classes=2), {}),
            "1,000 classes": (corpus(classes=1000), {}),
        },
        "Pretext": {
            "windows, batch 256": (usual, {}),
            "windows, batch 32": (usual, {"batch_size": 32}),
            "sentences, batch 64": (usual, {"window": None, "batch_size": 64}),
        },
    }
    print(f"Milliseconds a step, and its share of {rate / 1e9:,.0f} GFLOP/s ({HARDWARE.device}, {HARDWARE.precision})")
    for (kind, columns), names in zip(tables.items(), (MODELS, PRETEXTS), strict=True):
        print(f"\n| {kind} | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
        for name in (name for name in names if name in wanted or not wanted):
            cells = []
            for datasets, changes in columns.values():
                chosen = (
                    {"model": name} if kind == "Encoder" else {"model": ENCODER_FOR.get(name, "gru"), "pretext": name}
                )
                dataset = datasets.for_settings(settings := base.replace(**chosen, **changes))
                arms = arms_of(settings, dataset, HARDWARE)
                stage = arms["supervised"] if kind == "Encoder" else arms["ssl"].parent
                seconds = step_seconds(stage, dataset, settings.batch_size, STEPS)
                cells.append(f"{1000 * seconds:,.1f} ({step_operations(stage, dataset) / seconds / rate:.0%})")
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if not WORKER_ENVIRONMENT.keys() <= os.environ.keys():  # glibc reads them as a process starts.
        os.execve(sys.executable, sys.orig_argv, WORKER_ENVIRONMENT | dict(os.environ))
    main(sys.argv[1:])
