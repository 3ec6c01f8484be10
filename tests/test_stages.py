import gc
import os
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from tests.helpers import CPU, TINY, build_task, curves, pair_of, run_group, run_python, wait_for
from tune_ssl.spec.catalog import MODELS
from tune_ssl.spec.settings import SETTING_NAMES
from tune_ssl.stages import runner
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.kinds import Classification
from tune_ssl.stages.stage import WEIGHTS
from tune_ssl.stages.trials import TrialGroup, TrialResult, rows_of
from tune_ssl.training.config import Hardware

ALL, LABELED, SSL = "supervised pretrain finetune", "supervised finetune", "pretrain finetune"
CHANGES = {
    "model": ("seq2seq", ALL),
    "embedding_size": (9, ALL),
    "hidden_size": (9, ALL),
    "batch_size": (9, ALL),
    "dropout": (0.3, ALL),
    "lr": (0.3, ALL),
    "epochs": (9, ALL),
    "patience": (9, LABELED),
    "validation_score": ("batch_means", ALL),
    "labels_per_class": (9, LABELED),
    "class_weight": ("balanced", LABELED),
    "max_length": (10, ""),  # No text of the demo corpus is that long.
    "subwords": (100, ALL),
    "layers": (2, ALL),
    "pretext": ("reorder", SSL),
    "mask_rate": (0.2, SSL),
    "masking": ("bert", SSL),
    "context_words": (2, ""),  # `masked` reads neither of these two.
    "vector_weighting": ("information", ""),
    "subsample": (0.5, ""),
    "pretrain_on": ("both", SSL),
    "window": (8, ALL),  # No labeled text of the demo corpus is longer, so it decides a network's width.
    "windowing": ("adjacent", SSL),
    "extra_word": ("dropped", SSL),
    "pretext_train_share": (0.9, SSL),
    "pretext_validation_share": (0.2, SSL),
    "freeze": ("encoder", "finetune"),
    "unfreeze_every": (1, "finetune"),
    "layer_lr_decay": (0.5, "finetune"),
    "masked_tokens": (1, SSL),
    # In the demo corpus these leave the vocabulary as it is.
    "pretext_size": (400, SSL),
    "pretext_split": ("windows", SSL),
    "pretrain_epochs": (9, SSL),
    "pretrain_lr": (0.3, SSL),
    "pretrain_batch_size": (9, SSL),
    "pretrain_weights": ("best", SSL),
    "weight_decay": (0.1, ALL),
    "warmup": (0.1, ALL),
    "lr_schedule": ("cosine", ALL),
    "clip_norm": (1.0, ALL),
    "seed": (1, ALL),
}


def moved(before, after):
    return " ".join(old.name for old, new in zip(before, after, strict=True) if old.key != new.key)


TESTED_ELSEWHERE = ("preset", "newsgroups", "pretrained", "vectors", "baseline", "self_training", "self_training_size")


@pytest.mark.parametrize("name", [name for name in SETTING_NAMES if name not in TESTED_ELSEWHERE])
def test_a_setting_moves_the_keys_of_the_stages_it_reaches(datasets, name):
    value, expected = CHANGES[name]
    base = TINY.replace(pretext_size=3000)
    changed = base.replace(**{name: 4000 if name == "pretext_size" else value})
    assert moved(*(pair_of(each, datasets.for_settings(each), CPU) for each in (base, changed))) == expected


def test_small_steps_stay_in_fp32_on_a_cpu_in_both_arms_alike(dataset):
    def precisions(device, **changes):
        pair = pair_of(TINY.replace(hidden_size=256, **changes), dataset, Hardware(device, "bf16"))
        return [stage.hardware.precision for stage in (pair.supervised, pair.pretrain, pair.finetune)]

    assert precisions("cpu", batch_size=4, pretrain_batch_size=200) == ["fp32", "bf16", "fp32"]
    assert precisions("cpu", batch_size=256, pretrain_batch_size=4) == ["bf16", "fp32", "bf16"]
    assert precisions("cuda", batch_size=4) == ["bf16"] * 3


def test_keys_move_with_the_vocabulary_the_hardware_and_the_code(datasets, dataset, monkeypatch):
    pair = pair_of(TINY, dataset, CPU)
    fewer_words = datasets.for_settings(TINY.replace(pretext_size=100))
    assert fewer_words.vocabulary != dataset.vocabulary
    assert moved(pair, pair_of(TINY, fewer_words, CPU)) == ALL
    wide = TINY.replace(hidden_size=1024)
    assert moved(*(pair_of(wide, dataset, Hardware("cpu", each)) for each in ("fp32", "bf16"))) == ALL
    assert moved(pair, pair_of(TINY, dataset, Hardware("cuda", "fp32"))) == ALL
    monkeypatch.setattr("tune_ssl.stages.stage.CODE_VERSION", -1)
    assert moved(pair, pair_of(TINY, dataset, CPU)) == ALL


