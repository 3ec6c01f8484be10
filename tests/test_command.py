"""The command as users run it, each time in a process of its own with a Ray of its own."""

import contextlib
import functools
import ipaddress
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.helpers import COMMAND, SMALL, assert_same_results, call_cli, run_cli, run_python, sets, wait_for
from tune_ssl import Study
from tune_ssl.scoring.intervals import estimate

SEARCH = ["search", "--space", "lr_dropout", "--data", "demo", "--seeds", "2", *sets(**SMALL | {"epochs": 10}, lr=0.01)]
STUDY = Path("studies/lr_dropout")
HEAVY = "{'ray', 'torch', 'pandas', 'pydantic', 'datasets'}"


def modules_after(*arguments):
    code = f"""
import sys
from tune_ssl.cli.main import main
sys.argv[1:] = {list(map(str, arguments))}
try:
    main()
except SystemExit as exit:
    print(exit.code, *sorted({HEAVY} & set(sys.modules)))
"""
    return run_python(code).splitlines()[-1].split()


@contextlib.contextmanager
def started(*arguments, **options):
    """A running command, and the processes that it has been seen to start. None outlives the test."""
    process = subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )
    family = {psutil.Process(process.pid)}

    def look():
        for member in list(family):
            with contextlib.suppress(psutil.Error):
                family.update(member.children(recursive=True))
        return [member for member in family if alive(member)]

    try:
        yield process, look
    finally:
        for member in look():
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.communicate()


def alive(process):
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def cached():
    return {path.name: path.stat().st_ino for path in Path("studies/.cache").glob("*.stage")}


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    done = run_cli(*SEARCH, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_help_loads_nothing_heavy():
    assert modules_after("--help") == ["0"]
    assert set(modules_after("search", "--help")) <= {"0", "pydantic"}  # typer loads that one itself.


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("dropuot=0.1", "Did you mean 'dropout'"),
        ("dropout=2", "from 0 to below 1"),
        ("masked_tokens=11", "up to 10"),
        ("pretext_size=9000k", "Set it to at most"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_bad_settings_are_refused_before_ray_starts(setting, message):
    arguments = "search", "--space", "lr_dropout", "--data", "demo", "--set", setting
    done = call_cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr and not Path("studies").exists()
    assert "ray" not in modules_after(*arguments)


def test_piped_output_is_plain_and_says_synthetic(uninterrupted):
    _, done = uninterrupted
    assert done.stderr.startswith("lr_dropout, grid (data: demo (synthetic))\n12 trials of 6 configurations")
    assert all(word in done.stdout for word in ("synthetic", "supervised", "gain", "studies/lr_dropout"))
    assert not any(noise in done.stdout + done.stderr for noise in ("\x1b", "WARNING", "INFO", "raylet"))


def test_a_finished_study_starts_neither_ray_nor_torch(uninterrupted, monkeypatch):
    monkeypatch.chdir(uninterrupted[0])
    before = (STUDY / "trials.parquet").read_bytes()
    for arguments in SEARCH, ["report", STUDY], ["status", STUDY]:
        assert modules_after(*arguments) == ["0", "pandas", "pydantic"]
    assert (STUDY / "trials.parquet").read_bytes() == before
    assert json.loads(run_cli("cache", "--json").stdout)["stages"] == len(cached()) == 37


def test_a_running_search_is_private_has_a_status_and_refuses_a_second_writer(tmp_path):
    long = [argument.replace("epochs=10", "epochs=100000") for argument in SEARCH]
    with started(*long, env=os.environ | {"HOME": str(tmp_path)}) as (process, look):
        wait_for(lambda: (STUDY / "progress.json").exists() and Study.open(STUDY).progress["running"])
        commands = [" ".join(member.cmdline()) for member in look()]
        assert any("raylet" in command for command in commands)
        assert not any("dashboard.py" in command.split(" --")[0] for command in commands)
        sockets = [each for member in look() for each in member.net_connections()]
        assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 3
        for address in (end.ip for each in sockets for end in (each.laddr, each.raddr) if end):
            assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback

        status = json.loads(run_cli("status", STUDY, "--json").stdout)
        assert status["running"] and status["remaining"] == 12 and status["training"][0]["stage"] == "pretrain"
        second = run_cli(*long)
        assert second.returncode == 2 and "Another search is writing" in second.stderr
        process.terminate()
        assert process.wait(60) == 130
    assert not (tmp_path / ".ray" / "auth_token").exists()


def test_a_study_survives_being_stopped_again_and_again(uninterrupted):
    def after(stages):
        return lambda look: look() and len(cached()) >= stages

    def ray_is_starting(look):
        return len(look()) > 1

    finished = {}
    with contextlib.ExitStack() as stack:
        families = []
        for number, step in (signal.SIGKILL, 5), (signal.SIGTERM, 0), (signal.SIGINT, 5):
            process, look = stack.enter_context(started(*SEARCH))
            families.append(look)
            wait_for(functools.partial(after(len(finished) + step) if step else ray_is_starting, look))
            # Ctrl-C reaches the whole group.
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
            assert process.wait(60) == (-9 if number == signal.SIGKILL else 130)
            trials, epochs = (pd.read_parquet(STUDY / f"{name}.parquet") for name in ("trials", "epochs"))
            assert set(trials.trial_id) <= set(epochs.trial_id)
            finished = cached() | finished
        # Ray's agents notice within a minute or so that a killed driver is gone.
        wait_for(lambda: not any(look() for look in families))
    assert run_cli(*SEARCH).returncode == 0
    # A stage that ran again would have been written to a new file.
    assert finished.items() <= cached().items()
    assert_same_results(Study.open(STUDY), Study.open(uninterrupted[0] / STUDY))


@pytest.mark.parametrize(("data", "helps"), [("demo", True), ("demo-shuffled", False)])
def test_the_demo_finds_a_gain_and_its_control_does_not(no_ray, data, helps):
    done = call_cli(
        "search",
        "--space",
        "lr_dropout",
        "--data",
        data,
        "--quick",
        "--seeds",
        5,
        *sets(lr=1e-3, dropout=0.2, model="gru"),
    )
    assert done.returncode == 0, done.stderr
    for _, gains in Study.open(STUDY).trials.groupby("model").ssl_performance:
        assert (estimate(gains).low > 0) == helps


def test_the_wheel_holds_the_spaces_and_the_page(tmp_path):
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        Path(__file__).parents[1],
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    code = "import tune_ssl; from tune_ssl.spec.space_files import find_space; print(find_space('lr_dropout'))"
    assert run_python(code, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}).startswith(str(tmp_path / "site"))
    assert Path("site/tune_ssl/reporting/page/report.html.jinja").exists()
