"""Searches through the Python API, on one shared Ray."""

import errno
import shlex
from collections import Counter
from pathlib import Path

import optuna
import pandas as pd
import pytest
import ray.tune
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

import tune_ssl
from tests import faults
from tests.helpers import SMALL, TINY, assert_same_results, call_cli, run_group, sets, wait_for, write_files
from tune_ssl.cluster.resources import Cluster
from tune_ssl.errors import InputError, StorageError
from tune_ssl.storage.schema import TABLES
from tune_ssl.storage.writer import StudyWriter
from tune_ssl.tuning.tracker import Tracker

pytestmark = pytest.mark.usefixtures("shared_ray")

SPACE = {"fixed": SMALL | {"lr": 0.01}, "seeds": 2}


def search(space=SPACE, **options):
    return tune_ssl.search(space, data="demo", quiet=True, **options)


def journal(study):
    storage = JournalStorage(JournalFileBackend(str(study.path / "optuna.journal")))
    return optuna.load_study(study_name=None, storage=storage)


@pytest.fixture
def started(monkeypatch, tmp_path):
    """Turns the faults on, and gives the number of times that each stage was started."""
    monkeypatch.setattr("tune_ssl.tuning.tuner.GroupTrainable", faults.faulty(tmp_path))
    return lambda: Counter((tmp_path / "started").read_text().split())


def test_a_study_holds_typed_rows_and_shared_stages_run_once(dataset, started):
    changes = {"masked_tokens": [1, 2, 3], "pretrain_lr": [0.01, 1e6]}
    plan = tune_ssl.plan(SPACE, data="demo", set=changes)
    study = search(set=changes)
    trials, epochs = (pd.read_parquet(study.path / f"{name}.parquet") for name in ("trials", "epochs"))
    assert trials.dtypes.to_dict() == TABLES["trials"]
    assert trials.status.value_counts().to_dict() == {"completed": 6, "diverged": 6}
    assert trials.error.dropna().str.endswith("Lower pretrain_lr.").all()
    assert set(trials.data) == {"demo (synthetic)"} == {epochs.attrs["data"]}

    done = trials[trials.status == "completed"].set_index("trial_id")
    lowest = epochs.groupby(["trial_id", "stage"]).validation_loss.min().unstack().loc[done.index]
    assert done.ssl_performance.equals(lowest.supervised - lowest.finetune)
    assert done.loc[TINY.trial_id, "ssl_loss"] == run_group(TINY, dataset, "other")[0].scores()["ssl_loss"]
    # Two supervised stages serve all twelve trials, and a diverged pretraining has no fine-tune.
    assert (plan.trials, plan.stages, plan.cached_stages) == (12, 2 + 12 + 12, 0)
    assert list(started().values()) == [1] * (2 + 12 + 6)
    assert 0.5 < study.reference.accuracy[0] <= 1 and (study.path / "report.html").exists()

    assert_same_results(search(set=changes, study="studies/copy"), study)
    assert sum(started().values()) == 20


@pytest.mark.parametrize("algorithm", ["grid", "random", "optuna"])
def test_every_algorithm_runs_and_extends_a_study_without_repeating_itself(no_training, algorithm):
    dropout = {"values": [step / 30 for step in range(12)], "range": [0, 0.4]}

    def run(models, seeds):
        samples = None if algorithm == "grid" else 12 * len(models)
        study = search(set={"model": models, "dropout": dropout}, algorithm=algorithm, samples=samples, seeds=seeds)
        assert study.trials.groupby("configuration_id").seed.agg(sorted).tolist() == [list(range(seeds))] * 12 * len(
            models
        )
        assert study.trials.dropout.between(0, 0.4).all() and set(study.trials.status) == {"completed"}
        return study

    first = run(["gru"], 2)
    extended = run(["gru", "seq2seq"], 3)
    pd.testing.assert_frame_equal(extended.trials[:24], first.trials)
    assert run(["gru", "seq2seq"], 3).trials.equals(extended.trials)
    if algorithm == "optuna":
        recorded = {trial.user_attrs["configuration_id"]: trial.value for trial in journal(extended).trials}
        assert recorded == pytest.approx(extended.comparisons.ssl_performance.to_dict())
        assert [trial.duration.total_seconds() for trial in journal(extended).trials] == [3] * 24


