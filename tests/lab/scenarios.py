"""The real `ray up` on the shipped files, against hosts that share no disk. Run it with `make lab`."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import yaml

from tests.helpers import SMALL, assert_same_results, run_cli, wait_for
from tests.lab.cloud import BUCKET, cloud
from tests.lab.hosts import GATEWAY, HOME, KEY, LAB, Host, answers, build_lab
from tests.launch_files import AWS, OWN_MACHINES, ROOT, config_of
from tune_ssl import Study

pytestmark = pytest.mark.timeout(900)

RAY = str(Path(sys.executable).with_name("ray"))
API = "http://127.0.0.1:8265"
SPACE = {"fixed": SMALL | {"pretrain_epochs": 150}, "axes": {"lr": [0.01, 0.02]}, "seeds": 4}

build_lab()


def ray(*arguments):
    done = subprocess.run([RAY, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def tune_ssl(*arguments):
    done = run_cli(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def launch_file(path, values):
    """With the lab's values, and with this environment in place of the installation."""
    config = config_of(path, values)
    config["setup_commands"][:2] = [f"ln -sfn {sys.prefix} ~/venv"]
    (LAB / path.name).write_text(yaml.safe_dump(config))
    return LAB / path.name


@contextlib.contextmanager
def tunnel(arguments, port):
    quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([RAY, *arguments], cwd=ROOT, start_new_session=True, **quiet)
    try:
        wait_for(lambda: answers("127.0.0.1", port))
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.wait()


def cluster_up(config):
    ray("up", "--yes", "--no-config-cache", config)
    return tunnel(["dashboard", config], 8265)


def page(path):
    with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:8266{path}") as answer:
        return answer.read().decode()


@pytest.fixture(scope="module")
def on_one_machine():
    (LAB / "mine.yaml").write_text(yaml.safe_dump(SPACE))
    tune_ssl("search", "--space", LAB / "mine.yaml", "--data", "demo", "--study", LAB / "alone" / "mine")
    ray("get-auth-token", "--generate")
    return Study.open(LAB / "alone" / "mine")


def test_own_machines(on_one_machine):
    head, worker = Host("10.8.2.1"), Host("10.8.2.2")
    values = {"192.0.2.10": "10.8.2.1", "192.0.2.11, 192.0.2.12": "10.8.2.2", "~/.ssh/tune-ssl": KEY, "me": "root"}
    config = launch_file(OWN_MACHINES, values)
    with cluster_up(config):
        # On the head, a search finds the cluster by itself.
        search = [
            "tune-ssl",
            "search",
            "--space",
            "lr_dropout",
            "--data",
            "demo",
            "--quick",
            "--seeds",
            "1",
            "--set",
            "model=gru",
        ]
        output = ray("exec", config, shlex.join(search))
        assert "1 node with no trials" in output and "Results are in studies/lr_dropout" in output
        assert json.loads(tune_ssl("status", "lr_dropout", "--address", API, "--json"))["completed"] == 4

        stranger = run_cli("studies", env=os.environ | {"HOME": str(LAB)})
        assert stranger.returncode == 2 and "refused this client's token" in stranger.stderr

        tune_ssl(
            "submit",
            "--space",
            LAB / "mine.yaml",
            "--data",
            "demo",
            "--set",
            "pretrain_epochs=100000",
            "--study",
            "long",
        )
        wait_for(lambda: "pretrain, epoch" in tune_ssl("logs", "long"))
        assert (
            "running" in tune_ssl("studies")
            and "is running" in run_cli("submit", "--space", "wide", "--study", "long").stderr
        )
        tune_ssl("stop", "long")
        assert "Interrupted" in tune_ssl("logs", "long") and "stopped" in tune_ssl("studies")
        assert "Results are in studies/lr_dropout" in tune_ssl("fetch", "lr_dropout")
    ray("down", "--yes", config)
    for host in head, worker:
        inside = subprocess.run(
            ["ip", "netns", "pids", host.name], capture_output=True, text=True, check=True
        ).stdout.split()
        wait_for(lambda: not any(b"raylet" in read_or_nothing(f"/proc/{pid}/comm") for pid in inside))  # noqa: B023
        host.kill()


