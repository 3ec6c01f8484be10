import contextlib
import io
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from tune_ssl.catalog import MODELS, PRETEXTS
from tune_ssl.cli.main import main
from tune_ssl.config import Settings
from tune_ssl.training.lanes import open_lane
from tune_ssl.training.loop import Training
from tune_ssl.training.record import Hardware
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.claims import Claims
from tune_ssl.trial.classes import encoder_class, pretext_class
from tune_ssl.trial.events import Job, Outcome
from tune_ssl.trial.runner import JobRunner
from tune_ssl.trial.tasks import build_task

CPU = Hardware("cpu", "fp32")
SMALL = {"embedding_size": 8, "hidden_size": 12, "batch_size": 100, "epochs": 2, "pretext_size": 300}
TINY = Settings(**SMALL, lr=0.01)
# Texts of many lengths, two layers, and masks that are drawn in every way.
RAGGED = TINY.replace(pretrain_on="both", window=None, max_length=12, layers=2, mask_rate=0.3, masking="bert")
PAIRS = [
    (model, pretext)
    for model in MODELS
    for pretext in PRETEXTS
    if encoder_class(model).sight in pretext_class(pretext).sights
]
COMMAND = [sys.executable, "-m", "tune_ssl"]


def sets(**settings):
    return [f"--set={name}={value}" for name, value in settings.items()]


def run_cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def call_cli(*arguments):
    """As `run_cli`, but in this process, which saves the imports."""
    errors = io.StringIO()
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as out,
        mock.patch.multiple(sys, argv=["tune-ssl", *map(str, arguments)], stdout=out, stderr=errors),
        mock.patch("signal.signal"),
        mock.patch("gc.freeze"),
    ):
        try:
            main()
        except SystemExit as ending:
            out.seek(0)
            return subprocess.CompletedProcess(arguments, ending.code, out.read(), errors.getvalue())


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def in_precision(stage, precision):
    """`pair_of` would keep a stage as small as the tests' in fp32."""
    return replace(stage, hardware=replace(stage.hardware, precision=precision))


def training_of(stage, dataset, lane=None, pretrained=None):
    lane = lane or open_lane(stage.hardware.device)
    return Training(
        build_task(stage, dataset, pretrained), stage.split_of(dataset), stage.schedule, lane, stage.hardware.precision
    )


def train(training, epochs=None):
    """Run that many more epochs, or to the end."""
    goal = epochs and len(training.history.epochs) + epochs
    while not training.is_complete and len(training.history.epochs) != goal:
        training.start_epoch()
        while not training.lane.wait(1):
            pass
        training.finish_epoch()
    return training.history


def run_job(settings, dataset, cache, seeds=(0,), lanes=1, rungs=None, hardware=CPU):
    """A job's outcomes, without Ray."""
    runner = JobRunner(
        Job(settings, seeds, hardware, rungs or {}), dataset, Claims(StageCache(Path(cache))), "test", lanes
    )
    with contextlib.closing(runner.events()) as events:
        outcomes = [event for event in events if isinstance(event, Outcome)]
    assert not any(outcome.error for outcome in outcomes), [outcome.trace for outcome in outcomes]
    return sorted(outcomes, key=lambda outcome: (outcome.level, outcome.seed))


def curves(outcome):
    return {stage: history.epochs for stage, history in outcome.histories.items()}


def results_of(study):
    """What two runs of a study must agree on."""
    timings = [column for column in study.trials if column.endswith(("seconds", "_at"))]
    trials = study.trials.drop(columns=timings).sort_values("trial_id", ignore_index=True)
    return trials, study.epochs.sort_values(["trial_id", "stage", "epoch"], ignore_index=True)


def assert_same_results(one, other):
    for ours, theirs in zip(results_of(one), results_of(other), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def write_thesis_folder(folder, posts=60):
    """A small made-up corpus in the layout of the thesis's data."""
    rng, words = np.random.RandomState(0), [f"w{number}" for number in range(40)]
    for name in "banking77", "20newsgroups":
        (folder / name).mkdir(parents=True)
    for split in "train", "test":
        texts = [" ".join(rng.choice(words, rng.randint(2, 14))) + "?" for _ in range(30)]
        table = pd.DataFrame({"text": texts, "category": ["card", "fee", "pin"] * 10})
        table.to_csv(folder / "banking77" / f"{split}.csv", index=False)
        texts = [" ".join(rng.choice(words, 30)) + ". Short one." for _ in range(posts)]
        table = pd.DataFrame({"text": texts, "label": 0, "label_text": ["sci.med", "sci.crypt"] * (posts // 2)})
        table.to_parquet(folder / "20newsgroups" / f"{split}.parquet")
    return folder
