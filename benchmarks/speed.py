"""Time tune-ssl beside plain PyTorch on Ray Tune, as whole commands on the same trials and epochs.

python benchmarks/speed.py --data DIR             # the three base trials of lr_dropout, 2 epochs
python benchmarks/speed.py --data DIR --all --epochs 20 --per-device 4   # all twelve, as for a GPU
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from tune_ssl import Study
from tune_ssl.tuning.runtime import WORKER_ENVIRONMENT
from tune_ssl.tuning.shares import Machine


def timed(command: list[object], environment: dict[str, str]) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, command)], capture_output=True, text=True, env=os.environ | environment
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stdout


def time_product(options: argparse.Namespace) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as empty:
        settings = [f"epochs={options.epochs}", "patience=none", *([] if options.all else ["lr=1e-3", "dropout=0.2"])]
        command = ["-m", "tune_ssl", "search", "--space", "lr_dropout", "--data", options.data, "--seeds", 1]
        seconds, _ = timed([*command, "--study", f"{empty}/study", *(f"--set={each}" for each in settings)], {})
        trials = Study.open(f"{empty}/study").trials
    if set(trials.status) != {"completed"}:
        sys.exit(f"Not every trial completed:\n{trials[['model', 'status', 'error']]}")
    return seconds, trials.precision[0]


def time_baseline(options: argparse.Namespace, environment: dict[str, str]) -> float:
    command = [Path(__file__).with_name("plain.py"), "--data", options.data, "--epochs", options.epochs]
    seconds, output = timed(
        [*command, "--per-device", options.per_device, *["--three"] * (not options.all)], environment
    )
    if " 0 failed" not in output:
        sys.exit(output)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder as `tune-ssl --data` takes")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--all", action="store_true", help="all twelve trials of lr_dropout")
    parser.add_argument("--per-device", type=int, default=2, help="the baseline's trials at once")
    parser.add_argument(
        "--allocator", action="store_true", help="also time the baseline with tune-ssl's malloc settings"
    )
    options = parser.parse_args()

    product, precision = time_product(options)
    chip = torch.cuda.get_device_name() if torch.cuda.is_available() else torch.cpu.get_capabilities()["cpu_name"]
    print(f"{Machine.here()} ({chip}), torch {torch.__version__}, Python {platform.python_version()}")
    print(f"{12 if options.all else 3} trials of lr_dropout, {options.epochs} epochs a stage\n")
    print(f"{f'tune-ssl, {precision}':44}{product:7.1f} s", flush=True)
    baselines = {"plain.py": {}} | (
        {"plain.py with tune-ssl's malloc settings": WORKER_ENVIRONMENT} if options.allocator else {}
    )
    for name, environment in baselines.items():
        seconds = time_baseline(options, environment)
        print(f"{name:44}{seconds:7.1f} s   tune-ssl is {seconds / product:.2f}x as fast", flush=True)


if __name__ == "__main__":
    main()
