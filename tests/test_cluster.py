"""The quick part of the cluster's tests, all on loopback. `make lab` runs the real launcher."""

import os
import shlex
import subprocess
import threading
from pathlib import Path
from unittest import mock

import pytest
import yaml

import tune_ssl
from tests.helpers import SMALL, assert_same_results, wait_for, write_files
from tests.launch_files import AWS, OWN_MACHINES, config_of, edited
from tests.made_up import made_up_study, plausible
from tests.without_ray import run_in_this_process
from tune_ssl.cluster import ray_internals, session, survey
from tune_ssl.errors import InputError, StorageError
from tune_ssl.imported.checkpoint import locate
from tune_ssl.paths import StoragePath, without_secrets
from tune_ssl.service.copying import archive, unpack
from tune_ssl.service.submitting import pack
from tune_ssl.storage import locking
from tune_ssl.tuning.request import Request

both_files = pytest.mark.parametrize("path", [AWS, OWN_MACHINES], ids=lambda path: path.name)


@both_files
def test_an_edited_file_passes_ray_s_schema_and_is_safe(path):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = config_of(path)
    validate_config(prepare_config(config_of(path)))
    assert config["auth_mode"] == "token" and "0.0.0.0" not in path.read_text()
    assert all(
        flag in config["head_start_ray_commands"][-1]
        for flag in ("--dashboard-host=127.0.0.1", "--disable-usage-stats")
    )
    for name, kind in config.get("available_node_types", {}).items():
        assert kind["node_config"]["SecurityGroupIds"] and ("IamInstanceProfile" in kind["node_config"]) == (
            name == "head"
        )


@both_files
def test_each_unedited_placeholder_stops_the_launcher_s_reading(path):
    for number in range(path.read_text().count("!CHANGE_ME") - 1):
        with pytest.raises(yaml.YAMLError, match="CHANGE_ME"):
            yaml.safe_load(edited(path, leave=number))


@both_files
def test_nodes_get_the_memory_settings_of_a_private_ray(path):
    words = " ".join(config_of(path)["setup_commands"]).replace("'", " ").split()
    assert {f"{name}={value}" for name, value in session.WORKER_ENVIRONMENT.items()} <= set(words)


def test_a_study_over_several_nodes_survives_losing_one(capsys, monkeypatch):
    space = {"fixed": SMALL | {"epochs": 15}, "axes": {"lr": [0.01, 0.02], "model": ["gru", "seq2seq"]}, "seeds": 2}
    with monkeypatch.context() as patch:
        run_in_this_process(patch)
        alone = tune_ssl.search(space, data="demo", study="alone/study", quiet=True)

    import ray
    from ray._private import utils
    from ray.cluster_utils import Cluster

    with (
        mock.patch.dict(os.environ, session._PRIVATE | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": ""}),
        ray_internals.loopback_only(),
        session.scratch_folder() as scratch,
        # It would announce itself to every Ray of this machine, in a folder that may not exist.
        mock.patch.object(utils, "write_ray_address"),
    ):
        cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, "temp_dir": str(scratch)})
        try:
            workers = [cluster.add_node(num_cpus=1, num_gpus=1) for _ in range(2)]

            def remove_a_busy_node():
                wait_for(lambda: len(list(Path("studies/.cache").glob("*.stage"))) > 3)
                cluster.remove_node(workers[0], allow_graceful=False)

            with mock.patch.object(survey, "check_versions", side_effect=survey.check_versions) as checked:
                (remover := threading.Thread(target=remove_a_busy_node)).start()
                study = tune_ssl.search(space, data="demo", address=cluster.address, gpus_per_trial=1)
                remover.join()
        finally:
            ray.shutdown()
            cluster.shutdown()
    assert checked.call_count == 2
    assert "2 nodes with 1 CPU core, 1 GPU" in capsys.readouterr().err
    assert "Raylet is terminated" in (study.path / "ray.log").read_text()
    assert_same_results(study, alone)


def test_versions_that_differ_are_named():
    ours = survey.versions()
    with pytest.raises(InputError, match=f"worker w1 differs.*torch 0.1 there and {ours['torch']} here"):
        survey.check_versions(ours, ours | {"torch": "0.1"}, "w1")


@pytest.mark.parametrize(
    ("address", "message"), [("127.0.0.1:1", "No Ray cluster answers"), ("http://127.0.0.1:8265", "tune-ssl submit")]
)
def test_a_wrong_address_is_explained(address, message):
    with pytest.raises(InputError, match=message):
        tune_ssl.search("lr_dropout", data="demo", address=address)
    assert not Path("studies").exists()


