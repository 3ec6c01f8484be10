import json
from dataclasses import replace
from pathlib import Path

import pytest

import tune_ssl
from tests.helpers import SMALL, run_cli
from tune_ssl.cluster.resources import Cluster
from tune_ssl.errors import InputError
from tune_ssl.reporting.terminal.summaries import plan_text

GB = 2**30


@pytest.mark.parametrize(("space", "trials"), [("configurations", 60), ("data_size", 66), ("two_at_a_time", 48)])
def test_plans_count_the_thesis_s_trials(space, trials):
    plan = tune_ssl.plan(space, data="demo", quick=True)
    assert plan.trials == plan.trials_to_run == trials and plan.seconds > 0


@pytest.mark.parametrize(("given", "configurations"), [({}, 1), ({"axes": {"batch_size": [64, 128, 256]}}, 3)])
def test_a_given_batch_size_is_not_fitted(given, configurations):
    plan = tune_ssl.plan({"fit": ["batch_size"], **given}, data="demo", set={"model": "bag"})
    assert plan.configurations == configurations


def test_data_takes_one_value_of_a_setting_and_spaces_prints_a_copy():
    assert "Give model one value" in run_cli("data", "--data", "demo", "--set", "model=gru,bag").stderr
    assert run_cli("spaces", "starter").stdout == tune_ssl.spaces("starter")
    assert tune_ssl.spaces()["starter"] in tune_ssl.spaces("starter")


def test_flips_share_stages():
    plan = json.loads(run_cli("plan", "--space", "one_at_a_time", "--data", "demo", "--quick", "--json").stdout)
    assert plan["trials"] == 63 and plan["stages"] < 3 * 63 and plan["seconds"] > 0


def test_patience_makes_the_time_a_range_and_a_long_wait_names_quick():
    fixed = SMALL | {"epochs": 1000, "model": "gru"}
    ranged, exact = (tune_ssl.plan("lr_dropout", data="demo", set=fixed | {"patience": each}) for each in (5, None))
    assert ranged.seconds_range[0] < ranged.seconds < ranged.seconds_range[1]
    assert exact.seconds_range[0] == exact.seconds_range[1]
    assert "--quick" not in plan_text(exact)
    assert "2.3 days" in plan_text(
        long := replace(exact, device="cpu", seconds_range=(2e5, 2e5))
    ) and "--quick" in plan_text(long)


@pytest.mark.parametrize(
    ("machine", "jobs", "stage_bytes", "expected"),
    [
        (Cluster(2, 24 * GB), 12, GB, (1, 0, 1, 2)),
        (Cluster(16, 64 * GB), 3, GB, (5, 0, 5, 3)),
        (Cluster(64, 8 * GB), 100, 2 * GB, (1, 0, 1, 2)),
        (Cluster(16, 64 * GB, 1, 80 * GB), 12, GB, (1, 0.5, 8, 2)),
        (Cluster(16, 64 * GB, 4, 80 * GB), 3, GB, (1, 1, 8, 3)),
        (Cluster(4, 64 * GB, 1, 8 * GB), 12, 4 * GB, (1, 1, 1, 1)),
        (Cluster(2, 64 * GB, 2, 80 * GB), 12, GB, (0.5, 0.5, 8, 4)),
    ],
)
def test_trials_are_sized_to_the_machine(machine, jobs, stage_bytes, expected):
    share = machine.divide(jobs, stage_bytes)
    assert (share.cpus, share.gpus, share.parallel_stages, share.concurrency) == expected


@pytest.mark.parametrize("options", [{"cpus": 3}, {"gpus": 0.5}])
def test_a_request_that_no_node_can_meet_is_explained(options):
    with pytest.raises(InputError, match=r"No trial could ever start.*2 CPU cores and 0 GPUs"):
        Cluster(2, 8 * GB).divide(4, GB, **options)


@pytest.mark.parametrize(
    ("memory", "seeds", "expected"),
    [
        (80, 1, (0.125, 2, 8, True)),
        (80, 2, (0.25, 4, 4, True)),
        (80, 3, (0.5, 8, 2, False)),
        (8, 1, (0.5, 1, 2, False)),
    ],
)
def test_configurations_with_few_seeds_share_a_process_on_a_gpu(memory, seeds, expected):
    share = Cluster(16, 64 * GB, 1, memory * GB).divide(12, GB, seeds=seeds)
    assert (share.gpus, share.parallel_stages, share.concurrency, share.shares_process) == expected


def test_a_driver_that_is_too_old_is_named_with_its_remedies_and_the_cpu_can_be_chosen(monkeypatch):
    def too_old(_):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.")

    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.get_device_properties", too_old)
    with pytest.raises(
        InputError, match=r"too old \(found version 12040\)\. Update the driver.*nvidia-smi.*--device cpu"
    ):
        tune_ssl.search({"fixed": SMALL}, data="demo", study="study")
    assert not Path("study/study.yaml").exists()
    assert tune_ssl.plan({"fixed": SMALL}, data="demo", device="cpu").device == "cpu"


def test_asking_for_a_gpu_where_none_is_gets_a_refusal(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with pytest.raises(InputError, match="--device cuda needs a GPU"):
        tune_ssl.plan({"fixed": SMALL}, data="demo", device="cuda")
