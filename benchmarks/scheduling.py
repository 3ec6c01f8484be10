"""What scheduling costs, measured with trials that only sleep.

python -m benchmarks.scheduling overhead   # seconds a trial, at 200 and 2,000 trials that take no time
python -m benchmarks.scheduling slots      # the share of time that 4, 16 and 64 pretend GPUs are busy
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import tune_ssl
from tune_ssl.cluster.resources import Cluster
from tune_ssl.cluster.session import ray_session
from tune_ssl.stages.trials import FULL_LEVEL, TrialResult
from tune_ssl.training.config import Epoch, History
from tune_ssl.tuning.trainable import GroupTrainable

EPOCHS = 200
ARMS = {"ssl": "finetune", "supervised": "supervised"}
SLEEP_SECONDS = 10
PROGRESS = {"stages": [], "share_done": 0.5, "is_blocked": False}


def sleeping(seconds: float, log: Path, slots: int) -> type:
    class Sleeping(GroupTrainable):
        def events(self, assignment, cache):
            # Starting workers takes this machine's own cores, so the first trials wait until all are up.
            log.with_name(f"{os.getpid()}.worker").touch()
            while len(list(log.parent.glob("*.worker"))) < slots:
                time.sleep(2)
                yield PROGRESS
            began = time.time()
            while (left := began + seconds - time.time()) > 0:
                time.sleep(min(left, 0.5))
                yield PROGRESS  # As often as a real trial reports.
            with log.open("a") as file:
                print(began, time.time(), file=file)
            history = History([Epoch(1.0, 1.0, 0.5)] * EPOCHS, seconds)
            yield TrialResult(0, FULL_LEVEL, dict.fromkeys(("supervised", "pretrain", "finetune"), history), ARMS)

    return Sleeping


def run(trials: int, slots: int, seconds: float) -> np.ndarray:
    """Each trial's beginning and end."""
    space = {"axes": {"lr": {"range": [0.001, 1], "points": trials}}, "fixed": {"pretext_size": 100}, "seeds": 1}
    with tempfile.TemporaryDirectory() as folder, ray_session(cpus=2, gpus=slots):
        log = Path(folder, "log")
        with (
            mock.patch("tune_ssl.tuning.tuner.GroupTrainable", sleeping(seconds, log, slots)),
            mock.patch.object(Cluster, "local", lambda *_: Cluster(2, 2**36, slots, 2**36)),
        ):
            study = tune_ssl.search(space, data="demo", study=f"{folder}/study", gpus_per_trial=1, quiet=True)
        if (study.trials.status == "completed").sum() != trials:
            raise SystemExit(f"Not every trial completed: {study.trials.error.dropna().tolist()[:1]}")
        return np.loadtxt(log)


def overhead() -> None:
    for trials in 200, 2000:
        began, ended = run(trials, slots=2, seconds=0).T
        print(f"{trials:5} trials of {EPOCHS} epochs: {(ended.max() - began.min()) / trials:.3f} s a trial", flush=True)


def slots() -> None:
    for count in 4, 16, 64:
        began, ended = run(count * 4, count, SLEEP_SECONDS).T
        # From when every slot has begun until the queue is empty.
        start, end = np.sort(began)[count - 1], began.max()
        busy = (ended.clip(start, end) - began.clip(start, end)).sum() / (count * (end - start))
        print(
            f"{count:3} slots: busy {busy:.1%} of {end - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["overhead", "slots"])
    {"overhead": overhead, "slots": slots}[parser.parse_args().what]()
