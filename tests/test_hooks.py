"""What users of Ray Tune and Optuna bring to a search: loggers, callbacks, searchers and schedulers."""

import logging
import os
import signal
import struct
import sys
from pathlib import Path

import optuna
import pytest
import torch
from ray import tune
from ray.tune.schedulers import HyperBandScheduler, MedianStoppingRule
from ray.tune.search.optuna import OptunaSearch
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

import tune_ssl
from tests.helpers import SMALL
from tune_ssl.errors import InputError

pytestmark = pytest.mark.usefixtures("shared_ray")
CURVE = "finetune/seed_1/validation_loss"


def search(**options):
    return tune_ssl.search({"fixed": SMALL | {"lr": 0.01}, "seeds": 2}, data="demo", quiet=True, **options)


def events_in(file):
    """A record is a length, its checksum, an event and its checksum."""
    content = file.read_bytes()
    while content:
        (size,) = struct.unpack("<Q", content[:8])
        yield Event.FromString(content[12 : 12 + size])
        content = content[16 + size :]


def process_state():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    loggers = [(each.handlers[:], each.level, each.propagate) for each in map(logging.getLogger, ("ray", "optuna"))]
    return sys.stdout, sys.stderr, dict(os.environ), handlers, loggers, torch.get_num_threads()


class Watcher(tune.Callback):
    def __init__(self):
        self.results, self.streams = [], set()

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.results.append(dict(result))
        self.streams |= {id(sys.stdout), id(sys.stderr)}


def test_settings_and_curves_reach_tensorboard_mlflow_wandb_and_a_callback():
    import mlflow

    study = search(set={"epochs": 4}, log_to=["tensorboard", "mlflow", "wandb"], callbacks=[watcher := Watcher()])
    trial = study.trials[study.trials.seed == 1].iloc[0]
    epochs = study.epochs[(study.epochs.trial_id == trial.trial_id) & (study.epochs.stage == "finetune")]
    curve = pytest.approx(dict(zip(epochs.epoch, epochs.validation_loss, strict=True)))

    assert {each["epoch"]: each[CURVE] for each in watcher.results if CURVE in each} == curve
    last = watcher.results[-1]
    assert last["ssl_loss"] == pytest.approx(study.trials.ssl_loss.mean())
    assert tune_ssl.Settings(**last["config"]).configuration_id == trial.configuration_id
    assert (last["config"]["lr"], last["config"]["model"]) == (0.01, "gru")
    assert watcher.streams == {id(sys.stdout), id(sys.stderr)}

    (file,) = study.path.glob(f"tune/{trial.configuration_id}-*/events.out.*")
    values = [(event.step, value) for event in events_in(file) for value in event.summary.value]
    assert {step: value.simple_value for step, value in values if value.tag == f"ray/tune/{CURVE}"} == curve
    (start,) = (value for _, value in values if value.tag.endswith("session_start_info"))
    settings = HParamsPluginData.FromString(start.metadata.plugin_data.content).session_start_info.hparams
    assert (settings["lr"].number_value, settings["model"].string_value) == (0.01, "gru")

    client = mlflow.MlflowClient(f"sqlite:///{study.path}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("custom").experiment_id])
    assert {each.step: each.value for each in client.get_metric_history(run.info.run_id, CURVE)} == curve
    assert (run.data.params["lr"], run.info.status) == ("0.01", "FINISHED") and not mlflow.is_tracking_uri_set()

    (offline,) = study.path.glob("wandb/offline-run-*/*.wandb")
    assert CURVE.encode() in offline.read_bytes() and b"embedding_size" in offline.read_bytes()


def test_a_search_and_an_export_leave_the_process_as_they_found_it(monkeypatch):
    monkeypatch.setattr("tune_ssl.tuning.search.UNTIMED_SECONDS", 0)
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        before = process_state()
        study = search(seeds=1, sampler=optuna.samplers.RandomSampler(0), set={"dropout": [0, 0.1]}, samples=1)
        tune_ssl.export(study, "model", quiet=True)
        assert process_state() == before
    finally:
        torch.set_num_threads(threads)
    assert "sampler=sampler" in " ".join(study.findings)


def test_a_tune_searcher_learns_and_on_resuming_gets_the_study_s_results(instant):
    options = {"set": {"dropout": {"range": [0, 0.44]}, "layers": {"range": [1, 2]}}, "objective": "ssl_loss"}
    first = search(searcher=OptunaSearch(seed=0), samples=6, **options)
    more = search(searcher=(searcher := OptunaSearch(seed=0)), samples=9, **options)
    assert more.trials[:12].equals(first.trials) and more.trials.configuration_id.nunique() == 9
    told = sorted(trial.value for trial in searcher._ot_study.trials)
    assert told == pytest.approx(sorted(more.comparisons.ssl_loss)) and set(more.trials.layers) == {1, 2}
    assert len(search(searcher=searcher, samples=9, seeds=3, **options).trials) == 27


def test_median_stopping_prunes_at_the_rungs(instant):
    scheduler = MedianStoppingRule("training_iteration", grace_period=1, min_samples_required=2)
    changes = {"pretrain_epochs": 27, "dropout": [0.1, 0.11, 0.12, 0.13, 0.4, 0.5]}
    study = search(set=changes, scheduler=scheduler, time_budget="1h", objective="ssl_loss")
    statuses = study.trials.groupby("dropout").status.first()
    assert statuses[[0.1, 0.4, 0.5]].tolist() == ["completed", "pruned", "diverged"]
    assert study.rungs.groupby("trial_id").size()[study.trials.trial_id[study.trials.dropout > 0.3]].max() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheduler": HyperBandScheduler()}, "pauses or changes trials"),
        ({"scheduler": MedianStoppingRule(metric="loss")}, "metric has to be one of"),
        ({"scheduler": MedianStoppingRule(), "asha": True}, "Give one of them"),
        ({"sampler": optuna.samplers.RandomSampler(), "algorithm": "random"}, "Give one of them"),
        ({"sampler": optuna.samplers.RandomSampler}, "takes instances of"),
        ({"callbacks": [print]}, "takes instances of"),
        ({"log_to": "tensorbord"}, "Did you mean 'tensorboard'"),
    ],
)
def test_what_a_search_can_t_use_is_refused_before_it_starts(options, message):
    with pytest.raises(InputError, match=message):
        search(**options)
    assert not Path("studies").exists()