def read_or_nothing(path):
    with contextlib.suppress(OSError):
        return Path(path).read_bytes()
    return b""


def test_aws(on_one_machine):
    submit = "submit", "--space", LAB / "mine.yaml", "--data", "demo", "--gpus-per-trial", 0.5
    with cloud() as aws:
        unedited = subprocess.run([RAY, "up", "--yes", AWS], cwd=ROOT, capture_output=True, text=True)
        assert unedited.returncode and "CHANGE_ME" in unedited.stdout + unedited.stderr and not aws.instances()
        # The lab's only user stands in for the image's.
        (LAB / "passwd").open("a").write(f"ubuntu:x:0:0::{HOME}:/bin/bash\n")
        (LAB / "shadow").open("a").write("ubuntu:*:1::::::\n")
        aws.new_account()
        setup = "cluster", "setup", shutil.copy(AWS, "cluster.yaml"), "--ssh-from", GATEWAY
        unasked = run_cli(*setup, stdin=subprocess.DEVNULL)
        assert unasked.returncode == 2 and BUCKET in unasked.stdout and not aws.s3.list_buckets()["Buckets"]
        assert "is filled in" in tune_ssl(*setup, "--yes") and "Nothing had to change" in tune_ssl(*setup)
        Path(f"{KEY}.pub").write_text(aws.stack_key() + "\n")
        config = launch_file(Path("cluster.yaml"), {})

        with cluster_up(config):
            assert len(aws.instances()) == 1
            tune_ssl(*submit)
            # The client has exited. The study asks for a worker, loses it mid-trial, and goes on on another.
            wait_for(lambda: len(aws.stages()) >= 4, 300)
            assert "It may grow to 4 workers" in tune_ssl("logs", "mine")
            aws.ec2.terminate_instances(InstanceIds=aws.of_type("g6.xlarge"))
            time.sleep(3)
            before = len(aws.stages())
            wait_for(lambda: len(aws.stages()) >= before + 3, 300)
            aws.ec2.terminate_instances(InstanceIds=list(aws.instances()))
            wait_for(lambda: not aws.hosts)
        uri, finished = f"s3://{BUCKET}/studies/mine", aws.stages()
        assert len(Study.open(uri).trials) < len(on_one_machine.trials)

        with cluster_up(config):
            tune_ssl(*submit)
            assert "Results are in s3://" in tune_ssl("logs", "mine", "--follow")
            with tunnel(["exec", config, "tune-ssl dashboard", "-p", "8266"], 8266):
                assert "mine" in wait_for(lambda: page("/")) and "8 completed" in page("/study/mine")
            tune_ssl("fetch", "mine", "from_the_head")
            assert_same_results(Study.open("from_the_head"), on_one_machine)
            assert "still has instances" in run_cli("cluster", "teardown", "--yes").stderr
        ray("down", "--yes", config)
        assert not aws.instances() and finished.items() <= aws.stages().items()

        assert "The studies stay" in tune_ssl("cluster", "teardown", "--yes")
        groups = [each["GroupName"] for each in aws.ec2.describe_security_groups()["SecurityGroups"]]
        assert set(groups) == {"default"} and Path("cluster.yaml").read_text().count(
            "CHANGE_ME"
        ) == AWS.read_text().count("CHANGE_ME")
        assert "(it exists)" in tune_ssl(*setup, "--yes")

        assert "8 completed" in tune_ssl("status", uri) and "Findings" in tune_ssl("report", uri)
        tune_ssl("fetch", uri)
        assert_same_results(Study.open("studies/mine"), on_one_machine)