def test_a_pretraining_with_its_own_values_ignores_those_of_fine_tuning(dataset):
    own = TINY.replace(pretrain_lr=0.1, pretrain_batch_size=7, pretrain_epochs=1)
    assert (
        moved(pair_of(own, dataset, CPU), pair_of(own.replace(lr=0.2, batch_size=8, epochs=3), dataset, CPU)) == LABELED
    )


@pytest.mark.parametrize("model", MODELS)
def test_without_pretraining_the_gain_is_exactly_zero(dataset, model):
    settings = TINY.replace(model=model)
    (none,) = run_group(settings.replace(pretrain_epochs=0), dataset, "cache")
    assert none.scores()["ssl_performance"] == 0
    # That case trains one stage. A pretraining too slow to move a weight takes the long way through all three.
    (idle,) = run_group(settings.replace(pretrain_lr=1e-30), dataset, "another")
    assert curves(idle)["finetune"] == curves(idle)["supervised"] == curves(none)["supervised"]
    (real,) = run_group(settings, dataset, "cache")
    assert real.scores()["ssl_performance"] != 0


def test_a_seed_gives_the_same_result_in_a_new_process(dataset):
    code = """
from tests.helpers import *
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import demo_corpus
dataset = Datasets(demo_corpus()).for_settings(TINY)
print(sorted(curves(run_group(TINY.replace(model="seq2seq"), dataset, "there", seeds=(3,))[0]).items()))
"""
    there = run_python(code, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "7"})
    here, other = run_group(TINY.replace(model="seq2seq"), dataset, "here", seeds=(3, 4), parallel_stages=4)
    assert there.strip() == str(sorted(curves(here).items()))
    assert curves(other) != curves(here)
    assert {path.name for path in Path("there").iterdir()} < {path.name for path in Path("here").iterdir()}


def test_building_a_network_leaves_the_global_generator_alone(dataset):
    before = torch.get_rng_state()
    build_task(pair_of(TINY, dataset, CPU).pretrain, dataset)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("model", MODELS)
def test_a_diverged_stage_is_recorded_and_the_other_arm_kept(dataset, model):
    settings = TINY.replace(model=model, pretrain_lr=1e6)
    (row,) = rows_of(TrialGroup(settings, (0,), CPU), run_group(settings, dataset, "cache"))["trials"]
    assert (row["status"], "ssl_loss" in row, "supervised_loss" in row) == ("diverged", False, True)
    assert "pretrain stage diverged" in row["error"]


