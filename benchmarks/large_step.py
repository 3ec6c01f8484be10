"""The seconds and peak bytes of a pretraining step at 500k windows, as JSON. `speed` runs it once for each side."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F

from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.arms import arms_of
from tune_ssl.stages.timing import step_seconds
from tune_ssl.training.hardware import detect

WINDOWS = 500_000
HARDWARE = detect()
STEPS = 50 if HARDWARE.device == "cuda" else 1


def ours(data: str) -> Callable[[], float]:
    settings = Settings(pretext_size=WINDOWS)
    dataset = Datasets(load_corpus(DataOptions(data))).for_settings(settings)
    return lambda: step_seconds(arms_of(settings, dataset, HARDWARE)["ssl"].parent, dataset, settings.batch_size, STEPS)


def plain(data: str) -> Callable[[], float]:
    sys.path.insert(0, str(Path(__file__).parent))
    from plain import CONFIGS, Gru

    from thesis_data import load, mask

    texts, config = load(Path(data), WINDOWS), CONFIGS["sota"]

    def run() -> float:
        model, windows, times = Gru(config, texts).to(HARDWARE.device), texts.windows.to(HARDWARE.device), []
        optimizer = torch.optim.Adam(model.parameters(), config.lr, fused=True)
        for _ in range(2):
            began = time.perf_counter()
            for batch in windows.split(config.batch)[:STEPS]:
                optimizer.zero_grad()
                tokens, targets = mask(batch, config.masked)
                F.cross_entropy(model.unmask(tokens).flatten(0, 1), targets.flatten()).backward()
                optimizer.step()
            model.dense.bias[0].item()  # Waits for the device.
            times.append((time.perf_counter() - began) / STEPS)
        return min(times)

    return run


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    torch.set_num_threads(1)
    step = {"tune-ssl": ours, "plain": plain}[sys.argv[1]](sys.argv[2])
    before, seconds = resident("VmRSS"), step()
    peak = torch.cuda.max_memory_reserved() if HARDWARE.device == "cuda" else resident("VmHWM") - before
    print(json.dumps([seconds, peak]))
