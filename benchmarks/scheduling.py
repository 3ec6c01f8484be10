"""What scheduling costs, measured with trials that only sleep.

python -m benchmarks.scheduling overhead   # seconds a trial, at 200 and 2,000 trials that take no time
python -m benchmarks.scheduling slots      # the share of time that 4, 16 and 64 pretend GPUs are busy
python -m benchmarks.scheduling store      # the same for 16, with a store that takes 2 s for each transfer of weights
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import ray

import tune_ssl
from tune_ssl.cluster.resources import Cluster
from tune_ssl.cluster.session import ray_session
from tune_ssl.stages.cache import StageResult
from tune_ssl.stages.stage import PREDICTIONS, WEIGHTS
from tune_ssl.stages.trials import FULL_LEVEL, TrialResult
from tune_ssl.stages.write_behind import WriteBehind
from tune_ssl.training.config import Epoch, History
from tune_ssl.tuning.cache_actor import CacheActor
from tune_ssl.tuning.trainable import GroupTrainable

EPOCHS = 200
ARMS = {"ssl": "finetune", "supervised": "supervised"}
SLEEP_SECONDS, TRANSFER_SECONDS = 10, 2
PROGRESS = {"stages": [], "share_done": 0.5, "is_blocked": False}


def sleeping(seconds: float, log: Path, slots: int, stores: bool) -> type:
    class Sleeping(GroupTrainable):
        def events(self, assignment, cache):
            # Starting workers takes this machine's own cores, so the first trials wait until all are up.
            log.with_name(f"{os.getpid()}.worker").touch()
            while len(list(log.parent.glob("*.worker"))) < slots:
                time.sleep(2)
                yield PROGRESS
            if stores:
                ray.get(ray.get_actor(self.actor_name).__ray_call__.remote(slow_down))
            began = time.time()
            writer = WriteBehind(cache)
            # As in a real trial, the other arm trains while a cached pretraining is read.
            reading = writer.reading("cached", [WEIGHTS]) if stores else iter(())
            for artifact in WEIGHTS, PREDICTIONS:
                next(reading, None)
                ended = time.time() + seconds / 2
                while (left := ended - time.time()) > 0:
                    time.sleep(min(left, 0.5))
                    yield PROGRESS  # As often as a real trial reports.
                for _ in reading:
                    time.sleep(0.01)
                if stores:
                    writer.write(f"{self.trial_id}{artifact}", StageResult(History(), 0, {artifact: bytes(2**20)}))
            with log.open("a") as file:
                print(time.time() - seconds if stores else began, time.time(), file=file)
            writer.finish()
            history = History([Epoch(1.0, 1.0, 0.5)] * EPOCHS, seconds)
            yield TrialResult(0, FULL_LEVEL, dict.fromkeys(("supervised", "pretrain", "finetune"), history), ARMS)

    return Sleeping


def slow_down(actor: CacheActor) -> None:
    def write_file(name: str, result: StageResult) -> None:
        time.sleep(TRANSFER_SECONDS * (WEIGHTS in result.artifacts))
        CacheActor._write_file(actor, name, result)

    actor._write_file, actor._read_file = write_file, lambda name: time.sleep(TRANSFER_SECONDS)


def run(trials: int, slots: int, seconds: float, stores: bool = False) -> np.ndarray:
    """Each trial's beginning and end."""
    space = {"axes": {"lr": {"range": [0.001, 1], "points": trials}}, "fixed": {"pretext_size": 100}, "seeds": 1}
    with tempfile.TemporaryDirectory() as folder, ray_session(cpus=2, gpus=slots):
        log = Path(folder, "log")
        with (
            mock.patch("tune_ssl.tuning.tuner.GroupTrainable", sleeping(seconds, log, slots, stores)),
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


def slots(counts: tuple[int, ...] = (4, 16, 64), stores: bool = False) -> None:
    for count in counts:
        began, ended = run(count * 4, count, SLEEP_SECONDS, stores).T
        # From when every slot has begun until the queue is empty.
        start, end = np.sort(began)[count - 1], began.max()
        busy = (ended.clip(start, end) - began.clip(start, end)).sum() / (count * (end - start))
        print(
            f"{count:3} slots: busy {busy:.1%} of {end - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["overhead", "slots", "store"])
    {"overhead": overhead, "slots": slots, "store": lambda: slots((16,), stores=True)}[parser.parse_args().what]()