def test_optuna_learns_and_its_journal_holds_true_states(instant):
    changes = {"dropout": {"range": [0, 0.6]}, "pretrain_epochs": 9}
    study = search(set=changes, algorithm="optuna", samples=40, asha=True, objective="ssl_loss")
    history = journal(study)
    states = {trial.user_attrs["configuration_id"]: trial.state.name for trial in history.trials}
    statuses = study.trials.groupby("configuration_id").status.first()
    assert set(statuses) == {"completed", "pruned", "diverged"}
    assert states == statuses.map({"completed": "COMPLETE", "pruned": "PRUNED", "diverged": "FAIL"}).to_dict()
    assert history.best_params["dropout"] == pytest.approx(0.1, abs=0.02)
    misses = [abs(trial.params["dropout"] - 0.1) for trial in history.trials]
    assert sum(misses[-15:]) / 15 < 0.7 * sum(misses[:10]) / 10


def test_optuna_runs_out_of_a_small_space(no_training):
    study = search(
        set={"masked_tokens": [1, 2, 3, 4], "model": ["gru", "seq2seq", "feedforward"]}, algorithm="optuna", samples=50
    )
    assert len(study.trials) == study.trials.trial_id.nunique() == 24


def test_asha_keeps_rungs_remembers_them_and_pruned_trials_can_be_finished(instant):
    changes = {"pretrain_epochs": 27, "dropout": [0.1, 0.12]}
    search(set=changes, asha=True)
    changes["dropout"].append(0.4)
    study = search(set=changes, asha=True)
    poor = study.trials[study.trials.dropout == 0.4]
    assert poor.status.tolist() == ["pruned"] * 2 and poor.ssl_loss.isna().all()
    lengths = study.rungs.groupby("trial_id").pretrain_epochs.agg(list)
    assert lengths[poor.trial_id].tolist() == [[1]] * 2
    assert lengths[study.trials.trial_id[study.trials.dropout == 0.1]].tolist() == [[1, 3, 9, 27]] * 2
    assert study.tuned_gain.supervised_loss[0] == pytest.approx(1 - 0.4 / 4)
    assert tune_ssl.plan(SPACE, data="demo", set=changes, asha=True).trials_to_run == 0
    # A configuration that got through is not judged again on one more seed.
    assert search(set=changes, asha=True, seeds=3).trials.query("dropout == 0.1").status.tolist() == ["completed"] * 3
    assert search(set=changes).trials.query("seed < 2").status.tolist() == ["completed"] * 6


def test_dead_workers_are_retried_and_errors_fail_only_their_trial(started, monkeypatch):
    # Both masks want the stages of a worker that dies holding them.
    changes = {"lr": [faults.DIES_ONCE, faults.RAISES], "masked_tokens": [1, 2]}
    study = search(set=changes)
    failed = study.trials[study.trials.status == "failed"]
    assert failed[["lr", "seed", "error"]].to_numpy().tolist() == [[faults.RAISES, 1, "ValueError: on purpose"]] * 2
    assert Path("died").exists() and (study.trials.status == "completed").sum() == 6
    assert all(line in (study.path / "ray.log").read_text() for line in ("raise ValueError", "Trial task failed"))
    monkeypatch.setattr("tune_ssl.tuning.tuner.GroupTrainable", faults.GroupTrainable)
    assert search(set=changes).trials.status.tolist() == ["completed"] * 8


def test_a_worker_that_always_dies_fails_its_trials(started):
    trials = search(set={"lr": faults.ALWAYS_DIES}).trials
    assert trials.status.tolist() == ["failed"] * 2 and trials.error.str.contains("worker died 3 times").all()


def test_out_of_memory_is_retried_with_the_whole_gpu(started, monkeypatch):
    monkeypatch.setattr(Cluster, "local", lambda *_: Cluster(cpus=2, memory=2**34, gpus=1, gpu_memory=2**36))
    trials = search(set={"lr": [faults.NEEDS_A_WHOLE_GPU, faults.NEVER_FITS]}, seeds=1).trials.set_index("lr")
    assert trials.status.to_dict() == {faults.NEEDS_A_WHOLE_GPU: "completed", faults.NEVER_FITS: "failed"}
    assert "out of memory" in trials.error[faults.NEVER_FITS]


