import contextlib
import io
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from tune_ssl.cli.main import main
from tune_ssl.spec.catalog import MODELS
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.arms import arms_of, stages_of
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.runner import TrialRunner
from tune_ssl.stages.stage import WEIGHTS
from tune_ssl.stages.trials import TrialGroup, TrialResult
from tune_ssl.training.config import Hardware
from tune_ssl.training.executors import open_executor
from tune_ssl.training.loop import Training

CPU = Hardware("cpu", "fp32")
SMALL = {"embedding_size": 8, "hidden_size": 12, "batch_size": 100, "epochs": 2, "pretext_size": 300}
TINY = Settings(**SMALL, lr=0.01)
# Texts of many lengths, two layers, and masks that are drawn in every way.
RAGGED = TINY.replace(pretrain_on="both", window=None, max_length=12, layers=2, mask_rate=0.3, masking="bert")
_ANY_ENCODER = ["masked", "autoencode", "reorder", "next_word", "skipgram", "fasttext", "glove", "translate"]
_ANY_ENCODER.append("contrastive")
_PRETEXTS = dict.fromkeys(["feedforward", "seq2seq", "cove", "bert"], _ANY_ENCODER) | {
    **dict.fromkeys(["gru", "lstm", "gpt"], (*_ANY_ENCODER, "causal")),
    "elmo": [*_ANY_ENCODER, "bilm"],
    "bag": [pretext for pretext in _ANY_ENCODER if pretext != "reorder"],
}
PAIRS = [(model, pretext) for model in MODELS for pretext in _PRETEXTS[model]]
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


class Pair(NamedTuple):
    supervised: object
    pretrain: object
    finetune: object

    @property
    def stages(self):
        return list(filter(None, self))


def pair_of(settings, dataset, hardware):
    """A trial's stages, by name."""
    return Pair(*map(stages_of(arms_of(settings, dataset, hardware)).get, Pair._fields))


def build_task(stage, dataset, pretrained=None):
    return stage.build_task(dataset, {WEIGHTS: pretrained} if pretrained else {})


def in_precision(stage, precision):
    """`arms_of` would keep a stage as small as the tests' in fp32."""
    return replace(stage, hardware=replace(stage.hardware, precision=precision))


def training_of(stage, dataset, executor=None, pretrained=None):
    executor = executor or open_executor(stage.hardware.device)
    folds = [(build_task(stage, each, pretrained), stage.split(each)) for each in stage.datasets(dataset)]
    return Training(folds, stage.config, executor, stage.hardware.precision)


def train(training, epochs=None):
    """Run that many more epochs, or to the end."""
    goal = epochs and len(training.history.epochs) + epochs
    while not training.is_complete and len(training.history.epochs) != goal:
        training.start_epoch()
        while not training.executor.wait(1):
            pass
        training.finish_epoch()
    return training.history


def run_group(settings, dataset, cache, seeds=(0,), parallel_stages=1, rungs=None, hardware=CPU):
    """A group's results, without Ray."""
    runner = TrialRunner(
        TrialGroup(settings, seeds, hardware, rungs or {}), dataset, StageCache(Path(cache)), "test", parallel_stages
    )
    with contextlib.closing(runner.events()) as events:
        outcomes = [event for event in events if isinstance(event, TrialResult)]
    assert not any(outcome.error for outcome in outcomes), [outcome.traceback for outcome in outcomes]
    return sorted(outcomes, key=lambda outcome: (outcome.level, outcome.seed))


def result_of(seed, level, histories, **more):
    return TrialResult(seed, level, histories, {"ssl": "finetune", "supervised": "supervised"}, 1, **more)


def curves(outcome):
    return {stage: history.epochs for stage, history in outcome.histories.items()}


def loss_of(model, part, calibrated=False):
    """Without its temperature, that is the loss which the model's trial recorded."""
    model.config = model.config if calibrated else replace(model.config, temperature=1)
    table = model.probabilities(part.texts)
    return -np.log(table.to_numpy()[np.arange(len(part)), table.columns.get_indexer(part.labels)]).mean()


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