def test_a_submitted_command_carries_its_files_and_keeps_text_as_text():
    hostile = "it's $(touch gotcha) `x`"
    Path("texts").mkdir()
    for name in "mine.yaml", f"{hostile}.csv", "texts/a.txt", "texts/.secret":
        Path(name).write_text("seeds: 2")
    options = {
        "labeled": f"{hostile}.csv",
        "unlabeled": ["texts", "owner/name"],
        "study": hostile,
        "set": {"lr": [0.1, 0.2]},
    }
    Path("job").mkdir()
    study, command = pack(Request.of("mine.yaml", options), Path("job"))
    shipped = {str(path.relative_to("job")) for path in Path("job").rglob("*") if path.is_file()}
    assert shipped == {"space/mine.yaml", f"labeled/{hostile}.csv", "unlabeled-1/texts/a.txt"}
    echo = command.replace("python -m tune_ssl", "printf '%s\\n'")
    words = subprocess.run(
        echo, shell=True, capture_output=True, text=True, env={"TUNE_SSL_STUDIES": "s3://b/s"}
    ).stdout
    expected = ["search", "--space", "space/mine.yaml", "--labeled", f"labeled/{hostile}.csv"]
    expected += shlex.split("--unlabeled unlabeled-1/texts --unlabeled owner/name --set lr=0.1,0.2 --study")
    assert words.splitlines() == [*expected, f"s3://b/s/{hostile}"] and study == hostile and not Path("gotcha").exists()


def test_weights_outside_the_working_folder_travel_with_a_job_under_their_own_name(tmp_path, monkeypatch):
    write_files({"far/v.txt": "rain 1 2", "here/x": "", "job/x": ""})
    monkeypatch.chdir("here")
    names = [str(tmp_path / "far/v.txt"), "../far/v.txt"]
    pack(Request.of("lr_dropout", {"set": {"vectors": names}}), tmp_path / "job")
    (tmp_path / "far/v.txt").unlink()
    assert [locate(name, [tmp_path / "job"]).read_text() for name in names] == ["rain 1 2"] * 2


def test_a_time_budget_ends_the_wait_for_a_first_worker(no_ray, monkeypatch, capsys):
    monkeypatch.setattr("tune_ssl.tuning.search.connected_to_a_cluster", lambda _: True)
    monkeypatch.setattr(survey, "_promised_workers", lambda: [{"GPU": 1}])
    monkeypatch.setattr(survey, "_nodes", lambda *_: [])
    monkeypatch.setattr("ray.remote", mock.MagicMock())
    monkeypatch.setattr("ray.wait", lambda waiting, **_: ([], waiting))
    study = tune_ssl.search({"fixed": SMALL, "seeds": 2}, data="demo", time_budget=1)
    assert study.trials.empty and "ran out with 2 trials left" in capsys.readouterr().out
    assert tune_ssl.status(study.path)["state"] == "stopped"


def test_a_study_at_a_uri_is_read_and_a_fetch_never_overwrites_other_results(tmp_path):
    study = made_up_study({"seeds": 2}, plausible(), f"file://{tmp_path}/far/study")
    assert tune_ssl.status(f"file://{tmp_path}/far/study")["completed"] == 2
    for _ in range(2):
        assert_same_results(tune_ssl.fetch(f"file://{tmp_path}/far/study"), study)
    assert Path("studies/study/report.html").exists()
    made_up_study({"seeds": 3}, plausible(), "larger")
    with pytest.raises(InputError, match="holds results that the fetched study lacks"):
        unpack(archive(study.location), StoragePath.of("larger"))


def test_a_copy_of_a_running_study_says_what_it_is(tmp_path):
    study = made_up_study({"seeds": 2}, plausible(), f"file://{tmp_path}/far/study")
    (study.location / "progress.json").write(b'{"trials": 3, "finished": 2, "ended": false}')
    with locking.locked(study.location):
        tune_ssl.fetch(f"file://{tmp_path}/far/study")
    assert tune_ssl.status("studies/study")["state"] == "copied"
    assert "tune-ssl fetch study" in Path("studies/study/report.html").read_text()


def test_a_lease_refuses_a_second_writer_and_passes_on_when_its_holder_is_gone(monkeypatch):
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.1)
    study = StoragePath.of("mock:///study")
    with locking.locked(study), pytest.raises(InputError, match="Another search"), locking.locked(study):
        pass
    assert not locking.is_locked(study)
    (study / ".lock").write(b"left by a writer that died")
    with locking.locked(study) as check:
        check()
        (study / ".lock").write(b"taken while this one slept")
        with pytest.raises(StorageError, match="took over"):
            check()
    assert (study / ".lock").read() == b"taken while this one slept"


def test_a_key_in_a_uri_is_never_stored_or_shown():
    request = Request("lr_dropout", study="s3://key:secret@bucket/study?region=us-east-1")
    assert "secret" not in request.command() + str(request.study_folder) + str(request.cache_folder)
    assert without_secrets("s3://key:a/b@bucket/x?region=r&sig=secret") == "s3://bucket/x?region=r"