def test_configurations_with_one_seed_share_a_gpu_s_processes_and_outlive_one(dataset, monkeypatch):
    monkeypatch.setattr(Cluster, "local", lambda *_: Cluster(cpus=2, memory=2**34, gpus=1, gpu_memory=2**36))
    monkeypatch.setattr("tune_ssl.tuning.tuner.GroupTrainable", faults.noting_processes(Path.cwd()))
    trials = search(set={"lr": [0.01, 0.02, faults.DIES_ONCE]}, seeds=1).trials.set_index("lr")
    assert set(trials.status) == {"completed"}
    assert trials.ssl_loss[0.01] == run_group(TINY, dataset, "other")[0].scores()["ssl_loss"]
    ran = [tuple(line.split()) for line in Path("processes").read_text().splitlines()]
    assert {("0.01", "shared"), ("0.02", "shared"), ("0.011", "shared"), ("0.011", "own")} <= set(ran)


def test_an_unwritable_cache_stops_the_search_and_says_why():
    Path("cache").write_text("a file in the way")
    with pytest.raises(StorageError, match=r"Could not write .*cache.* are whole"):
        search(cache="cache")
    assert tune_ssl.Study.open("studies/custom").trials.empty


def test_a_full_disk_leaves_finished_results_whole(instant, monkeypatch):
    before, save = search(), StudyWriter.save

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def save_to_a_full_disk(writer, progress, *rest):
        with monkeypatch.context() as patch:
            if progress["finished"] > 2:
                patch.setattr("os.fsync", no_space)
            save(writer, progress, *rest)

    monkeypatch.setattr(StudyWriter, "save", save_to_a_full_disk)
    with pytest.raises(StorageError, match="No space left"):
        search(seeds=4)
    assert_same_results(tune_ssl.Study.open(before.path), before)
    assert not list(before.path.glob("*.partial"))


def test_a_time_budget_stops_cleanly(capsys):
    class Ends(ray.tune.Callback):
        open_trials = 0

        def on_trial_start(self, **info):
            self.open_trials += 1

        def on_trial_complete(self, **info):
            self.open_trials -= 1

    study = tune_ssl.search(SPACE, data="demo", set={"epochs": 100_000}, time_budget="8s", callbacks=[ends := Ends()])
    assert ends.open_trials == 0
    assert study.trials.empty and not study.running
    assert "time budget ran out with 2 trials left" in capsys.readouterr().out


def test_a_finished_study_takes_another_objective(no_training):
    before, after = search(), search(objective="ssl_loss")
    assert after.description["objective"] == tune_ssl.status(after.path)["objective"] == "ssl_loss"
    assert_same_results(after, before)


def test_a_study_without_trials_drops_the_reference_of_its_earlier_data(no_training):
    fresh, abandoned = search(), search(study="abandoned", time_budget="0.001s")
    assert abandoned.trials.empty
    fresh.reference.assign(accuracy=0.0).to_parquet(abandoned.path / "reference.parquet")
    assert search(study="abandoned").reference.accuracy.equals(fresh.reference.accuracy)


def test_a_study_refuses_other_data_and_quick(no_training):
    before = search()
    with pytest.raises(InputError, match=r"reads demo-shuffled.*its unlabeled texts differ.*--study"):
        tune_ssl.search(SPACE, data="demo-shuffled")
    with pytest.raises(InputError, match="without --quick"):
        search(quick=True)
    assert_same_results(tune_ssl.Study.open(before.path), before)


def test_configurations_that_train_the_same_thing_run_once(no_training):
    bags = search(set={"model": "bag", "hidden_size": [8, 16]}, study="bags")
    controls = search(set={"pretrain_epochs": 0, "pretrain_lr": [0.1, 0.2]}, study="controls")
    budgets = search(set={"labels_per_class": [5, 5000, 50_000]}, study="budgets")
    assert [len(study.trials) for study in (bags, controls, budgets)] == [2, 2, 4]
    assert search(set={"model": "bag", "hidden_size": 32}, study="bags").trials.equals(bags.trials)


def test_a_study_keeps_one_precision_and_records_the_true_one(no_ray):
    large = {"embedding_size": 256, "hidden_size": 256, "epochs": 1, "pretrain_epochs": 0}
    assert set(search(precision="bf16", study="small").trials.precision) == {"fp32"}
    assert set(search(set=large, precision="bf16", seeds=1).trials.precision) == {"bf16"}
    with pytest.raises(InputError, match=r"ran in bf16.*Add --precision bf16"):
        search(set=large, precision="fp32")
    done = call_cli("confirm", "studies/custom", "--seeds", 1, "--precision", "fp32")
    assert done.returncode == 0 and set(tune_ssl.Study.open("studies/custom/confirmation").trials.precision) == {"fp32"}