def test_a_cached_stage_equals_a_recomputed_one(dataset):
    (first,), (cached,) = (run_group(TINY, dataset, "cache") for _ in range(2))
    assert first.seconds > 0 and cached.seconds == 0
    assert curves(cached) == curves(first)
    # A fine-tune from cached weights, against the same trial with no cache.
    changed = TINY.replace(patience=1)
    assert curves(run_group(changed, dataset, "cache")[0]) == curves(run_group(changed, dataset, "empty")[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: b"",
        lambda raw: raw[:-30],
        lambda raw: raw[:120] + bytes([raw[120] ^ 1]) + raw[121:],
        lambda raw: raw[: len(raw) // 2] + b"?" + raw[len(raw) // 2 + 1 :],
    ],
)
def test_a_damaged_entry_is_recomputed(dataset, damage):
    (whole,) = run_group(TINY, dataset, "cache")
    for path in Path("cache").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert curves(run_group(TINY, dataset, "cache")[0]) == curves(whole)
    assert all(StageCache(Path("cache")).read(stage.key) for stage in pair_of(TINY, dataset, CPU))


def test_only_pretrained_encoders_are_kept_and_pruning_spares_other_files(dataset):
    run_group(TINY.replace(hidden_size=128), dataset, "cache")
    cache, pair = StageCache(Path("cache")), pair_of(TINY.replace(hidden_size=128), dataset, CPU)
    assert [bool(cache.read(stage.key, ["weights"])) for stage in pair] == [False, True, False]
    assert b"head" not in cache.read(pair.pretrain.key, ["weights"]).artifacts["weights"][:2000]
    Path("cache/notes.stage").write_text("mine")
    cache.prune(keep_bytes=50_000)
    assert all(cache.read(stage.key) for stage in pair) and not cache.read(pair.pretrain.key, ["weights"])
    # The fine-tune is there, so nothing needs those weights until another fine-tune does.
    assert run_group(TINY.replace(hidden_size=128), dataset, "cache")[0].seconds == 0
    (other,) = run_group(TINY.replace(hidden_size=128, freeze="encoder"), dataset, "cache")
    assert other.seconds == pytest.approx(other.histories["pretrain"].seconds + other.histories["finetune"].seconds)
    cache.prune(keep_bytes=0)
    assert [path.name for path in Path("cache").iterdir()] == ["notes.stage"]


def test_a_trial_waits_for_a_locked_stage_and_takes_it_over_when_its_owner_dies(dataset, monkeypatch):
    monkeypatch.setattr(runner, "PROGRESS_SECONDS", 0)
    cache, pair = StageCache(Path("cache")), pair_of(TINY, dataset, CPU)
    assert cache.try_lock(pair.pretrain.key, "other")
    events = runner.TrialRunner(TrialGroup(TINY, (0,), CPU), dataset, cache, "ours", 1).events()
    while not cache.read(pair.supervised.key):
        assert isinstance(next(events), dict)
    assert all(isinstance(next(events), dict) for _ in range(3)) and not cache.read(pair.pretrain.key)
    cache.release_all("other")
    assert [len(event.histories) for event in events if isinstance(event, TrialResult)] == [3]


def test_rungs_continue_one_pretraining_and_equal_shorter_trials(dataset, monkeypatch):
    settings, started = TINY.replace(pretrain_epochs=5), []
    start_epoch = runner.Training.start_epoch
    with monkeypatch.context() as patch:
        patch.setattr(
            runner.Training,
            "start_epoch",
            lambda self: (started.append(type(self.learners[0].task).__name__), start_epoch(self)),
        )
        outcomes = run_group(settings, dataset, "cache", rungs={3: 1, 9: 2})
    assert started.count("MaskedWords") == 5
    for outcome, epochs in zip(outcomes, (1, 2, 5), strict=True):
        assert curves(outcome) == curves(
            run_group(settings.replace(pretrain_epochs=epochs), dataset, f"alone{epochs}")[0]
        )
    assert StageCache(Path("cache")).usage()["checkpoints"] == 0


def test_a_long_stage_resumes_from_its_checkpoint_with_the_same_result(dataset, monkeypatch):
    settings = TINY.replace(pretrain_epochs=40)
    (whole,) = run_group(settings, dataset, "whole")
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(runner, "PROGRESS_SECONDS", 0)
    job = TrialGroup(settings, (0,), CPU)
    events = runner.TrialRunner(job, dataset, cache := StageCache(Path("cache")), "ours", 1).events()
    next(event for event in events if event["stages"] and event["stages"][0]["epoch"] > 3)
    events.close()
    saved = cache.read_checkpoint(pair_of(settings, dataset, CPU).pretrain.checkpoint_key)
    assert 3 <= len(saved.history.epochs) < 40
    # A mark in the saved history shows that it was taken up and not trained again.
    saved.history.seconds = 1e6
    cache.write_checkpoint(pair_of(settings, dataset, CPU).pretrain.checkpoint_key, replace(saved))
    (resumed,) = run_group(settings, dataset, "cache")
    assert curves(resumed) == curves(whole) and resumed.histories["pretrain"].seconds > 1e6


def test_a_finished_stage_lets_go_of_its_memory(dataset):
    gc.collect()
    gc.disable()
    try:
        run_group(TINY, dataset, "cache", seeds=(0, 1))
        assert not [each for each in gc.get_objects() if type(each) is runner.Training]
    finally:
        gc.enable()


def test_training_goes_on_while_weights_are_written(dataset, monkeypatch):
    write, has_gone_on, waited = StageCache.write, threading.Event(), []

    def slow_write(cache, key, result):
        waited.extend([has_gone_on.wait(20)] if "weights" in result.artifacts else [])
        write(cache, key, result)

    def noting(stage, *inputs, build=Classification.build_task):
        if stage.name == "finetune":
            has_gone_on.set()
        return build(stage, *inputs)

    monkeypatch.setattr(StageCache, "write", slow_write)
    monkeypatch.setattr(Classification, "build_task", noting)
    run_group(TINY, dataset, "cache")
    assert waited == [True] and StageCache("cache").usage()["stages"] == 3


def test_a_closed_runner_holds_no_lock(dataset):
    group, cache = TrialGroup(TINY.replace(epochs=10_000, patience=None), (0,), CPU, {}), StageCache("cache")
    next(events := runner.TrialRunner(group, dataset, cache, "gone", 2).events())
    events.close()
    assert all(cache.try_lock(stage.key, "next") for stage in pair_of(group.settings, dataset, CPU).stages)


def test_the_other_arm_trains_while_a_slow_store_reads_weights(dataset, monkeypatch):
    (whole,) = run_group(TINY, dataset, "cache")
    settings, read = TINY.replace(lr=0.02, pretrain_lr=TINY.lr), StageCache.read
    pair = pair_of(settings, dataset, CPU)

    def slowly(cache, key, artifacts=()):
        if WEIGHTS in artifacts:
            wait_for(lambda: read(cache, pair.supervised.key), 30)
        return read(cache, key, artifacts)

    monkeypatch.setattr(StageCache, "read", slowly)
    (outcome,) = run_group(settings, dataset, "cache")
    assert outcome.histories["pretrain"] == whole.histories["pretrain"] and len(outcome.histories) == 3
