"""The speed targets, against plain PyTorch on Ray Tune, on whatever hardware is here.

python -m benchmarks.speed --data DIR
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from tune_ssl import Study
from tune_ssl.cluster.session import WORKER_ENVIRONMENT
from tune_ssl.training.hardware import detect
from tune_ssl.wording import duration

Row = tuple[str, str, str, str, str]


def hardware() -> str:
    chip = torch.cuda.get_device_name() if torch.cuda.is_available() else torch.cpu.get_capabilities()["cpu_name"]
    versions = f"torch {torch.__version__}, Python {platform.python_version()}"
    return f"{chip}, {os.cpu_count()} cores, {detect().precision}, {versions}"


def timed(*arguments: object, environment: dict[str, str] | None = None) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (environment or {})
    )
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stdout


def time_search(space: str, data: Path, *options: object) -> float:
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as empty:
        seconds, _ = timed(
            "-m", "tune_ssl", "search", "--space", space, "--data", data, "--study", f"{empty}/study", *options
        )
        trials = Study.open(f"{empty}/study").trials
    if set(trials.status) != {"completed"}:
        raise RuntimeError(f"Not every trial completed:\n{trials[['model', 'status', 'error']]}")
    return seconds


def time_grid(data: Path, epochs: int, three: bool) -> float:
    settings = [f"epochs={epochs}", "patience=none", *["lr=1e-3", "dropout=0.2"] * three]
    return time_search("lr_dropout", data, "--seeds", 1, *(f"--set={each}" for each in settings))


def time_baseline(
    data: Path, epochs: int, three: bool, per_device: int, environment: dict[str, str] | None = None
) -> float:
    options = "--data", data, "--epochs", epochs, "--per-device", per_device, *["--three"] * three
    seconds, output = timed(Path(__file__).with_name("plain.py"), *options, environment=environment)
    if " 0 failed" not in output:
        raise RuntimeError(output)
    return seconds


def against(ours: float, plain: float) -> tuple[str, str, str]:
    return f"{ours:.3g} s", f"{plain:.3g} s", f"{plain / ours:.2f}x"


def cpu_rows(options: argparse.Namespace) -> Iterator[Row]:
    ours, target = time_grid(options.data, 2, three=True), "8x" if detect().precision == "bf16" else "3x without bf16"
    yield "3 base trials of `lr_dropout`, 2 epochs", *against(ours, time_baseline(options.data, 2, True, 2)), target
    plain = time_baseline(options.data, 2, True, 2, WORKER_ENVIRONMENT)
    yield "the same, with tune-ssl's allocator settings for both", *against(ours, plain), ""


def gpu_rows(options: argparse.Namespace) -> Iterator[Row]:
    data, epochs = options.data, options.epochs
    plain, per_device = min((time_baseline(data, epochs, False, each), each) for each in options.per_device)
    work = f"`lr_dropout`, one seed, {epochs} epochs; the baseline with {per_device} to a GPU"
    yield work, *against(time_grid(data, epochs, three=False), plain), "12x"
    seconds = time_search("configurations", data, "--set=patience=none")
    yield "`configurations`, all epochs", duration(seconds), "", "", "10 min on an H100"
    with tempfile.TemporaryDirectory() as empty:
        plan = timed(
            "-m", "tune_ssl", "plan", "--space", "thesis", "--data", data, "--study", f"{empty}/study", "--json"
        )
    yield "`thesis`, by `plan`", duration(json.loads(plan[1])["seconds"]), "", "", "90 min on an H100"


def large_vocabulary_rows(options: argparse.Namespace) -> Iterator[Row]:
    (ours, our_peak), (plain, plain_peak) = (
        json.loads(timed("-m", "benchmarks.large_step", which, options.data, environment=environment)[1])
        for which, environment in (("tune-ssl", WORKER_ENVIRONMENT), ("plain", {}))
    )
    yield "a pretraining step of the GRU at 500k windows", *against(ours, plain), "5x on a GPU"
    peaks = (f"{peak / 2**20:,.0f} MiB" for peak in (our_peak, plain_peak))
    yield "its peak memory", next(peaks), next(peaks), f"{our_peak / plain_peak:.0%} of it", "50% on a GPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder as `tune-ssl --data` takes")
    parser.add_argument("--epochs", type=int, default=200, help="of `lr_dropout` on a GPU")
    parser.add_argument(
        "--per-device", type=int, nargs="+", default=[1, 2, 4, 6], help="tried for the baseline on a GPU"
    )
    options = parser.parse_args()
    print(f"{hardware()}\n\n| Work | tune-ssl | Plain | Ratio | Target |\n|---|---|---|---|---|")
    for rows in gpu_rows if torch.cuda.is_available() else cpu_rows, large_vocabulary_rows:
        for row in rows(options):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