def test_a_study_refuses_seeds_of_other_code(no_training, monkeypatch):
    before = search()
    monkeypatch.setattr("tune_ssl.stages.stage.CODE_VERSION", 99)
    with pytest.raises(InputError, match=r"code of another release.*new --study"):
        search(seeds=3)
    assert_same_results(search(), before)


def test_advice_from_python_is_python_that_adds_the_seeds(no_training):
    labeled = pd.DataFrame(
        {"text": [f"a text of the number {n} and more" for n in range(60)], "label": ["a", "b"] * 30}
    )
    space = {"fixed": SMALL, "fit": ["pretext_size"]}
    study = tune_ssl.search(space, labeled=labeled, set={"dropout": [0.1, 0.2]}, seeds=1, quiet=True)
    study = tune_ssl.Study.open(study.path.rename("moved"))
    advice = next(each for each in study.findings if "To add seeds" in each).partition("run: ")[2]
    assert "IN_MEMORY" not in advice + tune_ssl.report(study).read_text()
    assert eval(advice).comparisons.seeds.tolist() == [5, 5] and len(tune_ssl.Study.open("moved").trials) == 10


def test_a_suggested_command_settles_the_configuration_that_it_is_for(no_training):
    search = ["search", "--space", "lr_dropout", "--data", "demo", *sets(**SMALL, model="gru", lr=0.01)]
    assert call_cli(*search, "--set", "dropout=0.1", "--seeds", 1).returncode == 0
    assert call_cli(*search, "--set", "dropout=0.2", "--seeds", 5).returncode == 0
    study = tune_ssl.Study.open(Path("studies/lr_dropout").rename("moved"))
    advice = next(each for each in study.findings if "To add seeds" in each).partition("run: tune-ssl ")[2]
    assert call_cli(*shlex.split(advice)).returncode == 0
    assert tune_ssl.Study.open("moved").comparisons.seeds.tolist() == [5, 5]


@pytest.mark.parametrize("name", ["report.html", "progress.json", "ray.log"])
def test_a_new_study_writes_over_no_file_of_the_user_s(no_training, name):
    Path(name).write_text("mine")
    with pytest.raises(InputError, match=f"holds {name}, which a study would write over"):
        search(study=".")
    assert Path(name).read_text() == "mine"


def test_another_space_of_the_same_name_joins_a_study_only_when_asked(no_training):
    write_files({f"{folder}/mine.yaml": f"fixed: {SMALL | {'lr': lr}}" for folder, lr in (("a", 0.1), ("b", 0.2))})
    first = search("a/mine.yaml")
    with pytest.raises(InputError, match=r"another space of this name.*--study studies/mine"):
        search("b/mine.yaml")
    assert search("a/mine.yaml", set={"dropout": 0}).trials.lr.tolist() == [0.1] * 6
    assert set(search("b/mine.yaml", study=first.path).trials.lr) == {0.1, 0.2}


def test_no_actor_outlives_its_search_even_while_something_still_refers_to_it(instant, monkeypatch):
    held, start = [], Tracker.start
    monkeypatch.setattr(Tracker, "start", lambda self, *arguments: (held.append(self), start(self, *arguments))[1])
    search()
    assert held and wait_for(lambda: not [name for name in ray.util.list_named_actors() if "tune-ssl" in name], 10)


def test_a_suggested_command_finds_its_files_from_another_folder(no_training, monkeypatch):
    rows = "".join(f"a text of the number {n} and more,{n % 2}\n" for n in range(60))
    write_files({"a/t.csv": "text,label\n" + rows, "a/mine.yaml": f"fixed: {SMALL}\nfit: [pretext_size]"})
    with monkeypatch.context() as patch:
        patch.chdir("a")
        assert call_cli("search", "--space", "mine.yaml", "--labeled", "t.csv", "--seeds", 1).returncode == 0
    advice = " ".join(tune_ssl.Study.open("a/studies/mine").findings)
    assert f"--space {Path('a/mine.yaml').resolve()} --labeled {Path('a/t.csv').resolve()}" in advice
